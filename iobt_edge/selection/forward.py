"""Forward selection of features for a linear model, validated on blocks of time."""

from functools import partial
from itertools import pairwise

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.forward import TEST, TRAIN, Residuals, regress_out
from iobt_edge.kernels.standardise import gather
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import standardise_in_place
from iobt_edge.selection.subsets import Pool
from iobt_edge.settings import TaskSettings

MAX_FRAMES, MAX_COLUMNS = 1024, 384  # so that the table stays in the CPU cache
BLOCKS = 5
RIDGE = 0.01  # of each feature's variance
MIN_GAIN = 0.005  # of the held-out squared error, that a feature must take off


def forward_pool(
    memory: Memory,
    slots: Indices,
    columns: Indices,
    sensors: Indices,
    weights: Reals,
    settings: TaskSettings,
) -> Pool:
    """For classes, the targets are one-hot and each class gets the same number of frames.

    So a feature that shows only a rare class is worth as much as one that shows a common one.
    `slots` are in time order.
    """
    classes = (memory.targets[slots] * memory.classification).astype(np.uint8)
    sizes = np.bincount(classes)
    codes = np.flatnonzero(sizes)
    sizes = sizes[codes]
    each = max(min(MAX_FRAMES // len(codes), sizes.max()), 1)
    places = np.arange(each)[:, None] * sizes // each + (sizes.cumsum() - sizes)
    slots = slots[classes.argsort(kind="stable")[places.ravel()]]  # a frame of each class in turn
    bounds = -(-np.arange(BLOCKS + 1) * each // BLOCKS) * len(codes)
    targets = memory.targets[slots, None]
    if memory.classification:
        targets = (targets == codes).astype(np.float32)
    selection = ForwardSelection(memory.values, slots, columns, targets, bounds)
    choose = partial(selection.choose, sensors=sensors, settings=settings)
    return Pool(columns, sensors, weights, weights > 0, choose)


class ForwardSelection:
    """It reads the frames once for each column that is ever chosen, not for each that is tried."""

    def __init__(
        self, values: Readings, rows: Indices, columns: Indices, targets: Readings, bounds: Indices
    ) -> None:
        """`targets` is by place in `rows` and target, and `bounds` cut the rows into blocks.

        A missing value counts as its column's mean.
        """
        self._intercept = len(columns)  # its column lies between the features and the targets
        table = np.empty((len(rows), len(columns) + 1 + targets.shape[1]), np.float32)
        gather(values, rows, columns, table)
        table[:, self._intercept], table[:, self._intercept + 1 :] = 0, targets
        standardise_in_place(table)
        table[:, self._intercept] = 1
        self._blocks = [table[start:end] for start, end in pairwise(bounds.tolist())]
        self._penalties = (RIDGE * (len(rows) - np.diff(bounds)) + 1).astype(np.float32)
        self._squares = _train_and_test([np.einsum("ij,ij->j", b, b) for b in self._blocks])
        self._with_targets = _train_and_test(
            [block[:, self._intercept + 1 :].T @ block for block in self._blocks]
        )
        self._cache: dict[int, Readings] = {}

    def choose(self, weights: Reals, sensors: Indices, settings: TaskSettings) -> Indices:
        """Each step adds the feature that lowers the held-out error most, times its weight."""
        most, width = settings.features_per_member, self._squares.shape[-1]
        residuals = Residuals(
            self._squares.copy(),
            self._with_targets.copy(),
            np.empty((len(self._blocks), most, 2, width), np.float32),
            np.empty((len(self._blocks), most, width), np.float32),
        )
        chosen, gains = np.full(1 + most, self._intercept), np.empty(width, np.float32)
        barred, used = np.where(weights > 0, 0, -np.inf), set[int]()
        for step in range(most):
            products = self._products(int(chosen[step]))
            error = regress_out(residuals, chosen, step, products, self._penalties, gains)
            best = (gains[: self._intercept] * weights + barred).argmax()
            if barred[best] or (step and not gains[best] > MIN_GAIN * error):
                return chosen[1 : 1 + step]
            chosen[1 + step], barred[best] = best, -np.inf
            if sensors[best] not in used:
                used.add(sensors[best])
                if len(used) == settings.sensors_per_member:
                    barred[(sensors != sensors[chosen[1 : 2 + step], None]).all(axis=0)] = -np.inf
        return chosen[1:]

    def _products(self, column: int) -> Readings:
        """The sums of products of this column with each, by block and then in all."""
        if column not in self._cache:
            sums = np.empty((len(self._blocks) + 1, self._squares.shape[-1]), np.float32)
            for place, block in enumerate(self._blocks):
                np.dot(block[:, column], block, out=sums[place])
            np.add.reduce(sums[:-1], out=sums[-1])
            self._cache[column] = sums
        return self._cache[column]


def _train_and_test(by_block: list[Readings]) -> Readings:
    """Sums over all other blocks and over each block itself, on a new last axis but one."""
    test = np.array(by_block)
    both = np.empty((*test.shape[:-1], 2, test.shape[-1]), np.float32)
    both[..., TRAIN, :], both[..., TEST, :] = test.sum(axis=0) - test, test
    return both
