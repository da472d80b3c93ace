"""Back up a daemon's state, or export its labelled frames or its history, even while it runs."""

import argparse
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from iobt_edge.cli.config import add_settings, load_settings
from iobt_edge.control.times import TIME_FORMS, read_time
from iobt_edge.formats.recording.writer import write_recording
from iobt_edge.history import HISTORY_FILE
from iobt_edge.journal import EXAMPLE, Examples
from iobt_edge.protocol import DEFAULT_TASK, Refusal
from iobt_edge.store.schema import STATE_FILE, is_damage, state_folder
from iobt_edge.store.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    actions = "backup: a whole copy of the store; export: one task's frames, as a recording"
    add("action", choices=("backup", "export"), help=actions)
    add("file", type=Path, metavar="FILE", help="where to write; it must be new")
    add("--task", help="the task to export (default: the only one, or default)")
    add("--all", action="store_true", help="export every frame in history, labelled or not")
    add("--start", type=_time, default=-math.inf, help=f"export from this time: {TIME_FORMS}")
    add("--end", type=_time, default=math.inf, help="...until this time")
    add_settings(parser, "node", "state_dir")


def execute(args: argparse.Namespace) -> None:
    folder = state_folder(load_settings(args))
    path = folder / (HISTORY_FILE if args.all else STATE_FILE)
    _check_usage(args, path)
    try:
        if args.all:
            print(f"Wrote {_export_history(args, path):,} frames to {args.file}")
        else:
            print(f"Wrote {_copy_or_export(args, path):,} labelled frames to {args.file}")
    except sqlite3.Error as error:
        if is_damage(error):
            remedy = "sets it aside" if args.all else "goes on from a snapshot"
            message = f"{path} is damaged. Restart the daemon, which {remedy}"
            raise Refusal("damaged", message) from None
        raise OSError(f"cannot copy {path} to {args.file}: {error}") from None


def _check_usage(args: argparse.Namespace, path: Path) -> None:
    if args.action == "backup" and (args.all or args.start > -math.inf or args.end < math.inf):
        raise Refusal("bad_usage", "--all, --start and --end are for export; a backup is whole")
    if args.end < args.start:
        raise Refusal("bad_usage", "--end is before --start")
    if not path.exists():
        raise Refusal("bad_usage", f"there is no {path}; give the daemon's --state-dir or --config")
    if args.file.exists():
        raise Refusal("bad_usage", f"{args.file} exists already; choose another name, or delete it")
    if not args.file.parent.is_dir():
        raise Refusal("bad_usage", f"there is no folder {args.file.parent}")


def _copy_or_export(args: argparse.Namespace, path: Path) -> int:
    def in_range(task: str) -> Iterator[Examples]:
        for block in store.export(task):
            times = block.examples["time"]
            yield block[(args.start <= times) & (times <= args.end)]

    with closing(Store.frozen(path)) as store:
        store.verify()
        if args.action == "export":
            return write_recording(args.file, partial(in_range, _task(store, args.task)))
        store.copy_to(args.file)
        return sum(store.journal.counts().values())


def _export_history(args: argparse.Namespace, path: Path) -> int:
    # These load Numba, which the other actions do without.
    from iobt_edge.history.database import HistoryFile
    from iobt_edge.history.export import frames_between

    labelled = [np.empty(0, EXAMPLE)]
    if (state := path.with_name(STATE_FILE)).exists():
        with closing(Store.frozen(state)) as store:
            if args.task or any(store.journal.counts().values()):
                labelled += (block.examples for block in store.export(_task(store, args.task)))
    with closing(HistoryFile(path, writable=False)) as file:
        frames = frames_between(file, args.start, args.end, np.concatenate(labelled))
        if not any(map(len, frames())):
            raise Refusal("no_frames", "history has no frames in that range, or not yet on disk")
        return write_recording(args.file, frames)


def _task(store: Store, given: str | None) -> str:
    tasks = [task for task, frames in store.journal.counts().items() if frames]
    task = given or (tasks[0] if len(tasks) == 1 else DEFAULT_TASK)
    if task not in tasks:
        others = f"; choose a --task from {', '.join(tasks)}" if tasks else ""
        raise Refusal("bad_usage", f"there are no labels for {task[:64]!r}{others}")
    return task


def _time(text: str) -> float:
    try:
        return read_time(text, time.time())
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
