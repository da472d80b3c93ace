"""Which of the features in use account for an answer.

For a class, it is the weight of evidence: each feature's term in the log-likelihood ratio of a
Gaussian naive Bayes model of that class against a rival. That is a surrogate for the members. It
is used because it changes only at refits, whereas members learn within a block of frames, and
because it credits each of several redundant features.

For a number, it is occlusion: how far the members' vote moves when a feature is set to its mean.
"""

from collections.abc import Sequence

import numpy as np

from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.events import Factor
from iobt_edge.kernels import Mask, Readings, Reals
from iobt_edge.kernels.attribution import log_likelihood_ratios, weigh_by_vote
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import evenly, gathered, moments

MAX_FACTORS = 3
MAX_SAMPLE = 512  # frames of each class, which give a mean to a twentieth of a deviation


class Attribution:
    """Knows the mean and variance, by class, of each feature that an ensemble uses.

    It reads memory only when it is made, so it can be used while a refit is out. Its methods take
    that ensemble, or what is left of it; a frame's `values`; and the name of each column.
    """

    def __init__(self, memory: Memory, ensemble: Ensemble) -> None:
        self._columns = columns = ensemble.columns
        # The ensemble that was last asked about, and by member and feature whether it is used.
        self._uses: tuple[Ensemble | None, Mask] = None, np.empty((0, 0), np.bool_)
        groups = memory.targets[: memory.extent] * memory.classification  # numbers are one class
        self._means, self._variances = np.full((2, ensemble.classes, len(columns)), np.nan)
        for code in range(ensemble.classes):
            slots = evenly((groups == code).nonzero()[0], MAX_SAMPLE)
            sample = gathered(memory.values, slots, columns)
            _, self._means[code], self._variances[code] = moments(sample, np.arange(len(slots)))

    def for_class(
        self, ensemble: Ensemble, values: Readings, features: Sequence[str], code: int, rival: int
    ) -> tuple[Factor, ...]:
        """The features that speak most for a class over its rival."""
        if max(code, rival) >= len(self._means):  # first taught since the refit
            return ()
        columns, ratios = self._columns, self._ratios(values, code, rival)
        members, evidence = (self._uses_of(ensemble), ensemble.weights), np.zeros(len(columns))
        total = weigh_by_vote(values, columns, *members, ratios, evidence)
        return tuple(
            Factor(
                features[column := columns.item(place)],
                values.item(column),
                self._means.item(code, place),
                self._means.item(rival, place),
                evidence.item(place) / total,
            )
            for place in _largest(evidence)
        )

    def rival_of(self, code: int, values: Readings, votes: Reals) -> int | None:
        """The other class with most of the `votes` or, of equals, the least evidence against it."""
        taught = np.flatnonzero(~np.isnan(self._means).all(axis=1)).tolist()
        if code not in taught:
            return None
        return min(
            (rival for rival in taught if rival != code),
            key=lambda rival: (-votes[rival], self._ratios(values, code, rival).sum()),
            default=None,
        )

    def for_number(
        self, ensemble: Ensemble, values: Readings, features: Sequence[str]
    ) -> tuple[Factor, ...]:
        """The features that move the vote furthest, in either direction."""
        columns, means = self._columns, self._means[0]
        frames = np.tile(values, (len(columns) + 1, 1))  # the last stays as it was
        frames[np.arange(len(columns)), columns] = means + 0 * values[columns]  # missing stays so
        numbers = ensemble.predict(frames)
        effects = np.nan_to_num(numbers[-1] - numbers[:-1])
        return tuple(
            Factor(
                features[columns[place]],
                float(values[columns[place]]),
                float(means[place]),
                None,
                float(effects[place]),
            )
            for place in _largest(np.abs(effects))
        )

    def _ratios(self, values: Readings, code: int, rival: int) -> Reals:
        """By feature, the log-likelihood ratio of a class against its rival."""
        classes, ratios = (self._means, self._variances, code, rival), np.empty(len(self._columns))
        log_likelihood_ratios(values, self._columns, *classes, ratios)
        return ratios

    def _uses_of(self, ensemble: Ensemble) -> Mask:
        if (uses := self._uses)[0] is not ensemble:
            matrix = np.zeros((len(ensemble.members), len(self._columns)), np.bool_)
            for row, member in zip(matrix, ensemble.members, strict=True):
                row[self._columns.searchsorted(member.columns)] = True
            uses = self._uses = ensemble, matrix
        return uses[1]


def _largest(sizes: Reals) -> list[int]:
    """The places of the few largest that are above zero."""
    places = (-sizes).argsort(kind="stable")[:MAX_FACTORS].tolist()
    return [place for place in places if sizes.item(place) > 0]
