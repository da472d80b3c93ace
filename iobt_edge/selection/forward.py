"""Forward selection of features for a linear model, validated on blocks of time."""

from functools import partial

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import standardised
from iobt_edge.selection.subsets import Pool
from iobt_edge.settings import TaskSettings

MAX_FRAMES, BLOCKS = 1024, 5
RIDGE = 0.01  # of each feature's variance
MIN_GAIN = 0.005  # of the held-out squared error, that a feature must take off


def forward_pool(
    memory: Memory, columns: Indices, sensors: Indices, weights: Reals, settings: TaskSettings
) -> Pool:
    """For classes, the targets are one-hot and each class gets the same number of frames.

    So a feature that shows only a rare class is worth as much as one that shows a common one.
    """
    slots = memory.slots()
    classes = memory.targets[slots] * memory.classification
    groups = [slots[classes == code] for code in np.unique(classes)]
    each = max(min(MAX_FRAMES // len(groups), max(map(len, groups))), 1)
    slots = np.concatenate([group[np.arange(each) * len(group) // each] for group in groups])
    blocks = np.tile(np.arange(each) * BLOCKS // each, len(groups))
    targets = memory.targets[slots, None]
    if memory.classification:
        targets = (targets == np.unique(classes)).astype(np.float32)
    selection = ForwardSelection(memory.values[slots[:, None], columns], targets, blocks)
    limits = {"size": settings.features_per_member, "max_sensors": settings.sensors_per_member}
    choose = partial(selection.choose, sensors=sensors, **limits)
    return Pool(columns, sensors, weights, weights > 0, choose)


class ForwardSelection:
    """It works on each block's sums of products, so a step costs little for any number of frames."""

    def __init__(self, values: Readings, targets: Readings, blocks: Indices) -> None:
        """`targets` is by frame and target. A missing value counts as its column's mean."""
        table = standardised(np.column_stack([values, targets]))
        table = np.column_stack([table, np.ones(len(table), np.float32)])
        self._blocks = [table[blocks == block] for block in range(BLOCKS)]
        self._features = values.shape[1]
        self._targets = np.arange(self._features, table.shape[1] - 1)
        self._trains = 1 - np.eye(BLOCKS)  # by held-out block, the blocks to learn from
        self._penalties = RIDGE * (self._trains @ [len(block) for block in self._blocks]) + 1
        self._squares = np.array([(block**2).sum(axis=0, dtype=float) for block in self._blocks])
        self._with_targets = np.array([b[:, self._targets].T @ b for b in self._blocks], float)
        self._cache: dict[int, Reals] = {}

    def choose(self, weights: Reals, sensors: Indices, size: int, max_sensors: int) -> Indices:
        """Each step adds the feature that lowers the held-out error most, times its weight."""
        weights, chosen = weights.copy(), list[int]()
        while len(chosen) < size and weights.any():
            error, gains = self._gains(chosen)
            best = int(np.where(weights > 0, gains * weights, -np.inf).argmax())
            if chosen and not gains[best] > MIN_GAIN * error:
                break
            chosen.append(best)
            weights[best] = 0
            if len(set(sensors[chosen])) == max_sensors:
                weights *= np.isin(sensors, sensors[chosen])
        return np.array(chosen, np.int64)

    def _gains(self, chosen: list[int]) -> tuple[float, Reals]:
        """The held-out squared error with these features, and what each other would take off it.

        Every column, the targets too, is regressed on the chosen ones. Adding a column then means
        regressing the targets' residuals on that column's. Arrays are by test block first.
        """
        inputs, targets = [-1, *chosen], self._targets
        test = np.stack([self._products(column) for column in inputs], axis=1)
        train = np.tensordot(self._trains, test, 1)
        ridge = self._penalties[:, None, None] * np.diag(np.arange(len(inputs)) > 0)
        slopes = np.linalg.inv(train[..., inputs] + ridge + 1e-9) @ train

        squares = self._trains @ self._squares - (slopes * train).sum(axis=1)
        products = np.tensordot(self._trains, self._with_targets, 1)
        products -= train[..., targets].swapaxes(1, 2) @ slopes
        added = products / (squares + self._penalties[:, None])[:, None]

        residuals = test - test[..., inputs] @ slopes  # their products with the inputs
        squares = self._squares - (slopes * (test + residuals)).sum(axis=1)
        products = self._with_targets - residuals[..., targets].swapaxes(1, 2) @ slopes
        products -= slopes[..., targets].swapaxes(1, 2) @ test
        gains = (added * (2 * products - added * squares[:, None])).sum(axis=(0, 1))
        return float(squares[:, targets].sum()), gains[: self._features]

    def _products(self, column: int) -> Reals:
        """By block, the sums of products of this column with each."""
        if column not in self._cache:
            self._cache[column] = np.array([b[:, column] @ b for b in self._blocks], float)
        return self._cache[column]
