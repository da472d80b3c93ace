"""The readings that have come since the last frame closed."""

import math
import struct
from collections.abc import Callable, Collection, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.block import FrameBlock
from iobt_edge.features.registry import FeatureRegistry, RegisteredSensor, Released
from iobt_edge.kernels import Readings, Reals
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.framing import CHANGED, PULSES, VOIDED, take_readings
from iobt_edge.protocol import MAX_MAGNITUDE, ReportingMode

MAX_QUEUED = 512  # headers and bodies of messages, beyond which they are taken in without waiting
NO_PULSES = np.empty(0, PULSES)
_NO_FRAME = np.empty((0, 0), np.float32)


class _Route:
    """Where a sensor's last message went. Its next is usually alike, and then needs no lookups."""

    def __init__(self, entry: RegisteredSensor, channels: Collection[str]) -> None:
        self.entry, self.mode, self.count = entry, entry.mode, len(channels)
        columns = map(entry.channels.__getitem__, channels)
        self.header = struct.pack(f"{1 + self.count}d", self.count, *columns)
        self.values_in = itemgetter(*channels)  # of one channel, that is no tuple
        self.pack = struct.Struct(f"{self.count}d").pack


class OpenFrame:
    """Messages are only queued as bytes. One kernel call takes in all their readings."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self.reading_version = 0  # counts the arrivals of readings, and repeats of held ones
        self.closed_pulses = NO_PULSES  # those of the last frame, until they are used
        self._registry = registry
        self._queued: list[bytes] = []  # the header and then the values of each message
        self._routes: dict[str, _Route] = {}  # by sensor
        self._latest = registry.by_column(np.nan)
        self._pulses = registry.by_column(np.zeros((), PULSES))
        self._voided = registry.by_column(False)
        self._take, self._found = registry.cached(self._bind), 0  # see `take_readings`
        registry.on_release(self._release)

    def add(self, sensor: str, readings: Mapping[str, float]) -> None:
        """Queue a message that has been counted, and whose channels and mode are registered."""
        route = self._routes[sensor] = _Route(self._registry.entries[sensor], readings)
        self._queued += route.header, route.pack(*map(_within_limit, readings.values()))
        if len(self._queued) > MAX_QUEUED:
            self.take_queued()

    def add_alike(
        self, sensor: str, readings: Mapping[str, float], mode: ReportingMode, size: int
    ) -> bool:
        """Queue and count a message, and say so, if it has the form of its sensor's last."""
        route, queued = self._routes.get(sensor), self._queued
        if route is None or route.mode is not mode or route.count != len(readings):
            return False
        if type(readings) is not dict:  # another mapping might make up a channel that it lacks
            return False
        try:
            values = route.values_in(readings)
            body = route.pack(values) if route.count == 1 else route.pack(*values)
        except (KeyError, struct.error):  # such as an integer that is too large for a float
            return False
        queued.append(route.header)
        queued.append(body)
        self.reading_version += 1
        route.entry.bytes += size
        if len(queued) > MAX_QUEUED:
            self.take_queued()
        return True

    def forget_form(self, sensor: str) -> None:
        """The sensor's next message needs a closer look, even if it is like the last."""
        self._routes.pop(sensor, None)

    def take_queued(self, closing: Readings = _NO_FRAME) -> None:
        """Call it before anything changes that gives the queued readings their meaning.

        All the latest readings are then moved into `closing`, if that has a frame.
        """
        if self._queued or len(closing):
            self._found |= self._take.value(np.frombuffer(b"".join(self._queued)), closing)
            self._queued.clear()

    def void(self, column: int) -> None:
        """A channel's held value is withdrawn, unless it has reported since the last frame."""
        self.take_queued()
        if math.isnan(self._latest.array[column]):
            self._voided.array[column] = True
            self._found |= VOIDED

    def readings(self) -> Readings:
        """As one row."""
        self.take_queued()
        return self._latest.array.astype(np.float32)[None]

    def pulses(self) -> NDArray[Any]:
        """By column."""
        self.take_queued()
        return self._pulses.array

    def close(self, block: FrameBlock) -> bool:
        """Move it into a block of one frame. Says whether any column may have been voided."""
        self.take_queued(closing=block.readings)
        found, self._found, self.closed_pulses = self._found, 0, NO_PULSES
        if found & CHANGED:
            self.closed_pulses = self._pulses.array.copy()
            self._pulses.array["count"] = 0
        if found & VOIDED:
            block.voided[:], self._voided.array[:] = self._voided.array, False
        return bool(found & VOIDED)

    def _release(self, _: Released) -> None:
        self.take_queued()
        self._routes.clear()

    def _bind(self) -> Callable[[Reals, Readings], int]:
        sensors = self._registry.owners, self._registry.max_silence
        tables = self._latest.array, self._pulses.array, self._voided.array
        others = np.frombuffer(b""), _NO_FRAME
        return bind(take_readings, MAX_MAGNITUDE, *sensors, *tables, rest=others)


def _within_limit(value: float) -> float:
    return value if abs(value) <= MAX_MAGNITUDE else math.nan
