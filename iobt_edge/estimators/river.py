"""The ensemble as River estimators."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from river import base

from iobt_edge.estimators import inputs
from iobt_edge.estimators.model import Model
from iobt_edge.kernels import Readings, Reals
from iobt_edge.planning.dataset import numbered
from iobt_edge.planning.names import DEFAULT_METHOD
from iobt_edge.protocol import MAX_MAGNITUDE
from iobt_edge.settings import TaskSettings

__all__ = ["EdgeClassifier", "EdgeRegressor", "EdgeSelector"]

Features = dict[Hashable, Any]

_DEFAULTS = TaskSettings()


@dataclass(eq=False, repr=False)
class _OnlineEstimator(base.Estimator):
    method: str = DEFAULT_METHOD
    members: int = _DEFAULTS.members
    features_per_member: int = _DEFAULTS.features_per_member
    sensors_per_member: int = _DEFAULTS.sensors_per_member
    tolerates: int = _DEFAULTS.tolerates
    memory: int = _DEFAULTS.memory
    sensors: Mapping[Any, Hashable] | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self._settings = inputs.settings_of(self)
        self._model: Model | None = None  # until the first example
        self._columns: dict[Hashable, int] = {}
        self._owners = numbered(())
        self._codes: dict[Any, int] = {}  # by class; empty for numbers

    @property
    def subsets(self) -> list[list[Hashable]]:
        """Each member's features."""
        features, subsets = list(self._columns), self._model.subsets if self._model else []
        return [[features[column] for column in subset] for subset in subsets]

    def _learn(self, x: Features, y: Any, classification: bool) -> None:
        """Changes nothing if it raises."""
        present, target = _present(x), self._code(y) if classification else _number(y)
        if not present:
            return
        # Sorted, so that the order of a dict's keys cannot matter.
        if new := sorted(present.keys() - self._columns.keys(), key=repr):
            inputs.check_features(len(self._columns) + len(new))
            self._columns.update({key: at for at, key in enumerate(new, len(self._columns))})
            self._owners = numbered(inputs.sensor_of(f, self.sensors) for f in self._columns)
        if classification:
            self._codes.setdefault(y, len(self._codes))
        self._model = self._model or Model(self._settings, classification, self.seed)
        self._model.learn(self._frame(present), target, self._owners)

    def _predict(self, x: Features) -> Reals | None:
        frame = self._frame(_present(x))
        return self._model.predict(frame, len(self._codes))[0] if self._model else None

    def _code(self, label: Any) -> int:
        if label is None or label != label:
            raise ValueError(f"{label} is not a class")
        inputs.check_classes((code := self._codes.get(label, len(self._codes))) + 1)
        return code

    def _frame(self, present: Mapping[Hashable, float]) -> Readings:
        return np.array([[present.get(feature, np.nan) for feature in self._columns]], np.float32)


class EdgeClassifier(_OnlineEstimator, base.Classifier):
    """Members on different sensors vote for a class. One that lacks a reading does not vote.

    `sensors` maps a key to its sensor. The default is what comes before the key's first dot.
    Other parameters, except `seed`, are the task settings of the same names.

    >>> model = EdgeClassifier(seed=0)
    >>> for heat in range(100):
    ...     model.learn_one({"a.temp": heat, "b.temp": heat + 1}, "hot" if heat > 50 else "cold")
    >>> model.predict_one({"a.temp": 10, "b.temp": 11}), model.predict_one({"b.temp": 90})
    ('cold', 'hot')
    """

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Features, y: Any) -> None:
        self._learn(x, y, classification=True)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """The members' mean probabilities, with rare classes weighted up."""
        shares = self._predict(x)
        return {} if shares is None else dict(zip(self._codes, shares.tolist(), strict=True))


class EdgeRegressor(_OnlineEstimator, base.Regressor):
    """The mean of members on different sensors. Parameters are as for `EdgeClassifier`.

    >>> model = EdgeRegressor(seed=0)
    >>> for heat in range(100):
    ...     model.learn_one({"a.temp": heat, "b.temp": heat + 1}, 2 * heat)
    >>> round(model.predict_one({"b.temp": 41}), -1)
    80.0
    """

    def learn_one(self, x: Features, y: float) -> None:
        self._learn(x, y, classification=False)

    def predict_one(self, x: Features) -> float:
        number = self._predict(x)
        return 0.0 if number is None else float(number[0])


class EdgeSelector(_OnlineEstimator, base.SupervisedTransformer):
    """Keeps the features that members use, or all until there are members.

    If the first label is a float, labels are numbers, and otherwise classes. Parameters are as
    for `EdgeClassifier`.

    >>> selector = EdgeSelector(members=1, features_per_member=1, tolerates=0, seed=0)
    >>> for row in range(100):
    ...     selector.learn_one({"a.temp": row % 10, "b.hum": row % 7}, row % 10 > 4)
    >>> selector.transform_one({"a.temp": 3, "b.hum": 4})
    {'a.temp': 3}
    """

    def learn_one(self, x: Features, y: Any) -> None:
        first_is_class = not isinstance(y, float | np.floating)
        self._learn(x, y, bool(self._codes) if self._model else first_is_class)

    def transform_one(self, x: Features) -> Features:
        kept = {feature for subset in self.subsets for feature in subset}
        return {feature: value for feature, value in x.items() if feature in kept or not kept}


def _present(x: Features) -> dict[Hashable, float]:
    """The readings that are not missing."""
    present = {key: value for key, value in x.items() if value is not None and value == value}
    return {key: _number(value, f"feature {key!r}") for key, value in present.items()}


def _number(value: Any, name: str = "y") -> float:
    if not isinstance(value, Real | np.bool_) or not abs(float(value)) <= MAX_MAGNITUDE:
        raise ValueError(f"{name} must be a number within ±{MAX_MAGNITUDE:g}, not {value!r:.40}")
    return float(value)
