"""The sensors and features that the site has now."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

import numpy as np

from iobt_edge.kernels import Indices, Reals
from iobt_edge.protocol import Refusal, ReportingMode, check_name, sensor_name, split_feature


@dataclass(slots=True)
class RegisteredSensor:
    number: int
    joined: float  # on the catalogue's clock
    columns: dict[str, int] = field(default_factory=dict)  # by channel
    mode: ReportingMode = field(default_factory=ReportingMode)
    bytes: int = 0


class FeatureRegistry:
    """Gives each sensor a number and each feature a column, within limits. Both are reused."""

    def __init__(self, max_sensors: int, max_features: int) -> None:
        self.sensors: list[str] = []  # by number, as they go by in outputs
        self.features: list[str] = []  # by column
        self.entries: dict[str, RegisteredSensor] = {}  # by the name that the sensor sends
        self.clock = 0.0  # seconds of listening
        self.revision = 0  # counts changes of columns and manners
        self._owners: list[int] = []
        self._free_numbers: list[int] = []
        self._free_columns: list[int] = []
        self._live: tuple[int, list[str]] = 0, []  # as of a revision
        self._max_sensors, self._max_features = max_sensors, max_features

    def owners(self) -> Indices:
        """The sensor of each column. A free column keeps its last."""
        return np.array(self._owners, np.int64)

    def live_features(self) -> Sequence[str]:
        """By column; empty for a free one."""
        if self._live[0] != self.revision:
            free = set(self._free_columns)
            self._live = self.revision, [f * (c not in free) for c, f in enumerate(self.features)]
        return self._live[1]

    def live_sensors(self) -> Sequence[str]:
        """By number; empty for a free one."""
        free = set(self._free_numbers)
        return [name * (number not in free) for number, name in enumerate(self.sensors)]

    def max_silence(self) -> Reals:
        """By sensor, the seconds that it may be silent; 0 if that is to be learned."""
        max_silence = np.zeros(len(self.sensors))
        for entry in self.entries.values():
            max_silence[entry.number] = entry.mode.max_silence or 0
        return max_silence

    def traffic(self) -> Reals:
        """By sensor, the bytes that it sends in a second."""
        traffic = np.zeros(len(self.sensors))
        for entry in self.entries.values():
            traffic[entry.number] = entry.bytes / max(self.clock - entry.joined, 1e-3)
        return traffic

    def fullness(self) -> float:
        columns = len(self.features) - len(self._free_columns)
        return max(len(self.entries) / self._max_sensors, columns / self._max_features)

    def columns(self, sensor: str, channels: Iterable[str]) -> list[int]:
        """The columns of a sensor's channels. New ones are added, or all refused."""
        try:
            columns = self.entries[sensor].columns
            return [columns[channel] for channel in channels]
        except KeyError:
            self._add(sensor, channels)
            return self.columns(sensor, channels)

    def find(self, sensor: str) -> RegisteredSensor:
        """By the name that it goes by in outputs, or else that it sends."""
        if entry := self.entries.get(unquote(sensor)) or self.entries.get(sensor):
            return entry
        raise Refusal("unknown_sensor", f"there is no sensor {sensor[:40]!r}")

    def adopt(self, features: Sequence[str], without: Container[str]) -> Indices:
        """The column of each stored feature: -1 if there is no room, or its sensor is left out."""
        columns = np.full(len(features), -1)
        for place, (sensor, channel) in enumerate(map(split_feature, features)):
            if sensor and sensor not in without:
                with suppress(Refusal):
                    columns[place] = self.columns(sensor, [channel])[0]
        return columns

    def release(self, columns: Indices) -> list[int]:
        """Free columns. Returns the sensors that are left with none, and so are freed too."""
        gone, emptied = set(columns.tolist()), []
        for name, entry in list(self.entries.items()):
            entry.columns = {channel: c for channel, c in entry.columns.items() if c not in gone}
            if not entry.columns:
                emptied.append(self.entries.pop(name).number)
        self._free_columns += gone
        self._free_numbers += emptied
        self.revision += 1
        return emptied

    def _add(self, sensor: str, channels: Iterable[str]) -> None:
        entry = self.entries.get(sensor)
        new = [channel for channel in channels if not entry or channel not in entry.columns]
        check_name("the sensor", sensor)
        for channel in new:
            check_name("the channel", channel)
        if not entry and len(self.entries) >= self._max_sensors:
            raise Refusal(
                "too_many_sensors",
                f"no room for the sensor {sensor!r}: max_sensors is {self._max_sensors}",
            )
        if len(self.features) - len(self._free_columns) + len(new) > self._max_features:
            raise Refusal(
                "too_many_features",
                f"no room for new channels of {sensor!r}: max_features is {self._max_features}",
            )
        if not entry:
            number = self._free_numbers.pop() if self._free_numbers else len(self.sensors)
            self.sensors[number : number + 1] = [sensor_name(sensor)]
            entry = self.entries[sensor] = RegisteredSensor(number, self.clock)
        for channel in new:
            column = self._free_columns.pop() if self._free_columns else len(self.features)
            self.features[column : column + 1] = [f"{self.sensors[entry.number]}.{channel}"]
            self._owners[column : column + 1] = [entry.number]
            entry.columns[channel] = column
        self.revision += 1
