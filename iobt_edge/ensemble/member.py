"""A small model on a sparse subset of features."""

import numpy as np

from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.splits import MAX_CLASSES, new_bench
from iobt_edge.kernels.trees import (
    answer_held_out,
    copy_in,
    deal_folds,
    grow,
    new_forest,
    predict_and_learn,
)
from iobt_edge.memory.lessons import Lessons
from iobt_edge.memory.memory import Memory
from iobt_edge.selection.subsets import Subset

# The straight and slanted cuts that each tree tries at a split. Few cuts give smooth borders,
# many find sharp thresholds, and slanted ones find differences between correlated features.
STYLES = np.array([(3, 0), (16, 0), (16, 0), (3, 3), (8, 6)])
TREES = len(STYLES)
LEAST_SKILL = 0.05  # to beat guessing, however many frames were held out


class Member:
    """A few trees, grown from memory, that go on learning frame by frame.

    Each tree is first grown without some blocks of time, and answering those tells the member's
    `skill`, from 0 for guessing to 1, at no cost in further trees.
    """

    def __init__(
        self, subset: Subset, memory: Memory, slots: Indices, rng: np.random.Generator
    ) -> None:
        """`slots` are those in use, in time order."""
        self.subset, self.revision = subset, memory.revision
        self.columns = np.array(subset, np.int64)
        self._forest = forest = new_forest(memory.targets, len(subset), STYLES, rng)
        slots = forest.slots[: copy_in(forest, memory.values, self.columns, slots)].copy()
        targets = forest.targets
        groups = targets[slots].astype(np.int64) if memory.classification else 0 * slots
        self.frames = len(slots)
        self.class_sizes = np.bincount(groups, minlength=MAX_CLASSES)
        self._bench = new_bench(len(subset))

        folds = np.full(len(targets), -1)
        deal_folds(slots, groups, self.class_sizes, TREES, int(rng.integers(TREES)), folds)
        classes = int(groups.max(initial=0)) + 1 if memory.classification else 0
        for tree in range(TREES if len(slots) else 0):
            taught = slots[folds[slots] != tree]
            forest.slots[: len(taught)] = taught
            grow(forest, tree, 0, len(taught), classes, self._bench)

        self.held_out = np.full_like(targets, np.nan)  # by slot
        answer_held_out(forest, folds, self.held_out)
        tested = folds >= 0
        skill = _class_skill if memory.classification else _number_skill
        self.skill = skill(self.held_out[tested], targets[tested]) if tested.any() else 0.0
        self.beats_guessing = self.skill > max(LEAST_SKILL, 2 / np.sqrt(max(tested.sum(), 1)))

    def predict_and_learn(
        self,
        values: Readings,
        lessons: Lessons,
        slots: Indices,
        after: Indices,
        classes: int,
        answers: Readings,
        guesses: Readings,
    ) -> None:
        predict_and_learn(
            self._forest,
            self._bench,
            self.columns,
            classes,
            values,
            lessons.frames.values,
            lessons.targets,
            slots,
            after,
            answers,
            guesses,
        )
        self.held_out[slots] = np.nan


def _class_skill(answers: Readings, targets: Readings) -> float:
    """Balanced accuracy, rescaled so that guessing gives 0."""
    classes = targets.astype(np.int64)
    sizes, right = np.bincount(classes), np.bincount(classes, answers == targets)
    recall = right[sizes > 0] / sizes[sizes > 0]
    return float((recall.sum() - 1) / max(len(recall) - 1, 1))


def _number_skill(answers: Readings, targets: Readings) -> float:
    """Correlation. Unlike R², it does not charge one tree for noise that the vote averages out."""
    if answers.min() == answers.max() or targets.min() == targets.max():
        return 0.0
    return float(np.corrcoef(answers, targets)[0, 1])
