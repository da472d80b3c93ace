"""A simulated pump station with a dozen noisy, partly redundant sensors. Seeded, and without I/O.

No sensor sees the pump's condition. Each measures something that follows from it through one
shared plant, so sensors agree with each other as real ones do, and none tells the whole story.

    >>> moment = next(simulate(seed=0))
    >>> sorted(moment.readings["drive"])
    ['amps', 'hertz']
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from random import Random
from statistics import pstdev
from typing import NamedTuple


class Condition(StrEnum):
    IDLE = "idle"
    PUMPING = "pumping"
    BLOCKED = "blocked"  # the outlet is choked: high pressure, little flow
    CAVITATING = "cavitating"  # the inlet is starved: bubbles collapse on the impeller


SHORTEST_SPELL, LONGEST_SPELL = 14, 26  # moments that a condition lasts


class Moment(NamedTuple):
    condition: Condition
    readings: dict[str, dict[str, float]]  # by sensor, then channel


@dataclass(frozen=True, slots=True)
class Plant:
    """The true state of the station. The pump's own quantities are fractions of their rating."""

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


class Channel(NamedTuple):
    measure: Callable[[Plant], float]
    noise: float  # standard deviation


SENSORS: dict[str, dict[str, Channel]] = {
    "flow_meter": {"litres_per_second": Channel(lambda p: 42 * p.flow, 1.5)},
    "inlet_pressure": {
        "bar": Channel(lambda p: 0.098 * p.level - 0.12 * p.flow**2 - 0.25 * p.bubbles, 0.07)
    },
    "outlet_pressure": {"bar": Channel(lambda p: 0.6 + 3.2 * p.head, 0.3)},
    "drive": {
        "hertz": Channel(lambda p: 50 * p.speed, 0.2),
        "amps": Channel(lambda p: 14_000 * p.power / p.mains, 2.5),
    },
    "power_meter": {
        "kilowatts": Channel(lambda p: 0.4 + 20 * p.power, 1.2),
        "volts": Channel(lambda p: p.mains, 0.5),
    },
    "pump_vibration": {
        "rms": Channel(lambda p: 0.3 + 4 * p.shaking, 0.5),
        "kurtosis": Channel(lambda p: 3 + 2.5 * p.bubbles, 0.6),
    },
    "motor_vibration": {"rms": Channel(lambda p: 0.2 + 1.2 * p.speed + 1.5 * p.shaking, 0.4)},
    "microphone": {
        "decibels": Channel(lambda p: 48 + 20 * p.speed + 9 * p.shaking, 2.5),
        "hiss": Channel(lambda p: 0.1 + 0.15 * p.flow + 0.4 * p.bubbles, 0.11),
    },
    "winding": {"celsius": Channel(lambda p: p.air + 55 * p.heat, 0.4)},
    "wet_well": {"metres": Channel(lambda p: p.level, 0.03)},
    "cabinet": {"celsius": Channel(lambda p: p.air + 6 + 4 * p.heat, 0.3)},
    "weather": {
        "celsius": Channel(lambda p: p.air, 0.2),
        "humidity": Channel(lambda p: 95 - 2 * p.air, 1.5),
    },
}

_OUTLET_OPENING = {Condition.BLOCKED: 0.3, Condition.CAVITATING: 0.75}  # 1 is a free pipe
_HEATING_RATE = 0.01  # the motor takes about a hundred moments to warm or cool


def simulate(seed: int = 0) -> Iterator[Moment]:
    """The station's life, without end. The same seed gives the same moments."""
    random = Random(seed)
    for condition, plant in _operate(random):
        readings = {
            sensor: {
                name: round(random.gauss(measure(plant), noise), 3)
                for name, (measure, noise) in channels.items()
            }
            for sensor, channels in SENSORS.items()
        }
        yield Moment(condition, readings)


def spreads(sensor: str) -> dict[str, float]:
    """The standard deviation of each of a sensor's channels, over the station's life."""
    readings = [moment.readings[sensor] for moment in islice(simulate(), 1000)]
    return {name: pstdev(own[name] for own in readings) for name in SENSORS[sensor]}


def _operate(random: Random) -> Iterator[tuple[Condition, Plant]]:
    demand = _wander(random, mean=0.92, spread=0.03, moments=10)
    levels = _wander(random, mean=2.5, spread=0.3, moments=80)
    weather = _wander(random, mean=14, spread=2, moments=600)
    supply = _wander(random, mean=400, spread=4, moments=30)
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
        yield condition, Plant(speed, flow, head, power, bubbles, shaking, heat, *surroundings)


def _conditions(random: Random) -> Iterator[Condition]:
    """Round after round, each with one spell of every condition in a fresh order."""
    while True:
        for condition in random.sample(list(Condition), len(Condition)):
            yield from [condition] * random.randint(SHORTEST_SPELL, LONGEST_SPELL)


def _wander(random: Random, mean: float, spread: float, moments: float) -> Iterator[float]:
    """A signal that strays `spread` from `mean`, and forgets where it was within `moments`."""
    keep = math.exp(-1 / moments)
    offset = 0.0
    while True:
        offset = random.gauss(keep * offset, spread * math.sqrt(1 - keep**2))
        yield mean + offset
