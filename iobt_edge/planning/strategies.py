"""Strategies for getting several different subsets from one selector."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice, product

import numpy as np

from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.names import DEFAULT_SIZE, FLOATING
from iobt_edge.planning.selectors import SELF_SIZING, selector
from iobt_edge.planning.significance import credible
from iobt_edge.planning.wrappers import Wrapper
from iobt_edge.protocol import Refusal

Subsets = list[list[int]]
_Stream = Iterator[list[int]]

RESTRICTED = 2  # the last subsets, each of which omits some of the sensors that all others share
REUSE_PENALTY = 0.95  # multiplies a feature's weight for each earlier subset that has it


def subsets(
    data: Dataset,
    method: str,
    size: int | None = None,
    count: int = 1,
    strategy: str = "overlap",
    seed: int = 0,
) -> Subsets:
    """Up to `count` of `size` features each: fewer if disjoint or near-best ones run out.

    A feature from time that may be related to the labels only by chance is never taken, even if
    the subsets are then smaller than `size`.
    """
    check(data, method, size, strategy)
    allowed = credible(data, seed)
    size = size and min(size, len(allowed))
    # Unusable features are taken only to make up the size, those with most readings first.
    usable, missing = data.usable[allowed], np.isnan(data.values).sum(axis=0)[allowed]
    fullest = allowed[np.lexsort((missing, ~usable))]
    kept = np.sort(fullest[: max(np.count_nonzero(usable), size or 1)])
    data = data.only(kept)
    if size is None and method not in SELF_SIZING:  # small enough to omit any one sensor
        others = len(kept) - np.bincount(data.owners).max() * (count > 1)
        size = min(DEFAULT_SIZE, int(others) or len(kept))
    chosen = islice(_STRATEGIES[strategy](data, method, size, count, seed), count)
    return [kept[subset].tolist() for subset in chosen]


def check(data: Dataset, method: str, size: int | None, strategy: str) -> None:
    if size and size > len(data.features):
        raise Refusal("bad_usage", f"--size is {size}, but there are {len(data.features)} features")
    if strategy == "near-best" and method not in FLOATING:
        raise Refusal("bad_usage", f"near-best needs a floating search: {' or '.join(FLOATING)}")


def _overlap(data: Dataset, method: str, size: int | None, count: int, seed: int) -> _Stream:
    """Each use of a feature lowers its weight. No sensor is in all, if the size allows."""
    choose, owners = selector(method, data, seed).select, data.owners
    weights, chosen = np.ones(len(owners)), Subsets()

    def leaves_enough(excluded: Collection[int]) -> bool:
        return int(np.count_nonzero(~np.isin(owners, [*excluded]))) >= (size or 1)

    def everywhere() -> list[int]:
        """The sensors that every subset so far has, in the order of the first."""
        shared = set.intersection(*({*owners[subset].tolist()} for subset in chosen))
        return [sensor for sensor in dict.fromkeys(owners[chosen[0]].tolist()) if sensor in shared]

    for left in range(count, 0, -1):
        excluded: list[int] = []
        for sensor in everywhere()[::left] if chosen and left <= RESTRICTED else ():
            excluded += [sensor] * leaves_enough([*excluded, sensor])
        chosen.append(choose(size, weights * ~np.isin(owners, excluded)))
        weights[chosen[-1]] *= REUSE_PENALTY

    # If excluding them all at once left too few features, omit each from one subset.
    omitted: list[set[int]] = [set() for _ in chosen]
    while count > 1:
        for index, sensor in product(reversed(range(count)), everywhere()):
            if leaves_enough({sensor, *omitted[index]}):
                omitted[index].add(sensor)
                chosen[index] = choose(size, weights * ~np.isin(owners, [*omitted[index]]))
                break
        else:
            break
    return iter(chosen)


def _disjoint(data: Dataset, method: str, size: int | None, _: int, seed: int) -> _Stream:
    """Select, remove its sensors, and repeat."""
    choose, owners = selector(method, data, seed).select, data.owners
    weights = np.ones(len(owners))
    while weights.sum() >= (size or 1):
        yield (chosen := choose(size, weights))
        weights[np.isin(owners, owners[chosen])] = 0


def _bootstrap(data: Dataset, method: str, size: int | None, count: int, seed: int) -> _Stream:
    """Select on each resample of a block bootstrap."""
    rng = np.random.default_rng(seed)
    blocks = data.blocks()
    for _ in range(count):
        drawn = np.sort(rng.integers(len(blocks), size=len(blocks)))
        sample = data[np.concatenate([blocks[block] for block in drawn])[: len(data)]]
        yield selector(method, sample, seed).select(size, np.ones(len(data.features)))


def _near_best(data: Dataset, method: str, size: int | None, _: int, seed: int) -> _Stream:
    """The best subsets of the size that a floating search tried on its way."""
    search = Wrapper(method, data, seed)
    best = search.select(size, np.ones(len(data.features)))
    others = [subset for subset in search.tried if len(subset) == len(best) and subset != set(best)]
    return iter([best, *map(sorted, sorted(others, key=lambda subset: -search.tried[subset]))])


_STRATEGIES: dict[str, Callable[[Dataset, str, int | None, int, int], _Stream]] = {
    "overlap": _overlap,
    "disjoint": _disjoint,
    "bootstrap": _bootstrap,
    "near-best": _near_best,
}
