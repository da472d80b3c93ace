"""The ways in which a simulated sensor can break."""

from collections import deque
from enum import StrEnum
from functools import cache
from random import Random

from iobt_edge.demo.site import spreads

SIZE = 2.0  # of an offset or of noise, in standard deviations of the channel
DRIFT_MOMENTS = 100  # that a drift takes to grow as large
MOST_DRIFT = 5.0  # times that size
RECORDING = 230  # moments that a replay loops over: out of step with the pump's rounds

Channels = dict[str, float]
_spreads = cache(spreads)


class Fault(StrEnum):
    GONE = "gone"
    STUCK = "stuck"
    NOISE = "noise"
    OFFSET = "offset"
    DRIFT = "drift"
    REPLAY = "replay"


class Faults:
    def __init__(self) -> None:
        self._faults: dict[str, tuple[Fault, int]] = {}  # with the moment at which each began
        self._past: dict[str, deque[Channels]] = {}  # what each sent while it was sound
        self._moment = 0
        self._random = Random(0)

    def of(self, sensor: str) -> Fault | None:
        return self._faults[sensor][0] if sensor in self._faults else None

    def set(self, sensor: str, fault: Fault | None) -> None:
        """None mends it."""
        if fault is None:
            self._faults.pop(sensor, None)
        else:
            self._faults[sensor] = fault, self._moment

    def spoil(self, readings: dict[str, Channels]) -> dict[str, Channels]:
        """What the sensors send of the next moment."""
        self._moment += 1
        return {
            sensor: self._send(sensor, channels)
            for sensor, channels in readings.items()
            if self.of(sensor) is not Fault.GONE
        }

    def _send(self, sensor: str, true: Channels) -> Channels:
        past = self._past.setdefault(sensor, deque([true], RECORDING))
        if sensor not in self._faults:
            past.append(true)
            return true
        fault, began = self._faults[sensor]
        age = self._moment - began
        if fault is Fault.STUCK:
            return past[-1]
        if fault is Fault.REPLAY:
            return past[age % len(past)]
        return {
            name: value + SIZE * _spreads(sensor)[name] * self._error(fault, age)
            for name, value in true.items()
        }

    def _error(self, fault: Fault, age: int) -> float:
        if fault is Fault.NOISE:
            return self._random.gauss()
        return min(age / DRIFT_MOMENTS, MOST_DRIFT) if fault is Fault.DRIFT else 1.0
