"""What every detector must do, checked through the engine."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import SensorChange
from iobt_edge.protocol import Decision
from iobt_edge.trust import monitor
from tests.support.recordings import classes_in_runs, play, telling
from tests.support.toys.z_score import ZScore

ROWS, ONSET, REPAIR = 1400, 600, 900


@pytest.fixture(params=[monitor.DETECTOR, ZScore], autouse=True)
def detector(request, monkeypatch):
    monkeypatch.setattr(monitor, "DETECTOR", request.param)


@pytest.fixture
def sound():
    rng = np.random.default_rng(0)
    truth = classes_in_runs(rng, ROWS)
    return {f"{name}.x": telling(rng, truth, 0.2) for name in "abcde"}


@pytest.fixture
def faulty(sound):
    """One sensor reads far too high for a while, but goes on varying."""
    return sound | {"a.x": sound["a.x"] + 50 * (np.arange(ROWS) // (REPAIR - ONSET) == 2)}


def run(columns, rows=slice(None), engine=None, block=ROWS):
    times = np.arange(ROWS)[rows]
    part = {name: values[rows] for name, values in columns.items()}
    return play(part, [None] * len(times), block, times=times, engine=engine)


def test_a_sound_site_is_left_alone(sound):
    assert {change.state for change in run(sound).of(SensorChange)} == {"probation", "trusted"}


def test_a_gross_fault_is_named_and_cleared_after_its_repair(faulty):
    outcome = run(faulty)
    assert outcome.quarantined == {"a"}
    change = next(change for change in outcome.changes("a") if change.state == "quarantined")
    assert (change.feature, change.reason[:4]) == ("a.x", "a.x ")
    assert change.onset <= ONSET <= change.time < REPAIR
    assert outcome.states("a")[-2:] == ["probation", "trusted"]


@pytest.mark.parametrize("block", [1, 37])
def test_changes_are_the_same_for_any_block_size(faulty, block):
    assert run(faulty, block=block).of(SensorChange) == run(faulty).of(SensorChange)


def test_no_change_depends_on_a_later_frame(sound, faulty):
    first, second = (
        [change for change in run(columns).of(SensorChange) if change.time < ONSET]
        for columns in (sound, faulty)
    )
    assert first == second


def test_gaps_constants_and_huge_values_do_no_harm(faulty):
    rng = np.random.default_rng(1)
    odd = {
        "gappy.x": np.where(rng.random(ROWS) < 0.5, np.nan, faulty["b.x"]),
        "constant.x": np.ones(ROWS),
        "void.x": np.full(ROWS, np.nan),
        "huge.x": rng.choice([-1e15, 1e15], ROWS),
    }
    assert run(faulty | odd).quarantined == {"a"}


def test_a_pinned_sensor_is_never_flagged(faulty):
    engine = run(faulty, slice(300)).engine
    engine.decide("a", Decision.PIN, "", 300)
    assert run(faulty, slice(300, None), engine).changes("a") == []


def test_a_sensor_in_reused_columns_inherits_nothing(sound):
    engine = run(sound, slice(ONSET)).engine
    engine.forget("a", ONSET)
    sound["new.x"] = sound.pop("a.x") + 50
    assert run(sound, slice(ONSET, None), engine).states("new") == ["probation", "trusted"]


def test_what_it_has_learned_survives_a_restart_in_other_columns(faulty):
    saved = run(faulty, slice(ONSET)).engine.save(reference=True)
    engine = Engine()
    engine.restore(type(saved)(saved.seq, 0, saved.sensors[::-1], saved.reference), lambda _: ())
    assert run(faulty, slice(ONSET, REPAIR), engine).quarantined == {"a"}
