"""What the commands that read a recording share."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from iobt_edge.protocol import DEFAULT_TASK, Kind, Refusal
from iobt_edge.settings import EngineSettings


def add_recording(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a CSV file, plain or gzipped")
    parser.add_argument("--label", metavar="COLUMN", help="the label column (default: label)")


def row_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of rows, 0 or more")
    return int(text)


def taught_task(settings: EngineSettings) -> tuple[str, Kind]:
    """The task that a recording's labels are for."""
    tasks = [name for name, own in settings.tasks.items() if not own.label_from]
    if not tasks:
        raise Refusal(
            "bad_config",
            "every task has label_from, so none takes a recording's labels; to try a virtual "
            "sensor on one, leave label_from out and give --label FEATURE --kind regression",
        )
    task = DEFAULT_TASK if DEFAULT_TASK in tasks else tasks[0]
    return task, settings.kind_of(task)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, int], None]]:
    """Yields a function of the share done and the rows done. Draws only on a terminal."""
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
