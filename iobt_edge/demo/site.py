"""A simulated pump station with a dozen noisy, partly redundant sensors. Seeded, and without I/O.

The readings follow from one physical model, so they are correlated as real ones are. No sensor
measures the pump's condition directly, and no single sensor is enough to determine it.

    >>> step = next(simulate(seed=0))
    >>> sorted(step.readings["drive"])
    ['amps', 'hertz']
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from itertools import islice
from random import Random
from statistics import pstdev
from typing import NamedTuple


class Condition(StrEnum):
    IDLE = "idle"
    PUMPING = "pumping"
    BLOCKED = "blocked"  # the outlet is choked: high pressure, little flow
    CAVITATING = "cavitating"  # the inlet is starved: bubbles collapse on the impeller


MIN_CONDITION_STEPS, MAX_CONDITION_STEPS = 14, 26  # how long a condition lasts


class TimeStep(NamedTuple):
    condition: Condition
    readings: dict[str, dict[str, float]]  # by sensor, then channel


@dataclass(frozen=True, slots=True)
class Station:
    """The true state of the station. The pump's quantities are fractions of their rating."""

    speed: float
    flow: float
    head: float
    power: float
    bubbles: float
    shaking: float
    heat: float
    level: float  # of the wet well, in metres
    air: float  # °C
    mains: float  # volts


class Signal(NamedTuple):
    measure: Callable[[Station], float]
    noise: float  # standard deviation


SENSORS: dict[str, dict[str, Signal]] = {
    "flow_meter": {"litres_per_second": Signal(lambda p: 42 * p.flow, 1.5)},
    "inlet_pressure": {
        "bar": Signal(lambda p: 0.098 * p.level - 0.12 * p.flow**2 - 0.25 * p.bubbles, 0.07)
    },
    "outlet_pressure": {"bar": Signal(lambda p: 0.6 + 3.2 * p.head, 0.3)},
    "drive": {
        "hertz": Signal(lambda p: 50 * p.speed, 0.2),
        "amps": Signal(lambda p: 14_000 * p.power / p.mains, 2.5),
    },
    "power_meter": {
        "kilowatts": Signal(lambda p: 0.4 + 20 * p.power, 1.2),
        "volts": Signal(lambda p: p.mains, 0.5),
    },
    "pump_vibration": {
        "rms": Signal(lambda p: 0.3 + 4 * p.shaking, 0.5),
        "kurtosis": Signal(lambda p: 3 + 2.5 * p.bubbles, 0.6),
    },
    "motor_vibration": {"rms": Signal(lambda p: 0.2 + 1.2 * p.speed + 1.5 * p.shaking, 0.4)},
    "microphone": {
        "decibels": Signal(lambda p: 48 + 20 * p.speed + 9 * p.shaking, 2.5),
        "hiss": Signal(lambda p: 0.1 + 0.15 * p.flow + 0.4 * p.bubbles, 0.11),
    },
    "winding": {"celsius": Signal(lambda p: p.air + 55 * p.heat, 0.4)},
    "wet_well": {"metres": Signal(lambda p: p.level, 0.03)},
    "cabinet": {"celsius": Signal(lambda p: p.air + 6 + 4 * p.heat, 0.3)},
    "weather": {
        "celsius": Signal(lambda p: p.air, 0.2),
        "humidity": Signal(lambda p: 95 - 2 * p.air, 1.5),
    },
}

_OUTLET_OPENING = {Condition.BLOCKED: 0.3, Condition.CAVITATING: 0.75}  # 1 is a free pipe
_HEATING_RATE = 0.01  # the motor takes about a hundred steps to warm or cool


def simulate(seed: int = 0) -> Iterator[TimeStep]:
    """Generate time steps without end. The same seed gives the same steps."""
    random = Random(seed)
    for condition, station in _operate(random):
        readings = {
            sensor: {
                name: round(random.gauss(measure(station), noise), 3)
                for name, (measure, noise) in channels.items()
            }
            for sensor, channels in SENSORS.items()
        }
        yield TimeStep(condition, readings)


@cache
def standard_deviations(sensor: str) -> dict[str, float]:
    """The long-run standard deviation of each of a sensor's channels."""
    readings = [step.readings[sensor] for step in islice(simulate(), 1000)]
    return {name: pstdev(channels[name] for channels in readings) for name in SENSORS[sensor]}


def _operate(random: Random) -> Iterator[tuple[Condition, Station]]:
    demand = _autoregressive(random, mean=0.92, std=0.03, steps=10)
    levels = _autoregressive(random, mean=2.5, std=0.3, steps=80)
    weather = _autoregressive(random, mean=14, std=2, steps=600)
    supply = _autoregressive(random, mean=400, std=4, steps=5)
    heat = 0.45
    for condition in _conditions(random):
        speed = 0.0 if condition is Condition.IDLE else next(demand)
        bubbles = random.uniform(0.7, 1.2) if condition is Condition.CAVITATING else 0.0
        opening = _OUTLET_OPENING.get(condition, 1.0)
        # The affinity laws: flow goes with speed, head with its square, power with its cube.
        flow = speed * opening * (1 - 0.15 * bubbles)
        head = speed**2 * (1.35 - 0.35 * opening**2) * (1 - 0.3 * bubbles)
        power = speed**3 * (0.45 + 0.55 * opening) * (1 - 0.1 * bubbles)
        shaking = speed * (0.4 + 0.5 * (1 - opening) + 0.5 * bubbles)
        heat += _HEATING_RATE * (power - heat)
        surroundings = next(levels), next(weather), next(supply)
        yield condition, Station(speed, flow, head, power, bubbles, shaking, heat, *surroundings)


def _conditions(random: Random) -> Iterator[Condition]:
    """Cycle through all the conditions for ever, in a new random order each time."""
    while True:
        for condition in random.sample(list(Condition), len(Condition)):
            yield from [condition] * random.randint(MIN_CONDITION_STEPS, MAX_CONDITION_STEPS)


def _autoregressive(random: Random, mean: float, std: float, steps: float) -> Iterator[float]:
    """An AR(1) process with this mean and standard deviation, and a time constant in steps."""
    correlation = math.exp(-1 / steps)
    offset = 0.0
    while True:
        offset = random.gauss(correlation * offset, std * math.sqrt(1 - correlation**2))
        yield mean + offset
