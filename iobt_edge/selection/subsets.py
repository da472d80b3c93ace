"""Several different subsets, with no sensor in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.osfsmi import choose_subset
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

    def choose(self, favour: Reals, limits: TaskSettings) -> Indices:
        """The places, among the candidates, of one subset."""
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
        )

    def ranked_sensors(self) -> list[int]:
        order = np.lexsort((-self.relevance * self.favour, ~self.useful))
        return list(dict.fromkeys(self.sensors[order].tolist()))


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
