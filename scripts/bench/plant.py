"""A simulated site of any size, whose sensors are correlated as real ones are."""

import numpy as np
from numpy.typing import NDArray

CLASSES = ("idle", "light", "heavy", "jammed")
FACTORS = 6  # latent factors that every channel follows
AUTOCORRELATION = 0.9  # of a factor, from one frame to the next
CLASS_FRAMES = 20  # frames that a class lasts
INFORMATIVE_SHARE = 0.2  # the share of features that depend on the class
NOISE = 0.5  # standard deviation; factors and classes move a feature by about 1


class Plant:
    """No one feature tells the classes apart, so trees have to grow as on real recordings."""

    def __init__(self, sensors: int, channels: int) -> None:
        self.sensors = [f"s{number:03}" for number in range(sensors)]
        self.channels = [f"c{number}" for number in range(channels)]
        self.features = [f"{sensor}.{name}" for sensor in self.sensors for name in self.channels]
        self._rng, width = np.random.default_rng(0), len(self.features)
        self._loadings = self._rng.normal(0, FACTORS**-0.5, (FACTORS, width))
        informative = self._rng.random(width) < INFORMATIVE_SHARE
        self._effects = self._rng.normal(size=(len(CLASSES), width)) * informative
        self._factors, self._frame = np.zeros(FACTORS), 0

    def frames(self, count: int, reports: int = 1) -> tuple[NDArray[np.float64], list[str]]:
        """The next frames' readings and labels, with a row for each of a frame's `reports`."""
        factors = np.empty((count, FACTORS))
        for row in factors:
            shock = self._rng.normal(0, (1 - AUTOCORRELATION**2) ** 0.5, FACTORS)
            row[:] = self._factors = AUTOCORRELATION * self._factors + shock
        classes = (self._frame + np.arange(count)) // CLASS_FRAMES % len(CLASSES)
        self._frame += count
        values = (factors @ self._loadings + self._effects[classes]).repeat(reports, axis=0)
        values += self._rng.normal(20, NOISE, values.shape)
        return values.round(3), [CLASSES[code] for code in classes.repeat(reports)]

    def readings(self, row: NDArray[np.float64]) -> dict[str, dict[str, float]]:
        """A frame by sensor and channel."""
        values = row.reshape(len(self.sensors), -1).tolist()
        return {
            sensor: dict(zip(self.channels, readings, strict=True))
            for sensor, readings in zip(self.sensors, values, strict=True)
        }
