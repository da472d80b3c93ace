"""From one selector to several subsets."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.names import FLOATING
from iobt_edge.planning.selectors import SELF_SIZING, USUAL_SIZE, Wrapper, selector
from iobt_edge.protocol import Refusal
from iobt_edge.selection.subsets import REUSE

Subsets = list[list[int]]

HANDS = 2  # the last subsets, which each do without a share of the sensors that all others have
BOOTSTRAP_BLOCKS = 50  # neighbouring frames are alike, so they are drawn together


def subsets(
    data: Dataset,
    method: str,
    size: int | None = None,
    count: int = 1,
    strategy: str = "overlap",
    seed: int = 0,
) -> Subsets:
    """Up to `count` of `size` features each: fewer if disjoint or near-best ones run out."""
    check(data, method, size, strategy)
    # Others are taken only to make up the size, the fullest first.
    fullest = np.lexsort((np.isnan(data.values).sum(axis=0), ~data.serviceable))
    kept = np.sort(fullest[: max(np.count_nonzero(data.serviceable), size or 1)])
    data = replace(
        data,
        features=[data.features[feature] for feature in kept],
        values=data.values.take(kept, axis=1),
        groups=data.groups and [data.groups[feature] for feature in kept],
    )
    if size is None and method not in SELF_SIZING:  # small enough for any sensor to sit out
        others = len(kept) - np.bincount(data.owners).max() * (count > 1)
        size = min(USUAL_SIZE, int(others) or len(kept))
    chosen = islice(_STRATEGIES[strategy](data, method, size, count, seed), count)
    return [kept[subset].tolist() for subset in chosen]


def check(data: Dataset, method: str, size: int | None, strategy: str) -> None:
    if size and size > len(data.features):
        raise Refusal("bad_usage", f"--size is {size}, but there are {len(data.features)} features")
    if strategy == "near-best" and method not in FLOATING:
        raise Refusal("bad_usage", f"near-best needs a floating search: {' or '.join(FLOATING)}")


def _overlap(
    data: Dataset, method: str, size: int | None, count: int, seed: int
) -> Iterator[list[int]]:
    """Each use of a feature counts against it, and no sensor is in all, if the size allows."""
    choose, owners = selector(method, data, seed).select, data.owners
    favour, chosen = np.ones(len(owners)), Subsets()

    def leaves_enough(barred: Collection[int]) -> bool:
        return int(np.count_nonzero(~np.isin(owners, [*barred]))) >= (size or 1)

    def everywhere() -> list[int]:
        """The sensors that every subset so far has, in the order of the first."""
        shared = set.intersection(*({*owners[own].tolist()} for own in chosen))
        return [sensor for sensor in dict.fromkeys(owners[chosen[0]].tolist()) if sensor in shared]

    for left in range(count, 0, -1):
        barred: list[int] = []
        for sensor in everywhere()[::left] if chosen and left <= HANDS else ():
            barred += [sensor] * leaves_enough([*barred, sensor])
        chosen.append(choose(size, favour * ~np.isin(owners, barred)))
        favour[chosen[-1]] *= REUSE

    # If too little was left to bar them all at once, they take turns to sit one out.
    sitting_out: list[set[int]] = [set() for _ in chosen]
    while count > 1:
        turns = product(reversed(range(count)), everywhere())
        if not (
            turn := next((t for t in turns if leaves_enough({t[1], *sitting_out[t[0]]})), None)
        ):
            break
        sitting_out[turn[0]].add(turn[1])
        chosen[turn[0]] = choose(size, favour * ~np.isin(owners, [*sitting_out[turn[0]]]))
    return iter(chosen)


def _disjoint(
    data: Dataset, method: str, size: int | None, _: int, seed: int
) -> Iterator[list[int]]:
    """Select, remove its sensors, and repeat."""
    choose, owners, favour = (
        selector(method, data, seed).select,
        data.owners,
        np.ones(len(data.features)),
    )
    while favour.sum() >= (size or 1):
        yield (chosen := choose(size, favour))
        favour[np.isin(owners, owners[chosen])] = 0


def _bootstrap(
    data: Dataset, method: str, size: int | None, count: int, seed: int
) -> Iterator[list[int]]:
    rng = np.random.default_rng(seed)
    blocks = np.array_split(np.arange(len(data)), min(BOOTSTRAP_BLOCKS, len(data)))
    for _ in range(count):
        drawn = np.sort(rng.integers(len(blocks), size=len(blocks)))
        sample = data[np.concatenate([blocks[block] for block in drawn])[: len(data)]]
        yield selector(method, sample, seed).select(size, np.ones(len(data.features)))


def _near_best(
    data: Dataset, method: str, size: int | None, _: int, seed: int
) -> Iterator[list[int]]:
    """The best subsets of the size that a floating search tried on its way."""
    search = Wrapper(method, data, seed)
    best = search.select(size, np.ones(len(data.features)))
    others = [own for own in search.tried if len(own) == len(best) and own != set(best)]
    return iter([best, *map(sorted, sorted(others, key=lambda own: -search.tried[own]))])


_STRATEGIES: dict[str, Callable[[Dataset, str, int | None, int, int], Iterator[list[int]]]] = {
    "overlap": _overlap,
    "disjoint": _disjoint,
    "bootstrap": _bootstrap,
    "near-best": _near_best,
}
