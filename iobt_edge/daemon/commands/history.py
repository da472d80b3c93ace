"""Commands that teach, list or explain the past."""

import math

from iobt_edge.control.schema import EventListArgs, LabelArgs
from iobt_edge.daemon.commands.runner import CommandRunner, Json, handles
from iobt_edge.formats.outputs import explanation
from iobt_edge.history import outputs
from iobt_edge.history.blocks import Block
from iobt_edge.history.database import HistoryEvent
from iobt_edge.protocol import Label, Refusal, sensor_name

MAX_STEPS_AWAY = 2  # of history's resolution, from the time asked for to the frame explained


@handles("label")
async def label(node: CommandRunner, args: LabelArgs) -> Json:
    taught = Label(args.value, args.duration, args.start, args.end, args.label_id)
    response = {"task": args.task, "value": args.value}
    if not (coverage := await node.teach(args.task, taught, node.via)):
        return response
    missing = [{"start": start, "end": end} for start, end in coverage.gaps]
    return response | {"frames": coverage.frames, "missing": missing}


@handles("events")
async def events(node: CommandRunner, args: EventListArgs) -> Json:
    span = args.start or 0.0, math.inf if args.end is None else args.end
    kinds = [args.kind] if args.kind else []
    found = await node.history.events(*span, args.limit + 1, kinds, args.subject)
    if not found and args.subject:  # it may be a sensor's name as it is sent
        found = await node.history.events(*span, args.limit + 1, kinds, sensor_name(args.subject))
    listed = [_event(event) for event in found[-args.limit :]]
    return {"since": node.history.since, "more": len(found) > args.limit, "events": listed}


async def explain_past(node: CommandRunner, task_name: str, time: float) -> Json:
    """What was predicted then, and the change that began it, are as recorded. Members are not."""
    task = node.engine.task(task_name)
    if not (block := await _block_at(node, time)):
        raise Refusal("no_frames", "history has no frame at that time; `events` shows its reach")
    frame = block.named[:1]
    said = outputs.prediction_in(frame, task_name)
    result = explanation(node.engine.past.explain(task, frame, said), clock_offset=0)
    for key in "vote", "distrusted", "quarantined":  # history does not keep these
        del result[key]
    until = block.start + node.settings.period / 2  # a change is noted just after its frame
    for change in await node.history.events(
        end=until, limit=1, kinds=["change"], subject=task_name
    ):
        began = await _block_at(node, change.time)  # its class has today's name, unlike the event's
        if began and outputs.answers_in(began.named[:1], task_name) == [said.prediction]:
            result["change"] = change.details
    return result


async def _block_at(node: CommandRunner, time: float) -> Block | None:
    """It starts with the nearest frame, or with the one before if the next has not been made."""
    for periods_before in 0.5, 1:
        block = await node.history.block_from(time - periods_before * node.settings.period)
        if block and block.start - time <= MAX_STEPS_AWAY * block.step:
            return block
    return None


def _event(event: HistoryEvent) -> Json:
    """`why` is long, and `explain` has it."""
    details = {key: value for key, value in event.details.items() if key != "why"}
    return event._asdict() | {"details": details}
