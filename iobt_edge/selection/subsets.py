"""Several different subsets, with no sensor in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.osfsmi import choose_subset
from iobt_edge.protocol import Criterion
from iobt_edge.selection.criteria import Information, Pairs, choose
from iobt_edge.settings import TaskSettings

REUSE = 0.95  # a feature's favour, for each member that already uses it
LOYALTY = 1.15  # a member's favour for its present features: a near tie is no reason to regrow

Subset = tuple[int, ...]  # columns, in order


@dataclass(frozen=True, slots=True)
class Candidates:
    columns: Indices
    sensors: Indices
    relevance: Reals
    redundancy: Reals
    favour: Reals  # above 0 and up to 1: how well it has been seen
    useful: Mask  # tells more than chance would
    shared: Reals  # I(f;g)
    entropy: Reals
    class_entropy: float

    def choose(self, favour: Reals, limits: TaskSettings) -> Indices:
        """The places, among the candidates, of one subset."""
        if limits.method is not Criterion.OSFSMI_K:
            return self._choose_by(limits, self.favour * favour)
        return choose_subset(
            self.relevance,
            self.redundancy,
            self.favour * favour,
            self.sensors,
            limits.features_per_member,
            limits.sensors_per_member,
        )

    def only(self, kept: Mask) -> "Candidates":
        if kept.all():
            return self
        return Candidates(
            self.columns[kept],
            self.sensors[kept],
            self.relevance[kept],
            self.redundancy[np.ix_(kept, kept)],
            self.favour[kept],
            self.useful[kept],
            self.shared[np.ix_(kept, kept)],
            self.entropy[kept],
            self.class_entropy,
        )

    def ranked_sensors(self) -> list[int]:
        order = np.lexsort((-self.relevance * self.favour, ~self.useful))
        return list(dict.fromkeys(self.sensors[order].tolist()))

    def _choose_by(self, limits: TaskSettings, favour: Reals) -> Indices:
        known = Information(
            self.relevance,
            favour > 0,  # the doubtful have already been ruled out
            self.entropy,
            self.class_entropy,
            lambda place: Pairs(self.shared[place], self.redundancy[place]),
            np.argsort(self.columns),
        )
        chosen, size = list[int](), limits.features_per_member
        for place in islice(choose(limits.method, known, favour, size), size):
            chosen.append(place)
            if len(set(self.sensors[chosen])) == limits.sensors_per_member:
                favour *= np.isin(self.sensors, self.sensors[chosen])
        return np.array(chosen, np.int64)


def diverse_subsets(
    candidates: Candidates, limits: TaskSettings, present: Sequence[Subset] = ()
) -> list[Subset]:
    """A subset for each member, like the `present` one unless another is clearly better.

    The last `tolerates + 1` members, or two, are dealt the sensors like cards, best first. They
    share none, so any `tolerates` losses leave one whole. The others choose freely.
    """
    ranked = candidates.ranked_sensors()
    if not ranked:
        return []
    hands = min(max(limits.tolerates + 1, 2), len(ranked), limits.members)
    allowed = np.ones((limits.members, len(candidates.columns)), np.bool_)
    ranks = (candidates.sensors[:, None] == ranked).argmax(axis=1)
    allowed[-hands:] = ranks % hands == np.arange(hands)[:, None]
    # The doubtful are a last resort: no test may leave the ensemble empty.
    useful = allowed & candidates.useful
    wishes = 1.0 * np.where(useful.any(axis=1, keepdims=True), useful, allowed)
    places = {column: place for place, column in enumerate(candidates.columns.tolist())}
    for own, subset in zip(wishes, present, strict=False):
        own[[places[column] for column in subset if column in places]] *= LOYALTY

    subsets, favour = [], np.ones(len(candidates.columns))
    for own in wishes:
        chosen = candidates.choose(favour * own, limits)
        favour[chosen] *= REUSE
        if len(chosen):
            subsets.append(tuple(sorted(candidates.columns[chosen].tolist())))
    return subsets
