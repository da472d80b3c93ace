"""Forward selection of features for a linear model, validated on blocks of time."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.numeric import standardised

MAX_FRAMES = 2048
BLOCKS = 5
RIDGE = 0.01
MIN_GAIN = 0.005  # of the held-out squared error, that a feature must take off
FORWARD = 0


class ForwardSelection:
    """It works on each block's sums of products, so a step costs little for any number of frames."""

    def __init__(self, values: Readings, targets: Readings) -> None:
        """The frames are in time order. A missing value counts as its column's mean."""
        table = standardised(np.column_stack([values, targets]))
        table = np.column_stack([table, np.ones(len(table), np.float32)])
        self._blocks = np.array_split(table, BLOCKS)
        self._trains = np.tri(BLOCKS, k=-1) if FORWARD else 1 - np.eye(BLOCKS)  # by test, and block
        self._trains[0] = 1 - np.eye(BLOCKS)[0]
        self._penalties = RIDGE * (self._trains @ [len(block) for block in self._blocks]) + 1
        self._squares = np.array([(block**2).sum(axis=0, dtype=float) for block in self._blocks])
        self._cache: dict[int, Reals] = {}

    def choose(self, weights: Reals, sensors: Indices, size: int, max_sensors: int) -> Indices:
        """Each step adds the feature that lowers the held-out error most, times its weight."""
        weights, chosen = weights.copy(), list[int]()
        while len(chosen) < size and weights.any():
            error, errors = self._errors(chosen)
            gains = np.where(weights > 0, (error - errors[:-2]) * weights, -np.inf)
            best = int(gains.argmax())
            if chosen and not error - errors[best] > MIN_GAIN * error:
                break
            chosen.append(best)
            weights[best] = 0
            if len(set(sensors[chosen])) == max_sensors:
                weights *= np.isin(sensors, sensors[chosen])
        return np.array(chosen, np.int64)

    def _errors(self, chosen: list[int]) -> tuple[float, Reals]:
        """The held-out squared error with these features; and with each column added to them.

        Every column, the target too, is regressed on the chosen ones. Adding a column then means
        regressing the target's residual on that column's. Arrays are by test block first.
        """
        target, inputs = -2, [-1, *chosen]
        test = np.stack([self._products(column) for column in (*inputs, target)], axis=1)
        train = np.tensordot(self._trains, test, 1)
        ridge = self._penalties[:, None, None] * np.diag(np.arange(len(inputs)) > 0)
        slopes = np.linalg.solve(train[:, :-1, inputs] + ridge + 1e-9, train[:, :-1])

        squares = self._trains @ self._squares - (slopes * train[:, :-1]).sum(axis=1)
        products = train[:, -1] - (slopes * train[:, :-1, [target]]).sum(axis=1)
        added = products / (squares + self._penalties[:, None])

        residuals = test[:, :-1] - test[:, :-1, inputs] @ slopes  # their products with the inputs
        squares = self._squares - (slopes * (test[:, :-1] + residuals)).sum(axis=1)
        products = test[:, -1] - (
            slopes * residuals[..., [target]] + test[:, :-1] * slopes[..., [target]]
        ).sum(axis=1)
        error = squares[:, target].sum()
        return float(error), error + (added * (added * squares - 2 * products)).sum(axis=0)

    def _products(self, column: int) -> Reals:
        """By block, the sums of products of this column with each."""
        if column not in self._cache:
            self._cache[column] = np.array([b[:, column] @ b for b in self._blocks], float)
        return self._cache[column]
