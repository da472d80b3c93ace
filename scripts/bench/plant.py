"""A simulated site of any width, whose sensors agree as real ones do."""

import numpy as np
from numpy.typing import NDArray

CLASSES = ("idle", "light", "heavy", "jammed")
CAUSES = 6  # hidden quantities that every channel follows
INERTIA = 0.9  # of a cause, from one frame to the next
STAY = 20  # frames that a class lasts
TELLING = 0.2  # the share of features that the class moves
NOISE = 0.5  # beside causes and classes that move a feature by about 1


class Plant:
    """No one feature tells the classes apart, so trees have to grow as on real recordings."""

    def __init__(self, sensors: int, channels: int) -> None:
        self.sensors = [f"s{number:03}" for number in range(sensors)]
        self.channels = [f"c{number}" for number in range(channels)]
        self.features = [f"{sensor}.{own}" for sensor in self.sensors for own in self.channels]
        self._rng, width = np.random.default_rng(0), len(self.features)
        self._loadings = self._rng.normal(0, CAUSES**-0.5, (CAUSES, width))
        telling = self._rng.random(width) < TELLING
        self._effects = self._rng.normal(size=(len(CLASSES), width)) * telling
        self._causes, self._frame = np.zeros(CAUSES), 0

    def frames(self, count: int, reports: int = 1) -> tuple[NDArray[np.float64], list[str]]:
        """The next frames' readings and labels, with a row for each of a frame's `reports`."""
        causes = np.empty((count, CAUSES))
        for row in causes:
            shock = self._rng.normal(0, (1 - INERTIA**2) ** 0.5, CAUSES)
            row[:] = self._causes = INERTIA * self._causes + shock
        classes = (self._frame + np.arange(count)) // STAY % len(CLASSES)
        self._frame += count
        values = (causes @ self._loadings + self._effects[classes]).repeat(reports, axis=0)
        values += self._rng.normal(20, NOISE, values.shape)
        return values.round(3), [CLASSES[code] for code in classes.repeat(reports)]

    def readings(self, row: NDArray[np.float64]) -> dict[str, dict[str, float]]:
        """A frame by sensor and channel."""
        values = row.reshape(len(self.sensors), -1).tolist()
        return {
            sensor: dict(zip(self.channels, own, strict=True))
            for sensor, own in zip(self.sensors, values, strict=True)
        }
