"""The ensemble and the selectors as scikit-learn estimators."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from iobt_edge.estimators import inputs
from iobt_edge.estimators.model import Model
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.numeric import blank
from iobt_edge.planning.dataset import MAX_ROWS, Dataset, numbered
from iobt_edge.planning.loading import MAX_READINGS, MIN_ROWS
from iobt_edge.planning.names import DEFAULT_METHOD, STRATEGIES, method_named
from iobt_edge.planning.strategies import subsets
from iobt_edge.settings import TaskSettings

__all__ = ["EdgeClassifier", "EdgeRegressor", "EdgeSelector"]

Sensors = Sequence[Hashable] | Mapping[Any, Hashable] | None
Seed = int | np.random.RandomState | None

_DEFAULTS = TaskSettings()


class _Estimator(BaseEstimator):
    sensors: Sensors
    random_state: Seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _examples(
        self, X: ArrayLike, y: ArrayLike, minimum: int = 1
    ) -> tuple[Readings, NDArray[Any]]:
        """The rows that hold a reading, and their labels."""
        X, labels = validate_data(
            self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=minimum
        )
        inputs.check_features(self.n_features_in_)
        held = ~blank(values := inputs.readings(X, "X"))
        if held.sum() < minimum:
            raise ValueError(f"{held.sum()} rows of X hold a reading, and it takes {minimum}")
        return values[held], labels[held]

    def _owners(self) -> Indices:
        sensors, width = self.sensors, self.n_features_in_
        if sensors is None or isinstance(sensors, Mapping):
            features = getattr(self, "feature_names_in_", range(width))
            sensors = [inputs.sensor_of(feature, sensors) for feature in features]
        if len(sensors) != width:
            raise ValueError(f"sensors has {len(sensors)} entries, but X has {width} columns")
        return numbered(sensors)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))


@dataclass(eq=False, repr=False, kw_only=True)
class _Predictor(_Estimator):
    method: str = DEFAULT_METHOD
    members: int = _DEFAULTS.members
    features_per_member: int = _DEFAULTS.features_per_member
    sensors_per_member: int = _DEFAULTS.sensors_per_member
    tolerates: int = _DEFAULTS.tolerates
    memory: int = _DEFAULTS.memory
    sensors: Sensors = None
    random_state: Seed = None

    def _fit(self, values: Readings, targets: ArrayLike, classification: bool) -> Self:
        model = Model(inputs.settings_of(self), classification, self._seed())
        model.fit(values, inputs.readings(targets, "y"), self._owners())
        self._model, self.subsets_, self.tolerates_ = model, model.subsets, model.tolerates
        return self

    def _predict(self, X: ArrayLike) -> Reals:
        check_is_fitted(self, "subsets_")
        X = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        return self._model.predict(inputs.readings(X, "X"), len(getattr(self, "classes_", ())))


class EdgeClassifier(ClassifierMixin, _Predictor):
    """Members on different sensors vote for a class. One that lacks a reading does not vote.

    `sensors` gives each column's sensor, as a list or by column name. The default is what comes
    before the first dot of the name. Other parameters are the task settings of the same names.
    After `fit`, `subsets_` has each member's columns, and `tolerates_` the sensors it may lose.

    >>> X = [[heat, 2 * heat] for heat in range(100)]
    >>> model = EdgeClassifier(random_state=0).fit(X, ["cold"] * 50 + ["hot"] * 50)
    >>> model.predict([[10, 20], [float("nan"), 180]]).tolist()
    ['cold', 'hot']
    >>> model.tolerates_
    1
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        values, labels = self._examples(X, y)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        inputs.check_classes(len(self.classes_))
        return self._fit(values, codes, classification=True)

    def predict_proba(self, X: ArrayLike) -> Reals:
        """The members' mean probabilities, with rare classes weighted up."""
        return self._predict(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        winners = self._predict(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])


class EdgeRegressor(RegressorMixin, _Predictor):
    """The mean of members on different sensors. Parameters are as for `EdgeClassifier`.

    >>> X = [[heat, 2 * heat] for heat in range(100)]
    >>> model = EdgeRegressor(random_state=0).fit(X, range(100))
    >>> model.predict([[10, 20], [float("nan"), 180]]).round(-1).tolist()
    [10.0, 90.0]
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        values, labels = self._examples(X, y)
        return self._fit(values, _numbers(labels), classification=False)

    def predict(self, X: ArrayLike) -> Reals:
        return self._predict(X)[:, 0]


@dataclass(eq=False, repr=False)
class EdgeSelector(SelectorMixin, _Estimator):
    """Keeps the features of `count` subsets of `size`, as `iobt-edge select` chooses them.

    Labels that are floats are numbers, and any others are classes. `sensors` is as for
    `EdgeClassifier`. Once fitted, `subsets_` has each subset's columns.

    >>> X = [[row % 7, row, row % 3] for row in range(100)]
    >>> selector = EdgeSelector("mrmr", size=1).fit(X, ["cold"] * 50 + ["hot"] * 50)
    >>> selector.transform([[1, 2, 3]]).tolist()
    [[2]]
    """

    method: str = DEFAULT_METHOD
    _: KW_ONLY
    size: int | None = None
    count: int = 1
    strategy: str = "overlap"
    sensors: Sensors = None
    random_state: Seed = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        values, labels = self._examples(X, y, MIN_ROWS)
        method, seed, width = method_named(self.method), self._seed(), self.n_features_in_
        check_scalar(self.count, "count", Integral, min_val=1)
        if self.size is not None and check_scalar(self.size, "size", Integral, min_val=1) > width:
            raise ValueError(f"size is {self.size}, but X has {width} feature(s)")
        if self.strategy not in STRATEGIES:
            raise ValueError(f"strategy is {self.strategy!r}; choose from {', '.join(STRATEGIES)}")

        max_rows = min(MAX_ROWS, MAX_READINGS // width)
        rows = np.sort(np.random.default_rng(seed).permutation(len(values))[:max_rows])
        features = [f"{owner}.{column}" for column, owner in enumerate(self._owners())]
        data = Dataset(features, values[rows], *_targets(labels[rows]))
        self.subsets_ = subsets(data, method, self.size, self.count, self.strategy, seed)
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "subsets_")
        return np.isin(np.arange(self.n_features_in_), np.concatenate(self.subsets_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _numbers(labels: NDArray[Any]) -> Readings:
    """An array of objects can hide a None or a NaN from scikit-learn's own check."""
    if np.isnan(numbers := inputs.readings(labels, "y")).any():
        raise ValueError("y holds NaN, and every row needs a label")
    return numbers


def _targets(labels: NDArray[Any]) -> tuple[Readings, list[str]]:
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y has one class or value, so no feature can tell anything")
    if labels.dtype.kind == "f":
        return _numbers(labels), []
    inputs.check_classes(len(classes))
    return codes.astype(np.float32), [*map(str, classes)]
