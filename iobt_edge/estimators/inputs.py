"""Converting the estimators' parameters and data, and checking them against the engine's limits."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.kernels import Readings
from iobt_edge.planning.loading import MAX_CLASSES
from iobt_edge.protocol import MAX_MAGNITUDE, split_feature
from iobt_edge.settings import EngineSettings, TaskSettings

MAX_FEATURES = EngineSettings().max_features
_SHARED = ("method", "members", "features_per_member", "sensors_per_member", "tolerates", "memory")


def settings_of(estimator: object) -> TaskSettings:
    return TaskSettings(**{name: getattr(estimator, name) for name in _SHARED})


def sensor_of(feature: Hashable, given: Mapping[Any, Hashable] | None) -> Hashable:
    if given and feature in given:
        return given[feature]
    return split_feature(feature)[0] if isinstance(feature, str) else feature


def readings(values: ArrayLike, name: str) -> Readings:
    """A contiguous float32 copy, as the kernels need."""
    values = np.asarray(values, np.float64)
    if (beyond := abs(values) > MAX_MAGNITUDE).any():
        raise ValueError(f"{name} must be within ±{MAX_MAGNITUDE:g}, not {values[beyond][0]:g}")
    return np.array(values, np.float32, order="C")


def check_features(count: int) -> None:
    if count > MAX_FEATURES:
        raise ValueError(f"{count} features are too many: the limit is {MAX_FEATURES}")


def check_classes(count: int) -> None:
    if count > MAX_CLASSES:
        advice = "For numbers, use the regressor, or give the selector floats"
        raise ValueError(f"{count} classes are too many: the limit is {MAX_CLASSES}. {advice}")
