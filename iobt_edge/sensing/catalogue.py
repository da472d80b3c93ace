"""The sensors and features that the site has shown so far."""

from collections.abc import Iterable

import numpy as np

from iobt_edge.kernels import Indices
from iobt_edge.protocol import Refusal, check_name, sensor_name


class Catalogue:
    """Gives each sensor a number and each feature a column, within limits."""

    def __init__(self, max_sensors: int, max_features: int) -> None:
        self.sensors: list[str] = []
        self.features: list[str] = []
        self._owners: list[int] = []
        self._known: dict[str, tuple[int, dict[str, int]]] = {}  # by the name that it sends
        self._max_sensors, self._max_features = max_sensors, max_features

    def owners(self) -> Indices:
        """The sensor of each column."""
        return np.array(self._owners, np.int64)

    def columns(self, sensor: str, channels: Iterable[str]) -> list[int]:
        """The columns of a sensor's channels. New ones are added, or all refused."""
        try:
            columns = self._known[sensor][1]
            return [columns[channel] for channel in channels]
        except KeyError:
            self._add(sensor, channels)
            return self.columns(sensor, channels)

    def _add(self, sensor: str, channels: Iterable[str]) -> None:
        number, columns = self._known.get(sensor, (len(self.sensors), {}))
        new = [channel for channel in channels if channel not in columns]
        check_name("the sensor", sensor)
        for channel in new:
            check_name("the channel", channel)
        if number >= self._max_sensors:
            raise Refusal(
                "too_many_sensors",
                f"no room for the sensor {sensor!r}: max_sensors is {self._max_sensors}",
            )
        if len(self.features) + len(new) > self._max_features:
            raise Refusal(
                "too_many_features",
                f"no room for new channels of {sensor!r}: max_features is {self._max_features}",
            )
        if sensor not in self._known:
            self._known[sensor] = number, columns
            self.sensors.append(sensor_name(sensor))
        for channel in new:
            columns[channel] = len(self.features)
            self.features.append(f"{self.sensors[number]}.{channel}")
            self._owners.append(number)
