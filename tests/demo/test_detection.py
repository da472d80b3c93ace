"""The engine catches the walkthrough's liar, and the faults that the page offers."""

from functools import cache
from itertools import islice
from math import nan

import pytest

from iobt_edge.demo.faults import (
    ROUNDS_FOR_ALL,
    ROUNDS_FOR_OFFSET,
    FaultInjector,
    FaultKind,
    faults_on_offer,
)
from iobt_edge.demo.site import SENSORS, simulate
from iobt_edge.demo.walkthrough import CYCLE, TRAINING_LABELS
from iobt_edge.engine import Engine
from iobt_edge.events import SensorChange
from iobt_edge.protocol import State
from iobt_edge.settings import EngineSettings

SEEDS = range(20)
PATIENCE = 200  # time steps: 8 s of the demo
MIN_CAUGHT = {FaultKind.DRIFT: 0.7, FaultKind.REPLAY: 0.6}  # their rates are about 0.9 and 0.8
BEST = "flow_meter"
CHANNELS = [(sensor, channel) for sensor in SENSORS for channel in SENSORS[sensor]]
SETTINGS = EngineSettings(tasks={"default": {"members": 2}})  # members are slow, and play no part


@cache
def steps_of(seed):
    return list(islice(simulate(seed), ROUNDS_FOR_ALL + len(SEEDS) + PATIENCE))


def walkthrough(seed):
    """By time step, what happens to a sensor. The seed moves the lie relative to the checks."""
    unplugged, lie = TRAINING_LABELS + CYCLE, ROUNDS_FOR_OFFSET + seed
    return {
        unplugged: (BEST, FaultKind.GONE),
        unplugged + CYCLE + 20: (BEST, None),
        lie: (BEST, FaultKind.OFFSET),
    }


def dropped_after(script, seed):
    """The sensors that are quarantined or go absent soon after the last step of the script."""
    faults, rows, steps = FaultInjector(), [], steps_of(seed)[: max(script) + PATIENCE]
    for number, step in enumerate(steps):
        if number in script:
            faults.set(*script[number])
        sent = faults.apply(step.readings)
        rows.append([sent.get(sensor, {}).get(channel, nan) for sensor, channel in CHANNELS])
    labels = [step.condition.value if n < TRAINING_LABELS else None for n, step in enumerate(steps)]
    features = [*map(".".join, CHANNELS)]
    events = Engine(SETTINGS).feed(features, range(len(rows)), rows, {"default": labels})
    changes = (e for e in events if isinstance(e, SensorChange) and e.time >= max(script))
    return {each.sensor for each in changes if each.state in (State.QUARANTINED, State.ABSENT)}


def test_the_liar_is_always_caught_and_seldom_with_another_sensor():
    dropped = [dropped_after(walkthrough(seed), seed) for seed in SEEDS]
    assert all(BEST in each for each in dropped)
    assert dropped.count({BEST}) >= 0.8 * len(SEEDS)


@pytest.mark.parametrize("fault", FaultKind)
@pytest.mark.usefixtures("no_features_from_time")
@pytest.mark.slow
def test_a_fault_on_offer_is_caught_once_the_panel_opens(fault):
    sensors, caught = [sensor for sensor in SENSORS if fault in faults_on_offer(sensor)], 0
    for seed in SEEDS:
        sensor, mended = sensors[seed % len(sensors)], ROUNDS_FOR_OFFSET + 2 * CYCLE
        visit = {mended: (BEST, None), ROUNDS_FOR_ALL + seed: (sensor, fault)}
        caught += sensor in dropped_after(walkthrough(seed) | visit, seed)
    assert caught >= MIN_CAUGHT.get(fault, 0.85) * len(SEEDS)
