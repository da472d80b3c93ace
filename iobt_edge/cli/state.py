"""Back up a daemon's state, or export its labelled frames, even while it runs."""

import argparse
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from iobt_edge.cli.config import add_settings, load_settings
from iobt_edge.formats.recording.writer import write_recording
from iobt_edge.protocol import DEFAULT_TASK, Refusal
from iobt_edge.store.schema import STATE_FILE, is_damage, state_folder
from iobt_edge.store.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = "backup: a whole copy of the store; export: one task's frames, as a recording"
    parser.add_argument("action", choices=("backup", "export"), help=actions)
    parser.add_argument("file", type=Path, metavar="FILE", help="where to write; it must be new")
    parser.add_argument("--task", help="the task to export (default: the only one, or default)")
    add_settings(parser, "node", "state_dir")


def execute(args: argparse.Namespace) -> None:
    path = state_folder(load_settings(args)) / STATE_FILE
    if not path.exists():
        raise Refusal("bad_usage", f"there is no {path}; give the daemon's --state-dir or --config")
    if args.file.exists():
        raise Refusal("bad_usage", f"{args.file} exists already; choose another name, or delete it")
    if not args.file.parent.is_dir():
        raise Refusal("bad_usage", f"there is no folder {args.file.parent}")
    try:
        with closing(Store.frozen(path)) as store:
            store.verify()
            if args.action == "backup":
                store.copy_to(args.file)
                frames = sum(store.journal.counts().values())
            else:
                frames = write_recording(args.file, partial(store.export, _task(store, args.task)))
    except sqlite3.Error as error:
        if is_damage(error):
            message = f"{path} is damaged. Restart the daemon, which goes on from a snapshot"
            raise Refusal("damaged", message) from None
        raise OSError(f"cannot copy {path} to {args.file}: {error}") from None
    print(f"Wrote {frames:,} labelled frames to {args.file}")


def _task(store: Store, given: str | None) -> str:
    tasks = [task for task, frames in store.journal.counts().items() if frames]
    task = given or (tasks[0] if len(tasks) == 1 else DEFAULT_TASK)
    if task not in tasks:
        others = f"; choose a --task from {', '.join(tasks)}" if tasks else ""
        raise Refusal("bad_usage", f"there are no labels for {task[:64]!r}{others}")
    return task
