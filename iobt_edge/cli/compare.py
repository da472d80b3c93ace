"""Score several ways to choose features on a recording, side by side."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import orjson

from iobt_edge.cli.planning import add_dataset, add_subsets, load_dataset
from iobt_edge.cli.recordings import progress_bar
from iobt_edge.planning.names import CRITERIA, METHODS, method_named
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings

if TYPE_CHECKING:
    from iobt_edge.planning.comparison import Result
    from iobt_edge.planning.dataset import Dataset

_ROW = "{:<16}  {:>14}  {:>14}  {:>9}  {:>7}  {:>8}  {:>7}"
_KEY = """\
±           the standard deviation between folds: take a smaller gap for noise
worst loss  the score without the sensor that is missed most, before any regrowth
seconds     to choose the subsets once"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument(
        "--method",
        action="append",
        metavar="NAMES",
        help=f"all, or any of {', '.join(METHODS)}; repeat it or use commas "
        f"(default: the first {len(CRITERIA)}, which the daemon can run)",
    )
    add_subsets(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def execute(args: argparse.Namespace) -> None:
    methods = _methods(args.method or CRITERIA)
    data, settings = load_dataset(args)

    from iobt_edge.planning.comparison import FOLDS, measure, rare_classes  # imports Numba
    from iobt_edge.planning.strategies import check

    for method in methods:
        check(data, method, args.size, args.strategy)
    if rare := rare_classes(data):
        print(
            f"Classes with under {FOLDS} frames lower every score; check their spelling: "
            + ", ".join(map(repr, rare)),
            file=sys.stderr,
        )

    results: dict[str, Result] = {}
    refusals: dict[str, Refusal] = {}
    for place, method in enumerate(methods, 1):
        try:
            title = f"{method} ({place} of {len(methods)})"
            results[method] = _try(data, method, args, settings, title)
        except Refusal as refusal:
            refusals[method] = refusal
    results = dict(sorted(results.items(), key=lambda row: -row[1].score.value))
    if args.json:
        rows = [*_json_rows(results, refusals)]
        whole = {"measure": measure(data), "strategy": args.strategy, "methods": rows}
        print(orjson.dumps(whole).decode())
    else:
        print(f"{len(data):,} frames, {measure(data)} on held-out blocks of time")
        print(*_table(results, refusals), "", _KEY, sep="\n")
    if not results:
        raise next(iter(refusals.values()))


def _methods(given: Sequence[str]) -> list[str]:
    methods: list[str] = []
    for name in ",".join(given).replace(",", " ").split() or [""]:
        methods += METHODS if name.lower() == "all" else [method_named(name)]
    return list(dict.fromkeys(methods))


def _try(
    data: Dataset, method: str, args: argparse.Namespace, settings: Settings, title: str
) -> Result:
    from iobt_edge.planning.comparison import folds, overlap, result
    from iobt_edge.planning.strategies import Subsets, subsets

    def choose(taught: Dataset) -> Subsets:
        return subsets(taught, method, args.size, args.count, args.strategy, settings.seed)

    done, rows = [], 0
    with progress_bar(title) as progress:
        for fold in folds(data, overlap(data, settings)):
            done.append(fold.split(choose, settings.seed))
            rows += len(fold.rows)
            progress(rows / len(data), rows)
        return result(done)


def _table(results: Mapping[str, Result], refusals: Mapping[str, Refusal]) -> Iterator[str]:
    yield _ROW.format(
        "method", "score", "worst loss", "tolerates", "sensors", "features", "seconds"
    )
    for method, own in results.items():
        scores = (f"{it.value:.3f} ± {it.spread:.3f}" for it in (own.score, own.worst_loss))
        sizes = f"{own.sensors:.1f}", f"{own.features:.1f}", f"{own.seconds:.2f}"
        yield _ROW.format(method, *scores, own.tolerates, *sizes)
    for method, refusal in refusals.items():
        yield f"{method:<16}   refused: {refusal}"


def _json_rows(
    results: Mapping[str, Result], refusals: Mapping[str, Refusal]
) -> Iterator[dict[str, Any]]:
    for method, own in results.items():
        yield {
            "method": method,
            "score": own.score.value,
            "spread": own.score.spread,
            "folds": own.score.folds,
            "worst_loss": own.worst_loss.value,
            "worst_loss_spread": own.worst_loss.spread,
            "tolerates": own.tolerates,
            "sensors": own.sensors,
            "features": own.features,
            "seconds": own.seconds,
        }
    for method, refusal in refusals.items():
        yield {"method": method, "refused": str(refusal)}
