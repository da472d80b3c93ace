"""Choose subsets of a recording's features, by one of many methods."""

import argparse

import orjson

from iobt_edge.cli.planning import add_dataset, add_method, add_subsets, load_dataset
from iobt_edge.cli.recordings import labelled_task
from iobt_edge.planning.names import METHODS, method_named
from iobt_edge.protocol import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    add_method(parser, METHODS)
    add_subsets(parser)


def execute(args: argparse.Namespace) -> None:
    named = args.method and method_named(args.method)
    data, settings = load_dataset(args)
    method = named or settings.tasks[labelled_task(settings)].method.value

    from iobt_edge.planning.comparison import measure  # imports Numba
    from iobt_edge.planning.fixed_ensemble import SubsetEnsemble
    from iobt_edge.planning.strategies import subsets

    chosen = subsets(data, method, args.size, args.count, args.strategy, settings.seed)
    fixed = SubsetEnsemble(data, chosen, settings.seed)
    names = [[data.features[feature] for feature in subset] for subset in chosen]
    scores, score = fixed.member_scores(), fixed.ensemble.score()
    if args.json:
        result = {
            "method": method,
            "strategy": args.strategy,
            "subsets": names,
            "measure": measure(data),
            "scores": scores,
            "score": score,
            "tolerates": fixed.tolerates,
        }
        print(orjson.dumps(result).decode())
        return
    print(f"{method}, {args.strategy}: {measure(data)} on held-out blocks of time")
    for subset, subset_score in zip(names, scores, strict=True):
        print(printable(f"  {_format(subset_score):>6}  {', '.join(subset)}"))
    print(f"Together: {_format(score)}")
    print(f"Sensor losses tolerated: {fixed.tolerates}")


def _format(score: float | None) -> str:
    return "none" if score is None else f"{score:.3f}"
