"""What each command does. It knows nothing of MQTT, or of who may ask."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import structlog

from iobt_edge.control.schema import (
    Arguments,
    ClassArgs,
    Command,
    LabelArgs,
    LimitsArgs,
    NamedTaskArgs,
    RenameArgs,
    SensorArgs,
    SensorNoteArgs,
    SnapshotArgs,
    TaskArgs,
    TimeRangeArgs,
)
from iobt_edge.daemon.commands.handlers import LIMITS, Steward
from iobt_edge.daemon.commands.reload import differences, reread, with_live_changes
from iobt_edge.protocol import Decision, Label
from iobt_edge.settings import Settings
from iobt_edge.threads import in_thread

log = structlog.get_logger()


class Commands:
    def __init__(
        self,
        settings: Settings,
        load: Callable[[], Settings],
        steward: Steward,
        health: Callable[[], dict[str, Any]],
        teach: Callable[[str, Label], None],
        apply: Callable[[Settings], None],
    ) -> None:
        """`load` reads the config again, and `apply` hands the daemon what came of that."""
        self._settings = settings
        self._load = load
        self._steward = steward
        self._health = health
        self._teach = teach
        self._apply = apply
        self._version = version("iobt-edge")
        self._turn = asyncio.Lock()

    async def run(self, command: Command, arguments: Arguments) -> Any:
        """The result, in plain JSON types, or a Refusal. Commands run one at a time."""
        async with self._turn:
            result = await self._dispatch(command.name, arguments)
        if command.changes and not isinstance(arguments, LabelArgs):  # labels would flood the log
            given = arguments.model_dump(exclude_unset=True)
            log.info("command run", command=command.name, arguments=given)
        return result

    async def _dispatch(self, name: str, arguments: Arguments) -> Any:
        steward = self._steward
        match name, arguments:
            case "status", _:
                return self._status()
            case "sensors", _:
                return steward.sensors()
            case "members", TaskArgs(task=task):
                return steward.members(task)
            case "explain", TaskArgs(task=task):
                return steward.explain(task)
            case "quarantine" | "pin", SensorNoteArgs(sensor=sensor, note=note):
                return await steward.decide(sensor, Decision(name), note)
            case "release", SensorArgs(sensor=sensor):
                return await steward.decide(sensor, Decision.RELEASE)
            case "forget-sensor", SensorArgs(sensor=sensor):
                return await steward.forget_sensor(sensor)
            case "pause" | "resume", TaskArgs(task=task):
                return await steward.pause(task, name == "pause")
            case "label", LabelArgs() as it:
                self._teach(it.task, Label(it.value, it.duration, it.start, it.end, it.label_id))
                return {"task": it.task, "value": it.value}
            case "take-back", TimeRangeArgs(task=task, start=start, end=end, undo=undo):
                result = await steward.take_back(task, start, end, undo)
                return {"start": start, "end": end} | result
            case "rename-class", RenameArgs(task=task, old=old, new=new):
                return await steward.rename_class(task, old, new)
            case "forget-class", ClassArgs(task=task, name=forgotten):
                return await steward.forget_class(task, forgotten)
            case "reselect", TaskArgs(task=task):
                return await steward.reselect(task)
            case "reset", NamedTaskArgs(task=task):
                return await steward.reset(task)
            case "limits", LimitsArgs(task=task):
                limits = arguments.model_dump(exclude={"task"}, exclude_unset=True)
                return await steward.set_limits(task, limits)
            case "reload", _:
                return await self._reload()
            case "snapshots", _:
                return await steward.snapshots()
            case "snapshot", _:
                return await steward.snapshot()
            case "restore", SnapshotArgs(name=snapshot, task=only):
                return await steward.restore(snapshot, only)
        raise NotImplementedError(name)

    def _status(self) -> dict[str, Any]:
        return {
            "node": self._settings.node,
            "state": "online",
            "version": self._version,
            "commands": self._settings.commands,
            "signed_labels": self._settings.signed_labels,
            "tasks": self._steward.tasks(),
            "health": self._health(),
        }

    async def _reload(self) -> dict[str, list[str]]:
        wanted = await in_thread(lambda: reread(self._load))
        settings = with_live_changes(self._settings, wanted, LIMITS)
        self._steward.reconfigure(settings)  # first, since it may refuse
        self._apply(settings)
        outcome = {
            "applied": differences(self._settings, settings),
            "needs_restart": differences(settings, wanted),
        }
        self._settings = settings
        log.info("config reloaded", **outcome)
        return outcome
