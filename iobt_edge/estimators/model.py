"""A memory and its members, without the site: no clock, no held readings and no trust."""

import copy
import threading
from typing import Any

import numpy as np

from iobt_edge.ensemble.refit import RefitResult, Refitter
from iobt_edge.ensemble.schedule import RefitSchedule
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.features.availability import Availability
from iobt_edge.features.frames import Frames
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.drift import find_drift
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns
from iobt_edge.selection.tolerance import tolerates
from iobt_edge.settings import TaskSettings

PATIENCE = 32  # examples that may lack a feature before members are grown without it
NEIGHBOURS = 5  # remembered frames that answer when no member can
STRIDE = 4096  # frames voted on at once, which bounds the room that their answers take

_VOTING = threading.Lock()  # members vote in scratch arrays of their own, and release the GIL


class Model:
    """Taught all at once by `fit`, or frame by frame by `learn`.

    `owners` is each column's sensor. `classes` is how many there are so far, or 0 for numbers.
    """

    def __init__(self, limits: TaskSettings, classification: bool, seed: int | None) -> None:
        self._rng = np.random.default_rng(seed)
        self._memory = Memory(limits.memory, classification, self._rng)
        self._reviewer = Refitter(self._memory, limits, self._rng)
        self._schedule = RefitSchedule(classification)
        self._plan = RefitResult(Ensemble([], self._memory))
        self._availability = Availability.empty()
        self._examples = 0
        self._last_seen: Indices = np.empty(0, np.int64)  # by column, in examples

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(copy.deepcopy(state))  # joblib may load arrays as read-only maps

    @property
    def subsets(self) -> list[list[int]]:
        return [list(member.subset) for member in self._plan.ensemble.members]

    @property
    def tolerates(self) -> int:
        members, owners = self._plan.ensemble.members, self._availability.owners
        return tolerates([{*owners[own.columns].tolist()} for own in members if own.beats_guessing])

    def fit(self, values: Readings, targets: Readings, owners: Indices) -> None:
        # Memory favours what came last, so rows come shuffled. Their seqs keep the order of time.
        seqs, arrivals = self._rng.permutation(len(values)), np.arange(len(values))
        frames = Frames(seqs, arrivals, seqs.astype(float), values[seqs])
        self._memory.admit(ExampleBatch(frames, targets[seqs], arrivals))
        self._offer(np.ones(len(owners), np.bool_), owners)
        self._review()

    def learn(self, frame: Readings, target: float, owners: Indices, classes: int) -> None:
        """`frame` is one row, with at least one reading."""
        memory, ensemble, schedule = self._memory, self._plan.ensemble, self._schedule
        seqs = np.array([self._examples])
        frames = Frames(seqs, seqs, seqs.astype(float), frame)
        examples, slots = memory.admit(ExampleBatch.of(frames, target, -1))
        _, memory.guesses[slots] = ensemble.predict_and_learn(
            frame[:0], examples, slots, examples.after, classes, doubted=False
        )

        self._examples += 1
        self._last_seen = pad_columns(self._last_seen, len(owners), -PATIENCE)
        self._last_seen[~np.isnan(frame[0])] = self._examples
        usable = self._examples - self._last_seen < PATIENCE
        if not np.array_equal(usable, self._availability.usable):
            self._offer(usable, owners)
            schedule.availability_changed()
        schedule.advance(1, np.zeros(1, np.int64), examples.targets)
        disputed = schedule.take_look() and find_drift(
            memory, ensemble.held_out, ensemble.tolerance
        )
        if disputed or schedule.due:
            self._review()

    def predict(self, values: Readings, classes: int) -> Reals:
        """By frame, each class's share or the one number. No frame affects another."""
        ensemble, found = self._plan.ensemble, np.empty((len(values), classes or 1))
        for start in range(0, len(values), STRIDE):
            own = values[rows := slice(start, start + STRIDE)]
            with _VOTING:
                found[rows] = (
                    ensemble.shares(own, classes) if classes else ensemble.predict(own, 0)[:, None]
                )
        for row in np.flatnonzero(np.isnan(found[:, 0])):
            targets = self._memory.targets[self._nearest(values[row])]
            found[row] = np.mean(
                targets[:, None] == np.arange(classes) if classes else targets, 0, np.float64
            )
        return found

    def _nearest(self, frame: Readings) -> Indices:
        """The slots most like a frame in its most relevant readings: all, if it has none."""
        relevance = pad_columns(self._plan.relevance, len(frame), 0)[: len(frame)] * ~np.isnan(
            frame
        )
        columns = np.argsort(-relevance, kind="stable")[: self._reviewer.limits.features_per_member]
        slots = np.flatnonzero(~np.isnan(self._memory.targets))
        distances = np.zeros(len(slots))
        for column in columns[relevance[columns] > 0]:
            gaps = abs(self._memory.values[slots, column] - np.float64(frame[column]))
            known = ~np.isnan(gaps)
            # Gaps are in units of the usual one, and a reading that memory lacks is that far off.
            usual = gaps[known].sum() / max(known.sum(), 1) or 1
            distances += relevance[column] * np.where(known, gaps / usual, 1)
        last = min(NEIGHBOURS, len(slots)) - 1
        return np.asarray(slots[distances <= np.partition(distances, last)[last]])

    def _offer(self, usable: Mask, owners: Indices) -> None:
        self._availability = Availability(usable, usable, owners, ())

    def _review(self) -> None:
        self._schedule.restart(self._memory.class_sizes())
        self._plan = self._reviewer.review(self._plan.ensemble, self._availability)
        self._memory.forgotten.clear()  # they are for a journal, and there is none
