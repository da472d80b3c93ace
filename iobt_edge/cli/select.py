"""Choose subsets of a recording's features, by one of many methods."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import orjson

from iobt_edge.cli.planning import add_dataset, add_subsets, load_dataset
from iobt_edge.cli.recordings import taught_task
from iobt_edge.planning.names import DEFAULT_METHOD, METHODS, method_named
from iobt_edge.protocol import printable

if TYPE_CHECKING:
    from iobt_edge.planning.dataset import Dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument(
        "--method",
        metavar="NAME",
        help=f"one of {', '.join(METHODS)} (default: the config's, or {DEFAULT_METHOD})",
    )
    add_subsets(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def execute(args: argparse.Namespace) -> None:
    named = args.method and method_named(args.method)
    data, settings = load_dataset(args)
    method = named or settings.tasks[taught_task(settings)[0]].method.value
    result = _select(data, method, args, settings.seed)
    if args.json:
        print(orjson.dumps(result).decode())
        return
    print(f"{method}, {args.strategy}: {result['measure']} on held-out blocks of time")
    for subset, score in zip(result["subsets"], result["scores"], strict=True):
        print(printable(f"  {_figure(score)}  {', '.join(subset)}"))
    print(f"Together: {_figure(result['score']).strip()}")
    print(f"Sensor losses tolerated: {result['tolerates']}")


def _select(data: Dataset, method: str, args: argparse.Namespace, seed: int) -> dict[str, Any]:
    from iobt_edge.planning.comparison import measure
    from iobt_edge.planning.fixed_ensemble import FixedEnsemble
    from iobt_edge.planning.strategies import subsets

    chosen = subsets(data, method, args.size, args.count, args.strategy, seed)
    fixed = FixedEnsemble(data, chosen, seed)
    return {
        "method": method,
        "strategy": args.strategy,
        "subsets": [[data.features[feature] for feature in subset] for subset in chosen],
        "measure": measure(data),
        "scores": fixed.member_scores(),
        "score": fixed.ensemble.score(),
        "tolerates": fixed.tolerates,
    }


def _figure(score: float | None) -> str:
    return "  none" if score is None else f"{score:6.3f}"
