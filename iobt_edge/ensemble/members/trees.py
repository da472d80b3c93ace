"""A small model on a sparse subset of features."""

import numpy as np

from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.trees.fit import plant, predict_and_learn
from iobt_edge.kernels.trees.layout import SLANTED, new_forest
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.kernels.vote import balanced_skill
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.reservoir import Memory
from iobt_edge.selection.subsets import Subset

# The straight and slanted cuts that each tree tries at a split. Few cuts give smooth borders,
# many find sharp thresholds, and slanted ones find differences between correlated features.
STYLES = np.array([(3, 0), (16, 0), (16, 0), (3, 3), (8, 6)])
MAX_FEATURES = SLANTED
TREES = len(STYLES)
MIN_SKILL = 0.05  # to beat guessing, however many frames were held out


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
        self._forest = new_forest(memory.targets, len(subset), STYLES, rng)
        self.held_out = np.full_like(memory.targets, np.nan)  # by slot
        sizes, folds = np.zeros((4, MAX_CLASSES), np.int64), np.empty_like(slots)
        frames = memory.values, self.columns, slots, memory.classification
        plant(self._forest, *frames, sizes, folds, self.held_out)
        self.class_sizes, self.frames = sizes[0], int(sizes[0].sum())

        tests = self.held_out[: memory.extent], memory.targets[: memory.extent]
        self.skill, tested = (
            balanced_skill(*tests, sizes[2:]) if memory.classification else _number_skill(*tests)
        )
        self.beats_guessing = self.skill > max(MIN_SKILL, 2 / max(tested, 1) ** 0.5)

    @property
    def size(self) -> int:
        """The bytes of its trees' nodes and weights."""
        forest = self._forest
        return int(forest.used.sum(axis=0) @ (forest.nodes.itemsize, forest.slants[0, 0].nbytes))

    def predict_and_learn(
        self,
        values: Readings,
        examples: ExampleBatch,
        slots: Indices,
        after: Indices,
        classes: int,
        answers: Readings,
    ) -> None:
        taught = examples.frames.values, examples.targets, slots, after
        predict_and_learn(self._forest, self.columns, classes, values, *taught, answers)
        self.held_out[slots] = np.nan


def _number_skill(answers: Readings, targets: Readings) -> tuple[float, int]:
    """Correlation. Unlike R², it does not charge one tree for noise that the vote averages out."""
    answers, targets = answers[~np.isnan(answers)], targets[~np.isnan(answers)]
    if not len(answers) or answers.min() == answers.max() or targets.min() == targets.max():
        return 0.0, len(answers)
    return float(np.corrcoef(answers, targets)[0, 1]), len(answers)
