"""The literature's selectors that need only relevance and what two features share.

Each yields features, best first, and never one whose `favour` is 0. The caller stops when it has
enough, and may lower `favour` between two of them. Some end by themselves: they choose a size too.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.osfsmi import choose_subset
from iobt_edge.protocol import Criterion

SHORTLIST = 256  # the most relevant features, for a method that needs every pair of them
GRAPH_RELEVANCE, GRAPH_DECAY = 0.8, 0.9  # Inf-FS: the weight of relevance in an edge, and of a step


class Pairs(NamedTuple):
    """Of one feature g with each f."""

    shared: Reals  # I(f;g)
    redundancy: Reals  # I(f;g) - I(f;g|C)


@dataclass(frozen=True, slots=True)
class Information:
    relevance: Reals  # I(f;C)
    relevant: Mask  # by more than chance would give
    entropy: Reals
    class_entropy: float
    pairs: Callable[[int], Pairs]  # asked only of features that are chosen or shortlisted
    arrival: Indices  # the features in column order

    def class_uncertainty(self) -> Reals:
        """Symmetrical uncertainty with the class: relevance on a scale from 0 to 1."""
        return 2 * self.relevance / np.maximum(self.entropy + self.class_entropy, 1e-12)

    def uncertainty(self, feature: int) -> Reals:
        total = self.entropy + self.entropy[feature]
        return np.asarray(2 * self.pairs(feature).shared / np.maximum(total, 1e-12))


def choose(criterion: Criterion, known: Information, favour: Reals, size: int) -> Iterator[int]:
    """Features until the criterion ends. `size` matters only to one that plans for it."""
    return iter(_CRITERIA[criterion](known, favour, size))


def exactly(size: int, chosen: Iterable[int], known: Information, favour: Reals) -> list[int]:
    """Cut short, or filled up with what is most effective beside those `chosen`."""
    first = list(islice(chosen, size))
    return list(islice(chain(first, _greedy(known, favour, _effective, first)), size))


def ranked(scores: Reals, favour: Reals) -> Iterator[int]:
    order = np.argsort(-_favoured(scores, favour), kind="stable")
    return (feature for feature in order.tolist() if favour[feature] > 0)


def _favoured(scores: Reals, favour: Reals) -> Reals:
    """Less favour lowers a negative score too. Two that no frame holds together score lowest."""
    scores = np.nan_to_num(scores, nan=-1e30, posinf=1e30, neginf=-1e30)
    return scores - (1 - favour) * np.abs(scores)


def _greedy(
    known: Information,
    favour: Reals,
    score: Callable[[Reals, list[Pairs]], Reals],
    start: Iterable[int] = (),
) -> Iterator[int]:
    chosen = list(start)
    while True:
        scores = score(known.relevance, [*map(known.pairs, chosen)]) if chosen else known.relevance
        scores = np.where(favour > 0, _favoured(scores, favour), -np.inf)
        scores[chosen] = -np.inf
        if scores.max(initial=-np.inf) == -np.inf:
            return
        chosen.append(int(scores.argmax()))
        yield chosen[-1]


def _effective(relevance: Reals, pairs: list[Pairs]) -> Reals:
    """This is JMI's criterion too: the sum of I(f,g;C) differs from it only by a constant."""
    return np.asarray(relevance - np.mean([own.redundancy for own in pairs], axis=0))


def _mrmr(relevance: Reals, pairs: list[Pairs]) -> Reals:
    return np.asarray(relevance - np.mean([own.shared for own in pairs], axis=0))


def _cmim(relevance: Reals, pairs: list[Pairs]) -> Reals:
    """The least I(f;C|g)."""
    return np.asarray(relevance - np.max([own.redundancy for own in pairs], axis=0))


def _osfsmi(known: Information, favour: Reals, _: int) -> Iterator[int]:
    """Each relevant feature is admitted as it arrives, and removes those less effective."""
    chosen, effects = np.empty(0, np.int64), np.empty(0)
    for feature in known.arrival[(known.relevant & (favour > 0))[known.arrival]].tolist():
        chosen = np.append(chosen, feature)
        redundancy = np.array([known.pairs(own).redundancy[chosen] for own in chosen.tolist()])
        np.fill_diagonal(redundancy, 0)
        effects = known.relevance[chosen] - redundancy.sum(axis=1) / max(len(chosen) - 1, 1)
        effects = _favoured(effects, favour[chosen])
        chosen, effects = chosen[effects >= effects[-1]], effects[effects >= effects[-1]]
    return (feature for feature in chosen[np.argsort(-effects)].tolist() if favour[feature] > 0)


def _osfsmi_k(known: Information, favour: Reals, size: int) -> Iterator[int]:
    listed = np.array([*islice(ranked(known.relevance, favour), max(SHORTLIST, size))], np.int64)
    redundancy = np.array([known.pairs(feature).redundancy[listed] for feature in listed])
    matrix, apart = redundancy.reshape(len(listed), len(listed)), np.arange(len(listed))
    chosen = choose_subset(known.relevance[listed], matrix, favour[listed], apart, size, size)
    yield from listed[chosen].tolist()


def _saola(known: Information, favour: Reals, _: int) -> Iterator[int]:
    """Of two features that share more than the weaker shares with the class, the weaker goes."""
    worth = known.class_uncertainty() * favour * known.relevant
    kept: dict[int, Reals] = {}  # what each shares with every feature
    for new in known.arrival[worth[known.arrival] > 0].tolist():
        if not any(worth[own] >= worth[new] <= kept[own][new] for own in kept):
            kept = {own: kept[own] for own in kept if not worth[new] > worth[own] <= kept[own][new]}
            kept[new] = known.uncertainty(new)
    return (feature for feature in sorted(kept, key=lambda own: -worth[own]) if favour[feature] > 0)


def _cfs(known: Information, favour: Reals, _: int) -> Iterator[int]:
    """Forward search on Hall's merit, for as long as that rises."""
    worth, chosen = known.class_uncertainty() * favour, list[int]()
    overlaps, within, best = np.zeros(len(worth)), 0.0, 0.0
    while len(worth):
        merits = (worth[chosen].sum() + worth) / np.sqrt(len(chosen) + 1 + 2 * (within + overlaps))
        merits[favour == 0] = merits[chosen] = 0
        if not merits[feature := int(merits.argmax())] > best:
            return
        best, within = merits[feature], within + overlaps[feature]
        chosen.append(feature)
        yield feature
        overlaps += known.uncertainty(feature).clip(0, 1)


def _inf_fs(known: Information, favour: Reals, size: int) -> Iterator[int]:
    """By the weight of all paths from a feature, along edges that join relevant, unlike ones."""
    listed = [*islice(ranked(known.relevance, favour), max(SHORTLIST, size))]
    scores = np.zeros(len(favour))
    if listed:
        worth = known.relevance[listed].clip(0) / max(known.relevance[listed].max(), 1e-12)
        unlike = 1 - np.array([known.uncertainty(own)[listed] for own in listed]).clip(0, 1)
        edges = GRAPH_RELEVANCE * np.maximum.outer(worth, worth) + (1 - GRAPH_RELEVANCE) * unlike
        step = GRAPH_DECAY * edges / max(np.abs(np.linalg.eigvalsh(edges)).max(), 1e-12)
        scores[listed] = np.linalg.solve(np.eye(len(listed)) - step, np.ones(len(listed)))
    return ranked(scores, favour)


_CRITERIA: dict[Criterion, Callable[[Information, Reals, int], Iterable[int]]] = {
    Criterion.OSFSMI_K: _osfsmi_k,
    Criterion.OSFSMI: _osfsmi,
    Criterion.SAOLA: _saola,
    Criterion.MIM: lambda known, favour, _: ranked(known.relevance, favour),
    Criterion.MRMR: lambda known, favour, _: _greedy(known, favour, _mrmr),
    Criterion.JMI: lambda known, favour, _: _greedy(known, favour, _effective),
    Criterion.CMIM: lambda known, favour, _: _greedy(known, favour, _cmim),
    Criterion.CFS: _cfs,
    Criterion.INF_FS: _inf_fs,
}
