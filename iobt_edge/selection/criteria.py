"""Published selection criteria that need only relevance and pairwise mutual information.

Each yields features, best first, and never one whose weight is 0. The caller stops when it has
enough, and may lower `weights` between two of them. Some stop by themselves, choosing a size too.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.osfsmi import choose_subset
from iobt_edge.protocol import Criterion

MAX_PAIRED = 256  # most features that a method which needs every pair looks at
GRAPH_RELEVANCE, GRAPH_DECAY = 0.8, 0.9  # Inf-FS: the weight of relevance in an edge, and of a step


class Pairs(NamedTuple):
    """What one feature g shares with each feature f."""

    shared: Reals  # I(f;g)
    redundancy: Reals  # I(f;g) - I(f;g|C)


GreedyScore = Callable[[Reals, list[Pairs]], Reals]


@dataclass(frozen=True, slots=True)
class Information:
    """What the criteria know about the features, in nats."""

    relevance: Reals  # I(f;C)
    relevant: Mask  # significantly more so than by chance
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


def choose(criterion: Criterion, known: Information, weights: Reals, size: int) -> Iterator[int]:
    """Features until the criterion stops. Only the fixed-size criteria use `size`."""
    return iter(_CRITERIA[criterion](known, weights, size))


def exactly(size: int, chosen: Iterable[int], known: Information, weights: Reals) -> list[int]:
    """`chosen`, cut to `size` or filled up to it by JMI."""
    first = list(islice(chosen, size))
    return list(islice(chain(first, _greedy(known, weights, _jmi, first)), size))


def ranked(scores: Reals, weights: Reals) -> Iterator[int]:
    order = np.argsort(-_weighted(scores, weights), kind="stable")
    return (feature for feature in order.tolist() if weights[feature] > 0)


def _weighted(scores: Reals, weights: Reals) -> Reals:
    """A low weight lowers a negative score too. Features never seen together score lowest."""
    scores = np.nan_to_num(scores, nan=-1e30, posinf=1e30, neginf=-1e30)
    return scores - (1 - weights) * np.abs(scores)


def _greedy(
    known: Information, weights: Reals, score: GreedyScore, start: Iterable[int] = ()
) -> Iterator[int]:
    chosen = list(start)
    while True:
        scores = score(known.relevance, [*map(known.pairs, chosen)]) if chosen else known.relevance
        scores = np.where(weights > 0, _weighted(scores, weights), -np.inf)
        scores[chosen] = -np.inf
        if scores.max(initial=-np.inf) == -np.inf:
            return
        chosen.append(int(scores.argmax()))
        yield chosen[-1]


def _jmi(relevance: Reals, pairs: list[Pairs]) -> Reals:
    """JMI (Yang and Moody, 1999), up to a constant. It is also OSFSMI's effectiveness here."""
    return np.asarray(relevance - np.mean([pair.redundancy for pair in pairs], axis=0))


def _mrmr(relevance: Reals, pairs: list[Pairs]) -> Reals:
    """mRMR (Peng et al., 2005)."""
    return np.asarray(relevance - np.mean([pair.shared for pair in pairs], axis=0))


def _cmim(relevance: Reals, pairs: list[Pairs]) -> Reals:
    """CMIM (Fleuret, 2004): the least I(f;C|g) over the chosen g."""
    return np.asarray(relevance - np.max([pair.redundancy for pair in pairs], axis=0))


def _osfsmi(known: Information, weights: Reals, _: int) -> Iterator[int]:
    """OSFSMI: each relevant feature is admitted on arrival, and removes those less effective."""
    chosen, effects = np.empty(0, np.int64), np.empty(0)
    for feature in known.arrival[(known.relevant & (weights > 0))[known.arrival]].tolist():
        chosen = np.append(chosen, feature)
        redundancy = np.array([known.pairs(g).redundancy[chosen] for g in chosen.tolist()])
        np.fill_diagonal(redundancy, 0)
        effects = known.relevance[chosen] - redundancy.sum(axis=1) / max(len(chosen) - 1, 1)
        effects = _weighted(effects, weights[chosen])
        chosen, effects = chosen[effects >= effects[-1]], effects[effects >= effects[-1]]
    return (feature for feature in chosen[np.argsort(-effects)].tolist() if weights[feature] > 0)


def _osfsmi_k(known: Information, weights: Reals, size: int) -> Iterator[int]:
    listed = np.array([*islice(ranked(known.relevance, weights), max(MAX_PAIRED, size))], np.int64)
    redundancy = np.array([known.pairs(feature).redundancy[listed] for feature in listed])
    matrix, apart = redundancy.reshape(len(listed), len(listed)), np.arange(len(listed))
    chosen = choose_subset(known.relevance[listed], matrix, weights[listed], apart, size, size)
    yield from listed[chosen].tolist()


def _saola(known: Information, weights: Reals, _: int) -> Iterator[int]:
    """SAOLA (Yu et al., 2014): drop a feature that is nearer to a better one than to the class."""
    worth = known.class_uncertainty() * weights * known.relevant
    kept: dict[int, Reals] = {}  # what each shares with every feature
    for new in known.arrival[worth[known.arrival] > 0].tolist():
        if not any(worth[g] >= worth[new] <= kept[g][new] for g in kept):
            kept = {g: kept[g] for g in kept if not worth[new] > worth[g] <= kept[g][new]}
            kept[new] = known.uncertainty(new)
    return (feature for feature in sorted(kept, key=lambda g: -worth[g]) if weights[feature] > 0)


def _cfs(known: Information, weights: Reals, _: int) -> Iterator[int]:
    """CFS (Hall, 1999): forward search for as long as the subset's score rises."""
    worth, chosen = known.class_uncertainty() * weights, list[int]()
    overlaps, within, best = np.zeros(len(worth)), 0.0, 0.0
    while len(worth):
        scores = (worth[chosen].sum() + worth) / np.sqrt(len(chosen) + 1 + 2 * (within + overlaps))
        scores[weights == 0] = scores[chosen] = 0
        if not scores[feature := int(scores.argmax())] > best:
            return
        best, within = scores[feature], within + overlaps[feature]
        chosen.append(feature)
        yield feature
        overlaps += known.uncertainty(feature).clip(0, 1)


def _inf_fs(known: Information, weights: Reals, size: int) -> Iterator[int]:
    """Inf-FS (Roffo et al., 2015): rank by all paths in a graph of relevant, unlike features."""
    listed = [*islice(ranked(known.relevance, weights), max(MAX_PAIRED, size))]
    scores = np.zeros(len(weights))
    if listed:
        worth = known.relevance[listed].clip(0) / max(known.relevance[listed].max(), 1e-12)
        unlike = 1 - np.array([known.uncertainty(g)[listed] for g in listed]).clip(0, 1)
        edges = GRAPH_RELEVANCE * np.maximum.outer(worth, worth) + (1 - GRAPH_RELEVANCE) * unlike
        step = GRAPH_DECAY * edges / max(np.abs(np.linalg.eigvalsh(edges)).max(), 1e-12)
        scores[listed] = np.linalg.solve(np.eye(len(listed)) - step, np.ones(len(listed)))
    return ranked(scores, weights)


_CRITERIA: dict[Criterion, Callable[[Information, Reals, int], Iterable[int]]] = {
    Criterion.OSFSMI_K: _osfsmi_k,
    Criterion.OSFSMI: _osfsmi,
    Criterion.SAOLA: _saola,
    Criterion.MIM: lambda known, weights, _: ranked(known.relevance, weights),
    Criterion.MRMR: lambda known, weights, _: _greedy(known, weights, _mrmr),
    Criterion.JMI: lambda known, weights, _: _greedy(known, weights, _jmi),
    Criterion.CMIM: lambda known, weights, _: _greedy(known, weights, _cmim),
    Criterion.CFS: _cfs,
    Criterion.INF_FS: _inf_fs,
}
