"""Commands that change settings at run time: `reload`, `limits`, `pause` and `resume`.

Results name settings but never quote their values, since any value may be a secret.
"""

from collections.abc import Callable, Collection
from typing import TypeVar

import structlog
from pydantic import BaseModel, ValidationError

from iobt_edge.alarm_settings import AlarmSettings
from iobt_edge.control.schema import Arguments, LimitsArgs, TaskArgs
from iobt_edge.daemon.bus import SettingsReloaded
from iobt_edge.daemon.commands.runner import CommandRunner, Json, handles
from iobt_edge.protocol import Refusal
from iobt_edge.settings import BadConfig, Settings, TaskSettings
from iobt_edge.threads import in_thread

LIMITS = LimitsArgs.model_fields.keys() - TaskArgs.model_fields.keys()
# The settings that can change without a restart: those of the node, and those of each task.
# Alarms can change too.
LIVE = ("ranges", "signed_labels", "max_rate")
LIVE_IN_TASKS = LIMITS | {"hold"}

Model = TypeVar("Model", bound=BaseModel)
log = structlog.get_logger()


@handles("reload")
async def reload(node: CommandRunner, _: Arguments) -> Json:
    running, wanted = node.settings, await in_thread(lambda: reread(node.load_settings))
    settings = with_live_changes(running, wanted)
    _apply_limits(node, settings, {task: _overrides(node, task) for task in settings.tasks})
    node.engine.set_ranges(settings.ranges)
    node.settings = settings
    node.bus.publish(SettingsReloaded(settings))
    applied, needs_restart = differences(running, settings), differences(settings, wanted)
    log.info("config reloaded", applied=applied, needs_restart=needs_restart)
    return {"applied": applied, "needs_restart": needs_restart}


@handles("limits")
async def limits(node: CommandRunner, args: LimitsArgs) -> Json:
    task = node.engine.task(args.task)
    merged = _overrides(node, args.task) | args.model_dump(include=LIMITS, exclude_unset=True)
    overrides = {name: value for name, value in merged.items() if value is not None}
    _apply_limits(node, node.settings, {args.task: overrides})
    node.writer.facts[f"limits/{args.task}"] = overrides
    in_force, saved = task.settings.model_dump(include=LIMITS), await node.writer.flush()
    return {"task": args.task, "limits": in_force, "overridden": [*overrides], "saved": saved}


@handles("pause")
async def pause(node: CommandRunner, args: TaskArgs) -> Json:
    return await _set_paused(node, args.task, True)


@handles("resume")
async def resume(node: CommandRunner, args: TaskArgs) -> Json:
    return await _set_paused(node, args.task, False)


def restore_overrides(node: CommandRunner) -> None:
    """Apply the pauses and limits that commands set in earlier runs."""
    for task in node.settings.tasks:
        node.engine.task(task).pause(node.writer.facts.get(f"paused/{task}", False))
        try:
            _apply_limits(node, node.settings, {task: _overrides(node, task)})
        except Refusal as clash:
            node.writer.facts[f"limits/{task}"] = {}
            log.warning("limits set by command clash with the config, which wins", why=str(clash))


def reread(load: Callable[[], Settings]) -> Settings:
    """Like `load`, but a refusal says only where the mistakes are."""
    try:
        return load()
    except Refusal as refusal:
        places = refusal.places if isinstance(refusal, BadConfig) else []
        problem = f"has a mistake ({', '.join(places)})" if places else "cannot be used"
        outcome = "so nothing was changed; `iobt-edge check` on the gateway says what is wrong"
        raise Refusal("bad_config", f"the config {problem}, {outcome}") from None


def with_live_changes(running: Settings, wanted: Settings) -> Settings:
    """The running settings, updated with those of the wanted ones that need no restart."""
    tasks = {
        name: _updated(task, wanted.tasks.get(name, task), LIVE_IN_TASKS)
        for name, task in running.tasks.items()
    }
    changes = {"tasks": tasks, "alarms": _live_alarms(running, wanted)}
    return _updated(running, wanted, LIVE).model_copy(update=changes)


def differences(one: Settings, other: Settings) -> list[str]:
    """The names of the settings that differ."""
    tables = "tasks", "alarms"
    names = [name for name, value in one if name not in tables and value != getattr(other, name)]
    for task in one.tasks | other.tasks:
        if (old := one.tasks.get(task)) and (new := other.tasks.get(task)):
            names += [f"tasks.{task}.{name}" for name, value in old if value != getattr(new, name)]
        else:
            names.append(f"tasks.{task}")
    for alarm in one.alarms | other.alarms:
        if one.alarms.get(alarm) != other.alarms.get(alarm):
            names.append(f"alarms.{alarm}")
    return names


def _live_alarms(running: Settings, wanted: Settings) -> dict[str, AlarmSettings]:
    """An alarm on a task that is new, or of a new kind, stays as it was until the restart."""
    alarms = {}
    for name, alarm in wanted.alarms.items():
        if alarm.task in running.tasks and running.kind_of(alarm.task) is alarm.kind:
            alarms[name] = alarm
        elif name in running.alarms:
            alarms[name] = running.alarms[name]
    return alarms


async def _set_paused(node: CommandRunner, task: str, paused: bool) -> Json:
    node.engine.task(task).pause(paused)
    node.writer.facts[f"paused/{task}"] = paused
    return {"task": task, "paused": paused, "saved": await node.writer.flush()}


def _overrides(node: CommandRunner, task: str) -> Json:
    """The limits that the `limits` command has set, which take precedence over the config."""
    return dict(node.writer.facts.get(f"limits/{task}", {}))


def _apply_limits(node: CommandRunner, settings: Settings, overrides: dict[str, Json]) -> None:
    """Give these tasks their configured settings with their overrides: all of them, or none."""
    valid = {}
    for task, changes in overrides.items():
        try:
            valid[task] = TaskSettings.model_validate(settings.tasks[task].model_dump() | changes)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            parts = task, *map(str, error["loc"]), error["msg"].removeprefix("Value error, ")
            raise Refusal("bad_limits", ": ".join(parts)) from None
    for task, wanted in valid.items():
        if wanted != node.engine.task(task).settings:
            node.engine.task(task).reselect(wanted)


def _updated(model: Model, other: Model, names: Collection[str]) -> Model:
    return model.model_copy(update={name: getattr(other, name) for name in names})
