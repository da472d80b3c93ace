"""Fitting a member of any kind, and scoring it by cross-validation on runs of labels."""

import numpy as np
from numpy.random import Generator

from iobt_edge.ensemble.members.base import FOLDS, NO_FOLD, Member
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.folds import complete_slots, count_hits, hold_out_runs, time_folds
from iobt_edge.memory.reservoir import Memory
from iobt_edge.selection.subsets import Subset

BLOCKS = 2  # of time, from each class, in each fold
MIN_RUNS = 3  # of a class, for whole ones to be held out
MIN_SKILL = 0.05  # to count as better than guessing, however many frames were held out


class ScoredMember:
    """A member fitted to `slots` of memory, which are in time order, and its held-out skill.

    Skill is 0 for guessing and 1 for no errors. If no slot holds all of the subset's features,
    then `frames` is 0 and the model is not fitted, so it cannot be used.
    """

    def __init__(
        self, kind: type[Member], subset: Subset, memory: Memory, slots: Indices, rng: Generator
    ) -> None:
        self.subset, self.columns = subset, np.array(subset, np.int64)
        self.model = kind(self.columns, memory.classification, rng.bit_generator.random_raw())
        slots = complete_slots(memory.values, self.columns, slots)
        classes = (memory.targets[slots] * memory.classification).astype(np.int64)
        self.class_sizes = np.bincount(classes)
        self.frames, self.revision = len(slots), memory.revision
        self.skill, self.beats_guessing = 0.0, False
        if not self.frames:
            return
        folds = _folds(classes, self.class_sizes, memory.runs()[slots], memory.classification)
        if 1 in self.class_sizes.tolist():
            folds[self.class_sizes[classes] == 1] = NO_FOLD
        self.held_out = self.model.fit(memory.values, memory.targets, slots, folds)  # by slot
        skill = _class_skill if memory.classification else _number_skill
        self.skill, tested = skill(self.held_out, memory)
        self.beats_guessing = tested > 0 and self.skill > max(MIN_SKILL, 2 / tested**0.5)


def _folds(classes: Indices, sizes: Indices, runs: Indices, classification: bool) -> Indices:
    """Each frame's fold. Neighbouring frames are alike, so whole runs of labels are held out.

    A class's runs go to the folds in turn; one that has too few is cut into blocks of time. A
    number's folds are contiguous, so that each tests a time that the member has not seen.
    """
    folds = time_folds(classes, sizes, FOLDS, BLOCKS if classification else 1)
    if classification:
        hold_out_runs(classes, runs, FOLDS, MIN_RUNS, folds)
    elif runs[0] != runs[-1]:
        places = np.cumsum(np.diff(runs, prepend=runs[0]) != 0)
        folds = places * FOLDS // (places[-1] + 1)
    return folds


def hits_of(held_out: Readings, memory: Memory) -> Indices:
    """By class, the frames that `held_out` gets right; and those for which it has an answer."""
    hits = np.zeros((2, len(memory.class_sizes())), np.int64)
    count_hits(held_out, memory.targets[: memory.extent], hits[0], hits[1])
    return hits


def recalls(predictions: Readings | Reals, targets: Readings) -> Reals:
    """The recall of each class that occurs in `targets`. Their mean is balanced accuracy."""
    codes = targets.astype(np.int64)
    right, frames = np.bincount(codes, predictions == targets), np.bincount(codes)
    return np.asarray(right[frames > 0] / frames[frames > 0])


def _class_skill(held_out: Readings, memory: Memory) -> tuple[float, int]:
    """Balanced accuracy, adjusted for chance; and the number of frames tested."""
    right, tested = hits_of(held_out, memory).tolist()
    by_class = [hits / frames for hits, frames in zip(right, tested, strict=True) if frames]
    skill = (sum(by_class) - 1) / max(len(by_class) - 1, 1) if by_class else 0.0
    return skill, sum(tested)


def _number_skill(held_out: Readings, memory: Memory) -> tuple[float, int]:
    """Correlation, and the number of frames tested.

    Unlike R², correlation does not penalise noise that the vote will average out.
    """
    tested = np.flatnonzero(~np.isnan(held_out))
    predictions, targets = held_out[tested], memory.targets[tested]
    if not len(tested) or np.ptp(predictions) == 0 or np.ptp(targets) == 0:
        return 0.0, len(tested)
    return float(np.corrcoef(predictions, targets)[0, 1]), len(tested)
