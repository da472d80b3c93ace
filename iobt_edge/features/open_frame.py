"""The readings that have come since the last frame closed."""

import math
import struct
from array import array
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Readings, Reals
from iobt_edge.kernels.framing import CHANGED, PULSES, VOIDED, take_readings
from iobt_edge.protocol import MAX_MAGNITUDE

MAX_QUEUED = 2**16  # bytes of values, beyond which they are taken in without waiting
NO_PULSES = np.empty(0, PULSES)


class MessageLayout(NamedTuple):
    """The columns of a message's readings, in their order, ready to be queued."""

    columns: bytes
    packer: struct.Struct

    @classmethod
    def of(cls, columns: Iterable[int]) -> Self:
        packed = array("q", columns)
        return cls(packed.tobytes(), struct.Struct(f"{len(packed)}d"))


class OpenFrame:
    """Messages are only queued as bytes. One kernel call takes in all their readings."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self._registry = registry
        self._columns, self._values = bytearray(), bytearray()
        self._latest = registry.by_column(np.nan)
        self._pulses = registry.by_column(np.zeros((), PULSES))
        self._voided = registry.by_column(False)
        self._found = 0  # see `take_readings`
        registry.on_release(lambda _: self.take_queued())

    def add(self, layout: MessageLayout, values: Collection[float]) -> None:
        try:
            self._values += layout.packer.pack(*values)
        except struct.error:  # an integer that is too large for a float
            self._values += layout.packer.pack(*map(_within_limit, values))
        self._columns += layout.columns
        if len(self._values) > MAX_QUEUED:
            self.take_queued()

    def take_queued(self) -> None:
        """Call it before anything changes that gives the queued readings their meaning."""
        if self._values:
            queued = np.frombuffer(self._columns, np.int64), np.frombuffer(self._values)
            self._columns, self._values = bytearray(), bytearray()
            sensors = self._registry.owners, self._registry.max_silence
            tables = self._latest.array, self._pulses.array, self._voided.array
            self._found |= take_readings(*queued, MAX_MAGNITUDE, *sensors, *tables)

    def void(self, column: int) -> None:
        """A channel's held value is withdrawn, unless it has reported since the last frame."""
        if math.isnan(self._current()[column]):
            self._voided.array[column] = True
            self._found |= VOIDED

    def readings(self) -> Readings:
        """As one row."""
        return self._current().astype(np.float32)[None]

    def pulses(self) -> NDArray[Any]:
        """By column; or empty, if no channel has changed within the frame."""
        self.take_queued()
        return self._pulses.array.copy() if self._found & CHANGED else NO_PULSES

    def start_next(self) -> list[int]:
        """Returns the columns that were voided in the frame that ends."""
        self._current().fill(np.nan)
        found, self._found = self._found, 0
        if found & CHANGED:
            self._pulses.array["count"] = 0
        voided = np.flatnonzero(self._voided.array).tolist() if found & VOIDED else []
        if voided:
            self._voided.array[:] = False
        return voided

    def _current(self) -> Reals:
        self.take_queued()
        return self._latest.array


def _within_limit(value: float) -> float:
    return value if abs(value) <= MAX_MAGNITUDE else math.nan
