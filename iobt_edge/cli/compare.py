"""Score several ways to choose features on a recording, side by side."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import orjson

from iobt_edge.cli.planning import add_dataset, add_subsets, load_dataset
from iobt_edge.cli.recordings import progress_bar
from iobt_edge.planning.names import CRITERIA, METHODS, method_named
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings

if TYPE_CHECKING:
    from iobt_edge.planning.dataset import Dataset

_ROW = "{:<16}  {:>14}  {:>14}  {:>9}  {:>7}  {:>8}  {:>7}"
_COLUMNS = ("method", "score", "worst loss", "tolerates", "sensors", "features", "seconds")
_LEGEND = """\
±           the standard deviation between folds: take a smaller gap for noise
worst loss  the score without the sensor that is missed most, before any regrowth
seconds     to choose the subsets once"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    choices = f"all, or any of {', '.join(METHODS)}; repeat it or use commas"
    default = f"(default: the first {len(CRITERIA)}, which the daemon can run)"
    parser.add_argument("--method", action="append", metavar="NAMES", help=f"{choices} {default}")
    add_subsets(parser)


def execute(args: argparse.Namespace) -> None:
    methods = _methods(args.method or CRITERIA)
    data, settings = load_dataset(args)

    from iobt_edge.planning.comparison import FOLDS, measure, rare_classes  # imports Numba
    from iobt_edge.planning.strategies import check

    for method in methods:
        check(data, method, args.size, args.strategy)
    if rare := rare_classes(data):
        warning = f"Classes with under {FOLDS} frames lower every score; check their spelling"
        print(f"{warning}: {', '.join(map(repr, rare))}", file=sys.stderr)

    rows, refusals = [], {}
    for place, method in enumerate(methods, 1):
        try:
            title = f"{method} ({place} of {len(methods)})"
            rows.append(_cross_validate(data, method, args, settings, title))
        except Refusal as refusal:
            refusals[method] = refusal
    rows.sort(key=lambda row: -row["score"])
    if args.json:
        refused = [{"method": method, "refused": str(why)} for method, why in refusals.items()]
        result = {"measure": measure(data), "strategy": args.strategy, "methods": rows + refused}
        print(orjson.dumps(result).decode())
    else:
        print(f"{len(data):,} frames, {measure(data)} on held-out blocks of time")
        print(_ROW.format(*_COLUMNS))
        refused_lines = (f"{method:<16}   refused: {why}" for method, why in refusals.items())
        print(*map(_table_line, rows), *refused_lines, "", _LEGEND, sep="\n")
    if not rows:
        raise next(iter(refusals.values()))


def _methods(given: Sequence[str]) -> list[str]:
    methods: list[str] = []
    for name in ",".join(given).replace(",", " ").split() or [""]:
        methods += METHODS if name.lower() == "all" else [method_named(name)]
    return list(dict.fromkeys(methods))


def _cross_validate(
    data: "Dataset", method: str, args: argparse.Namespace, settings: Settings, title: str
) -> dict[str, Any]:
    """Score one method, and return its row of the JSON output."""
    from iobt_edge.planning.comparison import folds, overlap, result
    from iobt_edge.planning.strategies import Subsets, subsets

    def choose(training: "Dataset") -> Subsets:
        return subsets(training, method, args.size, args.count, args.strategy, settings.seed)

    done, rows = [], 0
    with progress_bar(title) as progress:
        for fold in folds(data, overlap(data, settings)):
            done.append(fold.split(choose, settings.seed))
            rows += len(fold.rows)
            progress(rows / len(data), rows)
        outcome = result(done)
    return {
        "method": method,
        "score": outcome.score.value,
        "spread": outcome.score.spread,
        "folds": outcome.score.folds,
        "worst_loss": outcome.worst_loss.value,
        "worst_loss_spread": outcome.worst_loss.spread,
        "tolerates": outcome.tolerates,
        "sensors": outcome.sensors,
        "features": outcome.features,
        "seconds": outcome.seconds,
    }


def _table_line(row: dict[str, Any]) -> str:
    score = f"{row['score']:.3f} ± {row['spread']:.3f}"
    worst_loss = f"{row['worst_loss']:.3f} ± {row['worst_loss_spread']:.3f}"
    costs = f"{row['sensors']:.1f}", f"{row['features']:.1f}", f"{row['seconds']:.2f}"
    return _ROW.format(row["method"], score, worst_loss, row["tolerates"], *costs)
