"""Faults that can be injected into the simulated sensors."""

from collections import deque
from enum import StrEnum
from random import Random

from iobt_edge.demo.site import standard_deviations

ERROR_SIZE = 5.0  # of an offset or of noise, in standard deviations of the channel
DRIFT_STEPS = 100  # time steps that a drift takes to reach ERROR_SIZE
MAX_DRIFT = 5.0  # in multiples of ERROR_SIZE
REPLAY_STEPS = 230  # the loop that a replay fault repeats; not a multiple of the pump's cycle
# The daemon compares a sensor's error with the worst in its past, and is cautious while that past
# is short. These are the rounds (frames with new readings) that it needs to catch an offset on its
# best sensor, and to catch every fault on offer.
ROUNDS_FOR_OFFSET, ROUNDS_FOR_ALL = 500, 1000
# These follow the weather, the well or the motor's heat, which take far longer to show their range.
SLOW_SENSORS = ("inlet_pressure", "winding", "wet_well", "cabinet", "weather")

Channels = dict[str, float]


class FaultKind(StrEnum):
    GONE = "gone"
    STUCK = "stuck"
    NOISE = "noise"
    OFFSET = "offset"
    DRIFT = "drift"
    REPLAY = "replay"


def faults_on_offer(sensor: str) -> list[FaultKind]:
    """Those that the daemon can catch after ROUNDS_FOR_ALL."""
    return [FaultKind.GONE, FaultKind.STUCK] if sensor in SLOW_SENSORS else [*FaultKind]


class FaultInjector:
    def __init__(self) -> None:
        self._faults: dict[str, tuple[FaultKind, int]] = {}  # with the step it began at
        self._past: dict[str, deque[Channels]] = {}  # what each sent while it was healthy
        self._step = 0
        self._random = Random(0)

    def of(self, sensor: str) -> FaultKind | None:
        return self._faults[sensor][0] if sensor in self._faults else None

    def set(self, sensor: str, fault: FaultKind | None) -> None:
        """Start a fault, or repair the sensor if `fault` is None."""
        if fault is None:
            self._faults.pop(sensor, None)
        else:
            self._faults[sensor] = fault, self._step

    def apply(self, readings: dict[str, Channels]) -> dict[str, Channels]:
        """Advance one time step, and turn the true readings into what the sensors send."""
        self._step += 1
        return {
            sensor: self._send(sensor, channels)
            for sensor, channels in readings.items()
            if self.of(sensor) is not FaultKind.GONE
        }

    def _send(self, sensor: str, true: Channels) -> Channels:
        past = self._past.setdefault(sensor, deque([true], REPLAY_STEPS))
        if sensor not in self._faults:
            past.append(true)
            return true
        fault, began = self._faults[sensor]
        age = self._step - began
        if fault is FaultKind.STUCK:
            return past[-1]
        if fault is FaultKind.REPLAY:
            return past[age % len(past)]
        scales = standard_deviations(sensor)
        return {c: true[c] + ERROR_SIZE * scales[c] * self._error(fault, age) for c in true}

    def _error(self, fault: FaultKind, age: int) -> float:
        if fault is FaultKind.NOISE:
            return self._random.gauss()
        return min(age / DRIFT_STEPS, MAX_DRIFT) if fault is FaultKind.DRIFT else 1.0
