"""Commands that list or change stored labels, or take and restore snapshots of them."""

import math
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict

from iobt_edge.control import schema
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.commands.handlers import frames_by_class
from iobt_edge.daemon.commands.runner import CommandRunner, Json, handles
from iobt_edge.journal import LabelMessage
from iobt_edge.protocol import Refusal
from iobt_edge.store.label_records import was_sent_between
from iobt_edge.store.snapshots import Cause, Snapshot, copy_examples
from iobt_edge.store.store import Store
from iobt_edge.task import Task
from iobt_edge.threads import in_thread


@handles("labels")
async def list_labels(node: CommandRunner, args: schema.LabelListArgs) -> Json:
    task = node.engine.task(args.task).name
    span = args.start or 0.0, math.inf if args.end is None else args.end
    found = await node.writer.read(
        lambda s, unsaved: s.journal.labels.between(task, *span, unsaved)
    )
    return {"task": task, "total": len(found), "labels": [*map(asdict, found[-args.limit :])]}


@handles("take-back")
async def take_back(node: CommandRunner, args: schema.TimeRangeArgs) -> Json:
    task, end = node.engine.task(args.task), args.end
    if not args.undo and (running := task.running_message):
        stops = args.reaches_present
        if args.sent:
            stops = was_sent_between(await _time_sent(node, running), args.start, end)
        if stops and not args.sent:
            end = max(end, time.time())  # frames were labelled while the request waited its turn
        if stops and not args.dry_run and task.running_message is running:
            task.stop_label()
    span = args.task, args.start, end, args.sent, args.undo

    def count(store: Store, _: object) -> Json:
        total = store.journal.counts().get(task.name, 0)
        frames = store.journal.marks.count_take_back(*span)
        return {"task": task.name, "frames": frames, "total": total, "dry_run": True}

    if args.dry_run:
        await node.writer.flush_or_refuse()
        result = await node.writer.read(count)
    else:
        result = await _amend(node, task, lambda store: store.journal.take_back(*span))
    return {"start": args.start, "end": end} | result


@handles("rename-class")
async def rename_class(node: CommandRunner, args: schema.RenameArgs) -> Json:
    task = _task_with_class(node, args.task, args.old)
    merges = args.new in task.classes  # which renaming back would not undo
    undo = {"undo": await node.writer.undo_snapshot()} if merges else {}
    task.stop_label(args.old)
    result = await _amend(node, task, lambda s: s.journal.rename(args.task, args.old, args.new))
    return result | undo


@handles("forget-class")
async def forget_class(node: CommandRunner, args: schema.ClassArgs) -> Json:
    task = _task_with_class(node, args.task, args.name)
    undo = {"undo": await node.writer.undo_snapshot()}
    task.stop_label(args.name)
    return await _amend(node, task, lambda store: store.journal.delete(args.task, args.name)) | undo


@handles("reset")
async def reset(node: CommandRunner, args: schema.NamedTaskArgs) -> Json:
    task = node.engine.task(args.task)
    undo = {"undo": await node.writer.undo_snapshot()}
    task.stop_label()
    return await _amend(node, task, lambda store: store.journal.delete(args.task)) | undo


@handles("snapshots")
async def list_snapshots(node: CommandRunner, _: schema.Arguments) -> list[Json]:
    return await in_thread(lambda: [_describe(each) for each in node.writer.snapshots.files.all()])


@handles("snapshot")
async def take_snapshot(node: CommandRunner, _: schema.Arguments) -> Json:
    snapshot = await node.writer.snapshot(Cause.ASKED)
    return await in_thread(lambda: _describe(snapshot))


@handles("restore")
async def restore(node: CommandRunner, args: schema.SnapshotArgs) -> Json:
    """Restore the examples of one task, or of every task for which the snapshot has any."""
    snapshot = node.writer.snapshots.files.find(args.name)
    name = snapshot.path.stem
    wanted = node.settings.tasks if args.task is None else [node.engine.task(args.task).name]
    available = (await in_thread(lambda: _describe(snapshot)))["frames"]
    if available is None:
        raise Refusal("bad_snapshot", f"{name} cannot be read; choose another")
    if not (tasks := [task for task in wanted if available.get(task)]):
        raise Refusal("bad_snapshot", f"{name} has no labels for {', '.join(wanted)}")
    undo = await node.writer.undo_snapshot(keep=snapshot.path)
    for task in tasks:
        node.engine.task(task).stop_label()
    copied = await node.writer.amend(lambda store: copy_examples(snapshot, tasks, store), tasks)
    node.engine.roll_back_trust(copied.checkpoint)
    await node.writer.flush()
    return {"restored": name, "frames": copied.frames, "undo": undo}


async def _time_sent(node: CommandRunner, message: LabelMessage) -> float:
    """As `labels` lists it. Working it out again could differ, since the clock is adjusted."""
    listed = await node.writer.read(lambda s, unsaved: s.journal.labels.sent(message, unsaved))
    return listed or message.arrived + clock_offset()


async def _amend(node: CommandRunner, task: Task, change: Callable[[Store], int]) -> Json:
    return {"task": task.name, "frames": await node.writer.amend(change, [task.name])}


def _task_with_class(node: CommandRunner, task: str, name: str) -> Task:
    if name not in node.engine.task(task).classes:  # which has those that were relabelled, too
        known = ", ".join(frames_by_class(node.engine.task(task)))[:400] or "none"
        raise Refusal("unknown_class", f"{task} has no class {name[:40]!r}; it has: {known}")
    return node.engine.task(task)


def _describe(snapshot: Snapshot) -> Json:
    """Its `frames` are None if the file cannot be read."""
    try:
        with closing(Store.frozen(snapshot.path)) as store:
            frames = store.journal.counts()
    except (sqlite3.Error, Refusal):
        frames = None
    name, cause = snapshot.path.stem, snapshot.cause.value
    return {"name": name, "time": snapshot.time, "cause": cause, "frames": frames}
