"""Every selection method (filters, wrappers and libraries' rankings) behind one interface."""

from typing import Protocol

from iobt_edge.kernels import Reals
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.information import information
from iobt_edge.planning.names import DEFAULT_SIZE, LIBRARIES, WRAPPERS, method_named
from iobt_edge.planning.wrappers import Wrapper
from iobt_edge.protocol import Criterion, Refusal
from iobt_edge.selection.criteria import choose, exactly, ranked

# These stop by themselves, so they choose the size if none is given.
SELF_SIZING = (Criterion.OSFSMI, Criterion.SAOLA, Criterion.CFS)
# These are published on plain counts. The rest have thresholds, which small-sample bias would move.
UNCORRECTED = (Criterion.MIM, Criterion.MRMR, Criterion.JMI, Criterion.CMIM)


class Selector(Protocol):
    def select(self, size: int | None, weights: Reals) -> list[int]:
        """`size` distinct features, best first, or all that are allowed if those are fewer.

        `weights` is by feature: 0 rules one out, and a weight under 1 lowers its score.
        """


def selector(method: str, data: Dataset, seed: int = 0) -> Selector:
    if method in WRAPPERS:
        return Wrapper(method, data, seed)
    if method in LIBRARIES:
        return Library(method, data, seed)
    return Filter(Criterion(method_named(method)), data)


class Filter:
    def __init__(self, criterion: Criterion, data: Dataset) -> None:
        self._criterion = criterion
        self._known = information(data, corrected=criterion not in UNCORRECTED)

    def select(self, size: int | None, weights: Reals) -> list[int]:
        chosen = choose(self._criterion, self._known, weights, size or DEFAULT_SIZE)
        if size is None and self._criterion in SELF_SIZING:
            return list(chosen) or exactly(1, (), self._known, weights)
        return exactly(size or DEFAULT_SIZE, chosen, self._known, weights)


class Library:
    def __init__(self, method: str, data: Dataset, seed: int) -> None:
        self._method, self._data, self._seed = method, data, seed
        self._scores: dict[int, Reals] = {}  # by size

    def select(self, size: int | None, weights: Reals) -> list[int]:
        size = size or DEFAULT_SIZE
        if size not in self._scores:
            try:
                from iobt_edge.planning.libraries import scores

                self._scores[size] = scores(self._method, self._data, size, self._seed)
            except ModuleNotFoundError as missing:
                needs = f"{self._method} needs {missing.name}"
                message = f"{needs}; in the checkout, pip install '.[plan]'"
                raise Refusal("missing_extra", message) from None
        return list(ranked(self._scores[size], weights * (self._data.usable + 1e-9)))[:size]
