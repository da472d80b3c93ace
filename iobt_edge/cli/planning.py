"""What the commands that plan a site share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from iobt_edge.cli.config import add_settings, load_settings
from iobt_edge.cli.recordings import add_recording, progress_bar, taught_task
from iobt_edge.formats.recording.reader import LABEL_COLUMN, Recording
from iobt_edge.planning.names import STRATEGIES
from iobt_edge.protocol import printable
from iobt_edge.settings import Settings

if TYPE_CHECKING:
    from iobt_edge.planning.dataset import Dataset

MAX_NAMED = 10
MAX_SIZE, MAX_COUNT = 1000, 20  # `tolerates` is exact, at a cost exponential in the count


def add_dataset(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    add_settings(parser, "kind", "period", "window", "seed")


def add_subsets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size",
        type=_up_to(MAX_SIZE),
        metavar="K",
        help="features in each subset (default: up to 8, or as osfsmi, saola or cfs choose)",
    )
    parser.add_argument(
        "--count", type=_up_to(MAX_COUNT), default=10, metavar="N", help="subsets (default: 10)"
    )
    parser.add_argument(
        "--strategy",
        choices=STRATEGIES,
        default=STRATEGIES[0],
        help="how they come to differ (default: %(default)s)",
    )


def load_dataset(args: argparse.Namespace) -> tuple[Dataset, Settings]:
    settings = load_settings(args)
    task, kind = taught_task(settings)
    recording = Recording(args.file, args.label or LABEL_COLUMN, kind, settings.period)

    from iobt_edge.planning.loading import load  # imports Numba

    with progress_bar("Reading") as progress:
        data = load(recording, settings, task, progress)
    if idle := [name for name, fit in zip(data.features, data.usable, strict=True) if not fit]:
        names = ", ".join(idle[:MAX_NAMED]) + f" and {len(idle) - MAX_NAMED} more" * (
            len(idle) > MAX_NAMED
        )
        print(printable(f"Constant, or mostly missing: {names}"), file=sys.stderr)
    return data, settings


def _up_to(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most}")
        return int(text)

    return parse
