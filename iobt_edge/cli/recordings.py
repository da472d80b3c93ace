"""Arguments and helpers shared by the commands that read or write a recording."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from iobt_edge.cli.read_options import FORMATS, add_read_options, read_options
from iobt_edge.formats.recording.reader import LABEL_COLUMN, Recording
from iobt_edge.protocol import DEFAULT_TASK, Kind, Refusal
from iobt_edge.settings import EngineSettings, Settings


def add_recording(parser: argparse.ArgumentParser, label: str = "the label column") -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help=FORMATS)
    parser.add_argument("--label", metavar="COLUMN", help=f"{label} (default: label)")
    add_read_options(parser)


def row_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of rows, 0 or more")
    return int(text)


def labelled_task(settings: EngineSettings) -> str:
    """The task that a recording's labels are for."""
    tasks = [name for name, task in settings.tasks.items() if not task.label_from]
    if not tasks:
        raise Refusal(
            "bad_config",
            "every task has label_from, so none takes a recording's labels; to try a virtual "
            "sensor on one, leave label_from out and give --label FEATURE --kind regression",
        )
    return DEFAULT_TASK if DEFAULT_TASK in tasks else tasks[0]


def open_recording(
    args: argparse.Namespace, kind: Kind | None, settings: Settings, needs_label: bool = False
) -> Recording:
    """Read the recording that the arguments name, and print what was made of it."""
    label = args.label or (LABEL_COLUMN if needs_label and not args.label_file else None)
    options = read_options(args, settings)
    with progress_bar("Reading") as progress:
        recording = Recording(args.file, label, kind, settings.period, options, progress)
    has_data = getattr(args, "json", False) or any(
        _is_stdout(getattr(args, output, None)) for output in ("out", "summary", "html")
    )
    print_lines(recording.summary.lines(), sys.stderr if has_data else sys.stdout)
    return recording


def open_labelled(args: argparse.Namespace, settings: Settings) -> Recording:
    kind = settings.kind_of(labelled_task(settings))
    return open_recording(args, kind, settings, needs_label=True)


def _is_stdout(path: Path | None) -> bool:
    with suppress(OSError):
        return bool(path and os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno())))
    return False


def is_same_file(one: Path, other: Path) -> bool:
    """Whether two paths lead to one regular file, which need not exist yet."""
    if one.exists() and other.exists():
        return one.is_file() and one.samefile(other)
    return one.resolve() == other.resolve()


def check_outputs(args: argparse.Namespace, outputs: Mapping[str, Path | None]) -> None:
    """Before the work starts, refuse an output, named by its flag, that cannot be written."""
    taken = {"the recording": args.file, "--config": args.config, "the labels": args.label_file}
    for flag, path in outputs.items():
        if path is None:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise Refusal("bad_usage", f"cannot write {path}: name a file in a folder that exists")
        for name, other in taken.items():
            if other and is_same_file(path, other):
                raise Refusal("bad_usage", f"{flag} would overwrite {name}; choose another file")
        taken[flag] = path


def print_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Characters that the terminal's encoding lacks are escaped."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream)
    stream.flush()


def name_list(names: Sequence[str], limit: int) -> str:
    shown = ", ".join(names[:limit]) or "none"
    return f"{shown} and {len(names) - limit:,} more" if len(names) > limit else shown


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, int], None]]:
    """Yield a function that takes the fraction and the rows done. Only a terminal shows the bar."""
    console = Console(stderr=True)
    with Progress(
        title,
        BarColumn(),
        TaskProgressColumn(),
        "{task.fields[rows]:,} rows",
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.file.isatty(),
    ) as progress:
        bar = progress.add_task(title, total=1.0, rows=0)
        yield lambda share, rows: progress.update(bar, completed=share, rows=rows)
