"""Commands that inspect the node, and those that act on its sensors and members."""

import time
from contextlib import suppress
from importlib.metadata import version
from urllib.parse import unquote

from iobt_edge.control.nonces import LIFETIME
from iobt_edge.control.schema import Arguments, ExplainArgs, SensorArgs, SensorNoteArgs, TaskArgs
from iobt_edge.daemon.alarms.events import AlarmChange
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.commands.history import explain_past
from iobt_edge.daemon.commands.reload import LIMITS
from iobt_edge.daemon.commands.runner import CommandRunner, Json, handles
from iobt_edge.daemon.commands.statuses import current_change
from iobt_edge.events import SensorChange
from iobt_edge.formats.outputs import expected_payload, explanation, payload
from iobt_edge.labels.resolver import CLOCK_SLACK
from iobt_edge.protocol import Decision, Refusal, sensor_name
from iobt_edge.store.store import Store
from iobt_edge.task import Task

VERSION = version("iobt-edge")


@handles("nonce")
async def nonce(node: CommandRunner, _: Arguments) -> Json:
    return {"nonce": node.nonces.issue(), "lifetime": LIFETIME}


@handles("status")
async def status(node: CommandRunner, _: Arguments) -> Json:
    return {
        "node": node.settings.node,
        "state": "online",
        "version": VERSION,
        "commands": node.settings.commands,
        "signed_labels": node.settings.signed_labels,
        "site": payload(node.site(), clock_offset()),
        "tasks": {name: _task_status(node.engine.task(name)) for name in node.settings.tasks},
        "alarms": [_alarm_status(alarm) for alarm in node.alarms()],
        "health": node.health(),
    }


@handles("sensors")
async def sensors(node: CommandRunner, _: Arguments) -> list[Json]:
    statuses = sorted(node.engine.sensors(), key=lambda each: each.change.sensor)
    silent = node.engine.sensors_without_values()
    return [_sensor_status(current_change(each, silent), each.decision) for each in statuses]


@handles("members")
async def members(node: CommandRunner, args: TaskArgs) -> Json:
    return payload(node.engine.selection(args.task)) | {"time": time.time()}


@handles("explain")
async def explain(node: CommandRunner, args: ExplainArgs) -> Json:
    if args.at is not None and args.at < time.time() - node.settings.period:
        return await explain_past(node, args.task, args.at)
    if args.at is not None and args.at > time.time() + CLOCK_SLACK:
        raise Refusal("no_frames", "that time is still to come, by the gateway's clock")
    return explanation(node.engine.task(args.task).explain(), clock_offset())


@handles("reselect")
async def reselect(node: CommandRunner, args: TaskArgs) -> Json:
    node.engine.task(args.task).reselect()
    return {"task": args.task}


@handles("quarantine")
async def quarantine(node: CommandRunner, args: SensorNoteArgs) -> Json:
    return await _decide(node, args.sensor, Decision.QUARANTINE, args.note)


@handles("pin")
async def pin(node: CommandRunner, args: SensorNoteArgs) -> Json:
    return await _decide(node, args.sensor, Decision.PIN, args.note)


@handles("release")
async def release(node: CommandRunner, args: SensorArgs) -> Json:
    return await _decide(node, args.sensor, Decision.RELEASE, "") | {"decision": None}


@handles("forget-sensor")
async def forget_sensor(node: CommandRunner, args: SensorArgs) -> Json:
    """The journal may have channels, or whole sensors, that the engine no longer knows."""
    names = [sensor_name(unquote(args.sensor)), sensor_name(args.sensor)]  # as the engine looks

    def stored(store: Store) -> list[str]:
        return next(filter(None, map(store.journal.features.of_sensor, names)), [])

    await node.writer.flush()
    features = await node.writer.read(lambda store, _: stored(store))
    features = features or node.engine.raw_features(args.sensor)  # refuses an unknown sensor
    undo = await node.writer.undo_snapshot()
    await node.writer.amend(lambda store: store.journal.features.erase(stored(store)), [])
    with suppress(Refusal):
        node.bus.publish(*node.engine.forget(args.sensor, time.monotonic()))
    for sensor in {feature.partition(".")[0] for feature in features}:
        node.history.rename(sensor, None)
    return {"sensor": args.sensor, "saved": await node.writer.flush(), "undo": undo}


async def _decide(node: CommandRunner, sensor: str, decision: Decision, note: str) -> Json:
    change = node.engine.decide(sensor, decision, note, time.monotonic())
    node.bus.publish(change)
    return _sensor_status(change, decision) | {"saved": await node.writer.flush()}


def _alarm_status(alarm: AlarmChange) -> Json:
    """Without the prediction of its last change, which would be taken for the present one."""
    fields = alarm.payload()
    return {key: value for key, value in fields.items() if key not in ("time", "prediction")}


def _sensor_status(change: SensorChange, decision: Decision | None) -> Json:
    return payload(change, clock_offset()) | {"decision": decision and decision.value}


def frames_by_class(task: Task) -> dict[str, int]:
    """The frames in a task's memory. A class with none is listed only while its label runs."""
    sizes = dict(zip(task.classes, task.class_sizes().tolist(), strict=False))
    running, _ = task.running_label(time.monotonic()) or (None, None)
    return {name: sizes.get(name, 0) for name in task.classes if sizes.get(name) or name == running}


def _task_status(task: Task) -> Json:
    selection = task.selection()
    return {
        "kind": task.kind.value,
        "paused": task.paused,
        "classes": frames_by_class(task),
        "frames": int(task.class_sizes().sum()),
        "members": len(selection.members),
        "tolerates": selection.tolerates,
        "expected": expected_payload(selection.expected),
        "limits": task.settings.model_dump(include=LIMITS),
    }
