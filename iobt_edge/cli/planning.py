"""Arguments and data loading shared by `select`, `compare` and `report`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from itertools import compress
from typing import TYPE_CHECKING

from iobt_edge.cli import recordings
from iobt_edge.cli.config import add_settings, load_settings
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.planning.names import DEFAULT_METHOD, STRATEGIES
from iobt_edge.protocol import printable
from iobt_edge.settings import Settings

if TYPE_CHECKING:
    from iobt_edge.planning.dataset import Dataset

MAX_NAMES_SHOWN = 10
MAX_SIZE, MAX_COUNT = 1000, 20  # computing `tolerates` takes time exponential in the count


def add_dataset(parser: argparse.ArgumentParser) -> None:
    recordings.add_recording(parser)
    add_settings(parser, "kind", "period", "window", "seed")


def add_method(parser: argparse.ArgumentParser, methods: Sequence[str]) -> None:
    choices = f"one of {', '.join(methods)} (default: the config's, or {DEFAULT_METHOD})"
    parser.add_argument("--method", metavar="NAME", help=choices)


def add_subsets(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    size = "features in each subset (default: up to 8, or as osfsmi, saola or cfs choose)"
    add("--size", type=_up_to(MAX_SIZE), metavar="K", help=size)
    add("--count", type=_up_to(MAX_COUNT), default=10, metavar="N", help="subsets (default: 10)")
    strategy = "how the subsets are made to differ (default: %(default)s)"
    add("--strategy", choices=STRATEGIES, default=STRATEGIES[0], help=strategy)
    add("--json", action="store_true", help="print the result as JSON")


def load_dataset(args: argparse.Namespace) -> tuple["Dataset", Settings]:
    settings = load_settings(args)
    return dataset_of(recordings.open_labelled(args, settings), settings)


def dataset_of(recording: Recording, settings: Settings) -> tuple["Dataset", Settings]:
    """The settings that are returned have the recording's period."""
    from iobt_edge.planning.loading import load  # these import Numba
    from iobt_edge.replay.period import with_usual_period

    settings = with_usual_period(settings, recording)
    with recordings.progress_bar("Loading") as progress:
        data = load(recording, settings, recordings.labelled_task(settings), progress)
    if idle := list(compress(data.features, ~data.usable & ~data.is_from_time)):
        names = recordings.name_list(idle, MAX_NAMES_SHOWN)
        print(printable(f"Constant, or mostly missing: {names}"), file=sys.stderr)
    return data, settings


def _up_to(limit: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= limit):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {limit}")
        return int(text)

    return parse
