"""From one selector to several subsets."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice, product

import numpy as np

from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.names import FLOATING
from iobt_edge.planning.selectors import Wrapper, selector
from iobt_edge.protocol import Refusal
from iobt_edge.selection.subsets import REUSE

Subsets = list[list[int]]

CAP = 0.8  # of the subsets, that one sensor may be in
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
    if size and size > len(data.features):
        raise Refusal("bad_usage", f"--size is {size}, but there are {len(data.features)} features")
    return list(islice(_STRATEGIES[strategy](data, method, size, count, seed), count))


def _overlap(
    data: Dataset, method: str, size: int | None, count: int, seed: int
) -> Iterator[list[int]]:
    """Each use of a feature counts against it, and no sensor is in all, if the size allows."""
    choose, owners = selector(method, data, seed).select, data.owners
    favour, uses = np.ones(len(owners)), np.zeros(owners.max() + 1, np.int64)
    chosen: Subsets = []

    def leaves_enough(barred: Collection[int]) -> bool:
        return int(np.count_nonzero(~np.isin(owners, [*barred]))) >= (size or 1)

    for _ in range(count):
        barred: list[int] = []
        for sensor in np.argsort(-uses, kind="stable").tolist():
            if uses[sensor] >= max(int(CAP * count), 1) and leaves_enough([*barred, sensor]):
                barred.append(sensor)
        chosen.append(choose(size, favour * ~np.isin(owners, barred)))
        favour[chosen[-1]] *= REUSE
        uses[np.unique(owners[chosen[-1]])] += 1

    # If too little was left to bar them all at once, they take turns to sit one out.
    sitting_out: list[set[int]] = [set() for _ in chosen]
    while count > 1 and (
        everywhere := set.intersection(*({*owners[own].tolist()} for own in chosen))
    ):
        turns = product(reversed(range(count)), sorted(everywhere))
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
    if method not in FLOATING:
        raise Refusal("bad_usage", f"near-best needs a floating search: {' or '.join(FLOATING)}")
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
