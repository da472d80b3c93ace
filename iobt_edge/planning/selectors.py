"""Every method, behind one interface."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from iobt_edge.kernels import Reals
from iobt_edge.planning import names
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.information import information
from iobt_edge.planning.search import Subset
from iobt_edge.planning.wrappers import WRAPPERS, Trials
from iobt_edge.protocol import Criterion, Refusal
from iobt_edge.selection.criteria import choose, exactly, ranked

USUAL_SIZE = 8
# These end by themselves, so with no size given they keep their own.
SELF_SIZING = (Criterion.OSFSMI, Criterion.SAOLA, Criterion.CFS)
# These are published on plain counts. The rest have thresholds, which a small sample's bias moves.
UNCORRECTED = (Criterion.MIM, Criterion.MRMR, Criterion.JMI, Criterion.CMIM)


class Selector(Protocol):
    def select(self, size: int | None, favour: Reals) -> list[int]:
        """`size` distinct features, best first, or all that are allowed if those are fewer.

        `favour` is by feature: 0 rules one out, and under 1 it is worth that much less.
        """


def selector(method: str, data: Dataset, seed: int = 0) -> Selector:
    if method in names.WRAPPERS:
        return Wrapper(method, data, seed)
    if method in names.LIBRARIES:
        return Library(method, data, seed)
    return Filter(Criterion(names.method_named(method)), data)


class Filter:
    def __init__(self, criterion: Criterion, data: Dataset) -> None:
        self._criterion = criterion
        self._known = information(data, corrected=criterion not in UNCORRECTED)

    def select(self, size: int | None, favour: Reals) -> list[int]:
        chosen = choose(self._criterion, self._known, favour, size or USUAL_SIZE)
        if size is None and self._criterion in SELF_SIZING:
            return list(chosen) or exactly(1, (), self._known, favour)
        return exactly(size or USUAL_SIZE, chosen, self._known, favour)


class Wrapper:
    def __init__(self, method: str, data: Dataset, seed: int) -> None:
        self._search, self._trials = WRAPPERS[method], Trials(data, seed)

    def select(self, size: int | None, favour: Reals) -> list[int]:
        size = min(size or USUAL_SIZE, int(np.count_nonzero(favour)))
        return self._trials.run(self._search, size, favour) if size else []

    @property
    def tried(self) -> Mapping[Subset, float]:
        """Each subset so far, with its skill."""
        return self._trials.scores


class Library:
    def __init__(self, method: str, data: Dataset, seed: int) -> None:
        self._method, self._data, self._seed = method, data, seed
        self._scores: dict[int, Reals] = {}  # by size

    def select(self, size: int | None, favour: Reals) -> list[int]:
        size = size or USUAL_SIZE
        if size not in self._scores:
            try:
                from iobt_edge.planning.libraries import scores

                self._scores[size] = scores(self._method, self._data, size, self._seed)
            except ModuleNotFoundError as missing:
                raise Refusal(
                    "missing_extra",
                    f"{self._method} needs {missing.name}; in the checkout, pip install '.[plan]'",
                ) from None
        return list(ranked(self._scores[size], favour * (self._data.serviceable + 1e-9)))[:size]
