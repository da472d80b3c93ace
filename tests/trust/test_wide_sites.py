"""A wide site's models are fitted in steps, over several checks."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import SensorChange
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import CHECK_INTERVAL
from iobt_edge.trust.peers.fitting import MIN_AGE
from tests.support.recordings import play

SENSORS, CHANNELS, ROWS, ONSET = 36, 8, 700, 500
FIRST_STEP = MIN_AGE + 1  # frames


@pytest.fixture
def columns():
    """One sensor reads too high from the onset."""
    rng = np.random.default_rng(0)
    names = [f"s{sensor}.c{channel}" for sensor in range(SENSORS) for channel in range(CHANNELS)]
    values = rng.standard_normal((len(names), 2)) @ rng.standard_normal((2, ROWS))
    values += 0.1 * rng.standard_normal(values.shape)
    values[:CHANNELS, ONSET:] += 8 * values[:CHANNELS].std(axis=1, keepdims=True)
    return dict(zip(names, values, strict=True))


def run(columns, rows=slice(None), engine=None, block=ROWS):
    times, part = np.arange(ROWS)[rows], {name: values[rows] for name, values in columns.items()}
    engine = engine or Engine(EngineSettings())
    return play(part, [None] * len(times), block, times=times, engine=engine)


def test_a_fault_is_found_alike_for_any_block_size(columns):
    outcome = run(columns)
    assert outcome.quarantined == {"s0"}
    assert run(columns, block=37).of(SensorChange) == outcome.of(SensorChange)


@pytest.mark.parametrize(("sensors", "at_once"), [(32, True), (33, False)])
def test_only_a_wide_sites_first_models_come_a_few_checks_late(columns, sensors, at_once):
    columns, later = dict([*columns.items()][: sensors * CHANNELS]), FIRST_STEP + 4 * CHECK_INTERVAL
    engine = run(columns, slice(FIRST_STEP)).engine
    assert np.isfinite(engine.latest_check().expected).any() == at_once
    run(columns, slice(FIRST_STEP, later), engine)
    assert np.isfinite(engine.latest_check().expected).any()


def test_a_question_in_the_middle_of_a_fit_is_answered(columns):
    assert len(run(columns, slice(FIRST_STEP)).engine.checkability()) == len(columns)


def test_a_sensor_that_is_forgotten_in_the_middle_of_a_fit_leaves_no_trace(columns):
    engine = run(columns, slice(FIRST_STEP)).engine
    engine.forget("s1", FIRST_STEP)
    for channel in range(CHANNELS):
        columns[f"new.c{channel}"] = columns.pop(f"s1.c{channel}") + 50
    outcome = run(columns, slice(FIRST_STEP, None), engine)
    assert (outcome.states("new"), outcome.quarantined) == (["probation", "trusted"], {"s0"})
