"""Fitting a member of any kind, and scoring it by cross-validation on runs of labels."""

import numpy as np
from numpy.random import Generator

from iobt_edge.ensemble.members.base import FOLDS, NO_FOLD, Member
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.folds import complete_slots, time_folds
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
        folds = _folds(classes, memory.runs()[slots], memory.classification)
        folds[self.class_sizes[classes] == 1] = NO_FOLD
        self.held_out = self.model.fit(memory.values, memory.targets, slots, folds)  # by slot
        if len(tested := np.flatnonzero(~np.isnan(self.held_out))):
            skill = _class_skill if memory.classification else _number_skill
            self.skill = skill(self.held_out[tested], memory.targets[tested])
            self.beats_guessing = self.skill > max(MIN_SKILL, 2 / len(tested) ** 0.5)


def _folds(classes: Indices, runs: Indices, classification: bool) -> Indices:
    """Each frame's fold. Neighbouring frames are alike, so whole runs of labels are held out.

    A class's runs go to the folds in turn; one that has too few is cut into blocks of time. A
    number's folds are contiguous, so that each tests a time that the member has not seen.
    """
    _, firsts, places = np.unique(runs, return_index=True, return_inverse=True)
    blocks = time_folds(classes, np.bincount(classes), FOLDS, BLOCKS if classification else 1)
    if not classification:
        return blocks if len(firsts) == 1 else places * FOLDS // len(firsts)
    in_turn = np.empty(len(firsts), np.int64)
    in_turn[np.argsort(classes[firsts], kind="stable")] = np.arange(len(firsts)) % FOLDS
    return np.where(np.bincount(classes[firsts])[classes] >= MIN_RUNS, in_turn[places], blocks)


def recalls(predictions: Readings | Reals, targets: Readings) -> Reals:
    """The recall of each class that occurs in `targets`. Their mean is balanced accuracy."""
    codes = targets.astype(np.int64)
    right, frames = np.bincount(codes, predictions == targets), np.bincount(codes)
    return np.asarray(right[frames > 0] / frames[frames > 0])


def _class_skill(predictions: Readings, targets: Readings) -> float:
    """Balanced accuracy, adjusted for chance."""
    by_class = recalls(predictions, targets)
    return float(by_class.sum() - 1) / max(len(by_class) - 1, 1)


def _number_skill(predictions: Readings, targets: Readings) -> float:
    """Correlation. Unlike R², it does not penalise noise that the vote will average out."""
    if np.ptp(predictions) == 0 or np.ptp(targets) == 0:
        return 0.0
    return float(np.corrcoef(predictions, targets)[0, 1])
