"""The online ensemble for tables of examples, which have no clock, held readings or trust."""

import copy
import threading
from typing import Any

import numpy as np

from iobt_edge.ensemble.online import OnlineEnsemble
from iobt_edge.ensemble.voting import MAX_ROWS
from iobt_edge.features.availability import Availability, Stretch
from iobt_edge.features.frames import Frames
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.numeric import pad_columns
from iobt_edge.settings import TaskSettings

MAX_ABSENCE = 32  # consecutive examples that lack a feature, at which members do without it
NEIGHBOURS = 5  # remembered frames that answer when no member can

_VOTING = threading.Lock()  # a member predicts in its scratch arrays, with the GIL released


class Model:
    """Trained at once by `fit`, or row by row by `learn`. `owners` is each column's sensor."""

    def __init__(self, settings: TaskSettings, classification: bool, seed: int | None) -> None:
        self._rng = np.random.default_rng(seed)
        self._online = OnlineEnsemble(settings, classification, self._rng)
        self._examples = 0
        self._last_seen: Indices = np.empty(0, np.int64)  # by column, in examples

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(copy.deepcopy(state))  # joblib may load arrays as read-only maps

    @property
    def subsets(self) -> list[list[int]]:
        return [list(member.subset) for member in self._online.ensemble.members]

    @property
    def tolerates(self) -> int:
        return self._online.ensemble.tolerates(self._online.availability.owners)

    def fit(self, values: Readings, targets: Readings, owners: Indices) -> None:
        # Memory prefers recent arrivals, so rows arrive shuffled. Their seqs keep the time order.
        seqs, arrivals = self._rng.permutation(len(values)), np.arange(len(values))
        frames, usable = Frames(seqs, arrivals, seqs.astype(float), values[seqs]), owners >= 0
        self._online.recall(ExampleBatch(frames, targets[seqs], arrivals))
        self._online.finish_recall()
        self._online.set_availability(Availability(usable, usable, owners, ()))
        self._online.refit_if_due()

    def learn(self, frame: Readings, target: float, owners: Indices) -> None:
        """`frame` is one row, with at least one reading."""
        self._examples += 1
        self._last_seen = pad_columns(self._last_seen, len(owners), -MAX_ABSENCE)
        self._last_seen[~np.isnan(frame[0])] = self._examples
        usable = self._examples - self._last_seen < MAX_ABSENCE
        availability, seqs = self._online.availability, np.array([self._examples])
        if not np.array_equal(usable, availability.usable):
            availability = Availability(usable, usable, owners, ())
        frames = Frames(seqs, seqs, seqs.astype(float), frame)
        example = ExampleBatch.of(frames, target, self._examples)
        self._online.run(frames, [Stretch(1, availability)], example)
        self._online.take_forgotten()  # they are for a journal, and there is none

    def predict(self, values: Readings, classes: int) -> Reals:
        """By frame, each class's probability or, if `classes` is 0, the one number."""
        ensemble, found = self._online.ensemble, np.zeros((len(values), classes or 1))
        for start in range(0, len(values), MAX_ROWS):
            part = values[rows := slice(start, start + MAX_ROWS)]
            with _VOTING:
                vote = (
                    ensemble.tally(part).probabilities
                    if classes
                    else ensemble.predict(part)[:, None]
                )
            found[rows, : ensemble.classes] = vote
        for row in np.flatnonzero(np.isnan(found[:, 0])):
            targets = self._online.memory.targets[self._nearest(values[row]), None]
            found[row] = np.mean(targets == np.arange(classes) if classes else targets, 0, float)
        return found

    def _nearest(self, frame: Readings) -> Indices:
        """The slots nearest to a frame in its most relevant readings; all, if it has none."""
        online, memory, width = self._online, self._online.memory, len(frame)
        relevance = pad_columns(online.fitted.relevance, width, 0)[:width] * ~np.isnan(frame)
        columns = np.argsort(-relevance, kind="stable")[: online.settings.features_per_member]
        slots = np.flatnonzero(~np.isnan(memory.targets))
        distances = np.zeros(len(slots))
        for column in columns[relevance[columns] > 0]:
            gaps = abs(memory.values[slots, column] - np.float64(frame[column]))
            known = ~np.isnan(gaps)
            # Gaps are in units of their mean, and a reading that memory lacks counts as one unit.
            mean = gaps[known].sum() / max(known.sum(), 1) or 1
            distances += relevance[column] * np.where(known, gaps / mean, 1)
        last = min(NEIGHBOURS, len(slots)) - 1
        return np.asarray(slots[distances <= np.partition(distances, last)[last]])
