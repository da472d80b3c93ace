"""The steps of `ctl import`, and its undo. Nothing changes until the last step."""

import binascii
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from iobt_edge.control import schema
from iobt_edge.control.upload import decode_block
from iobt_edge.daemon.commands.handlers import frames_by_class
from iobt_edge.daemon.commands.runner import CommandRunner, Json, handles
from iobt_edge.daemon.commands.uploads import MAX_READINGS, MIN_FRAMES, Imported, Upload
from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.journal import Examples
from iobt_edge.labels.encoder import LabelEncoder
from iobt_edge.protocol import DEFAULT_TASK, Kind, Refusal
from iobt_edge.store.merging import merge
from iobt_edge.store.retention import JOURNAL_SIZE
from iobt_edge.task import Task
from iobt_edge.threads import in_thread

IMPORT_SIZE = 2  # times a task's `memory`, so that half of its journal is left for its own labels
WARMED_BY = "warmed_by"  # a fact: the ids of the imports that trust has learned from
MAX_WARMED_BY = 64  # each adds at least 128 rounds, and trust takes none beyond 8,192


@handles(schema.IMPORT_BEGIN.name)
async def begin(node: CommandRunner, args: schema.ImportBeginArgs) -> Json:
    """Says which tasks can be taught, and how many examples each has room for."""
    tasks = [node.engine.task(name) for name in ([args.task] if args.task else node.settings.tasks)]
    await node.writer.flush_or_refuse()
    earlier = await _examples_of(node, args.import_id)
    room = {task.name: _room(node, task, earlier.get(task.name, 0)) for task in tasks}
    labelled = [task.name for task in tasks if not task.settings.label_from]
    label_task = DEFAULT_TASK if DEFAULT_TASK in labelled else next(iter(labelled), None)
    node.uploads.keep(upload := Upload(node.settings, args.import_id, room, label_task))
    return {
        "upload": upload.token,
        "period": node.settings.period,
        "max_readings": MAX_READINGS,
        "label_task": label_task,
        "tasks": {
            t.name: {"kind": t.kind, "label_from": t.settings.label_from, "room": room[t.name]}
            for t in tasks
        },
    }


@handles(schema.IMPORT_PART.name)
async def take_part(node: CommandRunner, args: schema.ImportPartArgs) -> Json:
    upload = node.uploads.take(args.upload)
    try:
        upload.append(args.number, binascii.a2b_base64(args.data.encode(), strict_mode=True))
    except binascii.Error:
        raise Refusal("bad_upload", "the data is not Base64") from None
    if args.ends_block:
        rows = await in_thread(partial(decode_block, upload.take_block()))
        node.engine.editor.check_room(rows.features)
        await in_thread(partial(upload.add, rows))
    node.uploads.keep(upload)
    return {"parts": upload.parts}


@handles(schema.IMPORT.name)
async def finish(node: CommandRunner, args: schema.ImportArgs) -> Json:
    upload = node.uploads.take(args.upload)
    imported, import_id = await in_thread(partial(upload.finish, args.parts)), upload.import_id
    features = {*imported.features, *(name for b in imported.batches for name in b.features)}
    node.engine.editor.check_room(features)
    batches = [_checked(node.engine.task(batch.task), batch) for batch in imported.batches]
    tasks, result = [batch.task for batch in batches], {"import_id": import_id, "warmed_up": False}
    if (await _examples_of(node, import_id)).keys() & tasks:
        result["snapshot"] = await node.writer.undo_snapshot()

    def warm_up() -> None:
        result["warmed_up"] = _warm_up(node, import_id, imported)

    limits = {task: _journal_limit(node.engine.task(task)) for task in tasks}
    merged = await node.writer.amend(
        lambda store: merge(store.journal, batches, import_id, time.time(), limits), tasks, warm_up
    )
    node.writer.snapshots.note_labels()
    taught = {task: each._asdict() | {"room": upload.room[task]} for task, each in merged.items()}
    return result | {"tasks": taught} | _matches(features, node.engine.editor.reported_features())


@handles("forget-import")
async def forget_import(node: CommandRunner, args: schema.ForgetImportArgs) -> Json:
    tasks = list(await _examples_of(node, args.import_id))
    if not tasks and args.import_id not in node.writer.facts.get(WARMED_BY, ()):
        why = "`labels` lists each import, with its id as label_id"
        raise Refusal("unknown_import", f"there is no import {args.import_id[:40]!r}; {why}")
    undo = await node.writer.undo_snapshot()
    frames = await node.writer.amend(
        lambda store: store.journal.delete_imported(args.import_id, tasks),
        tasks,
        partial(_undo_warm_up, node, args.import_id),
    )
    return {"import_id": args.import_id, "frames": frames, "undo": undo}


async def _examples_of(node: CommandRunner, import_id: str) -> dict[str, int]:
    """By task, how many the journal has of an import."""
    ids = await node.writer.read(lambda store, _: store.journal.labels.imported(import_id))
    return {task: len(its) for task, its in ids.items()}


def _journal_limit(task: Task) -> int:
    return JOURNAL_SIZE * task.settings.memory


def _room(node: CommandRunner, task: Task, replaced: int) -> int:
    free = _journal_limit(task) - node.writer.store.sizes[task.name] + replaced
    if task.paused:
        message = f"learning is paused for {task.name}; resume it, or choose another --task"
        raise Refusal("paused", message)
    if free < MIN_FRAMES:
        advice = "raise its memory, forget a class or an import, or choose another --task"
        raise Refusal("journal_full", f"the journal of {task.name} is full; {advice}")
    return min(free, IMPORT_SIZE * task.settings.memory)


def _checked(task: Task, batch: Examples) -> Examples:
    """Refuse labels that the task cannot learn. Classes that are numbers do serve regression."""
    encoder = LabelEncoder(task.kind, task.settings.max_classes)
    if task.kind is Kind.CLASSIFICATION:
        if not all(isinstance(label, str) for label in batch.examples["label"]):
            message = f"the labels for {task.name} are numbers, but it predicts a class"
            raise Refusal("bad_label", message)
        encoder.encode_valid(frames_by_class(task))
        names = dict.fromkeys(batch.examples["label"].tolist())
        spellings = Counter(name.casefold() for name in names)
        for name in names:  # a backup's classes that differ only in case stay apart
            encoder.encode(name, stored=spellings[name.casefold()] > 1)
    rows = batch.examples.copy()
    rows["label"] = encoder.decode(encoder.encode_all(rows["label"].tolist()))
    return replace(batch, examples=rows)


def _warm_up(node: CommandRunner, import_id: str, imported: Imported) -> bool:
    _undo_warm_up(node, import_id)
    if not imported.past or not node.engine.editor.import_past(imported.features, imported.past):
        return False
    ids = [*node.writer.facts.get(WARMED_BY, ()), import_id]
    node.writer.facts[WARMED_BY] = ids[-MAX_WARMED_BY:]
    return True


def _undo_warm_up(node: CommandRunner, import_id: str) -> None:
    """Trust cannot tell one import's frames from another's, so it drops them all."""
    if import_id in node.writer.facts.get(WARMED_BY, ()):
        node.engine.editor.drop_imported_past()
        node.writer.facts[WARMED_BY] = []


def _matches(imported: Collection[str], reported: set[str]) -> Json:
    channels = {name for name in imported if name and not is_from_time(name, imported)}
    theirs, ours = _sensors_of(channels), _sensors_of(reported)
    return {
        "matched": sorted(theirs & ours),
        "only_in_file": sorted(theirs - ours),
        "only_here": sorted(ours - theirs),
        "unmatched_channels": sorted(f for f in channels - reported if f.partition(".")[0] in ours),
    }


def _sensors_of(features: Collection[str]) -> set[str]:
    return {feature.partition(".")[0] for feature in features}
