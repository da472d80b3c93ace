"""Where the device tracker sends what it learns."""

from collections.abc import Collection, Mapping
from typing import Protocol

from iobt_edge.formats.devices.messages import Waves
from iobt_edge.protocol import ReportingMode


class Sink(Protocol):
    """The calls on the engine that the tracker uses. `sniff` implements them too."""

    def observe(
        self, sensor: str, readings: dict[str, float], time: float, mode: ReportingMode, size: int
    ) -> None: ...

    def observe_retained(self, sensor: str, readings: dict[str, float]) -> None: ...

    def observe_samples(
        self, sensor: str, channels: Waves, rate: float, time: float, mode: ReportingMode, size: int
    ) -> None: ...

    def lose(self, sensor: str) -> None: ...

    def channels(self, sensor: str) -> Collection[str]: ...

    def features(self, sensor: str) -> Collection[str]: ...

    def reporting_modes(self) -> Mapping[str, ReportingMode]: ...
