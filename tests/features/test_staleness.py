import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import SensorChange
from iobt_edge.features.block import FrameBlock
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.staleness import HoldLast
from iobt_edge.protocol import ReportingMode, State
from tests.support.recordings import play


def hold(column, times=None, period=1.0):
    readings = np.array(column, np.float32)[:, None]
    times = period * np.arange(len(column)) if times is None else np.array(times, float)
    registry, seqs = FeatureRegistry(1, 1), np.arange(len(column))
    registry.add("a", ["x"], {})
    block = FrameBlock(len(column), registry)
    block.times[:], block.readings[:], block.listened[:] = times, readings, seqs + 1
    HoldLast(period, registry).step(block)()
    return block


def every(interval, frames):
    return np.where(np.arange(frames) % interval == 0, np.arange(frames), np.nan)


def test_a_short_gap_is_bridged_and_a_long_one_is_not():
    held = hold([1, 2, 3, *[np.nan] * 6, 4])
    np.testing.assert_array_equal(held.values[:, 0], [1, 2, 3, 3, 3, 3, 3, np.nan, np.nan, 4])
    assert held.fresh.sum() == 4


@pytest.mark.parametrize("interval", [1, 7, 50])
def test_absence_is_measured_against_the_sensors_own_interval(interval):
    alive = hold([*every(interval, 20 * interval), *[np.nan] * (10 * interval)]).alive[:, 0]
    assert alive[: 22 * interval].all()
    assert not alive[24 * interval :].any()


def test_a_fast_sensor_outlasts_a_hiccup_of_the_network():
    assert hold([*[1] * 100, *[np.nan] * 30], period=0.01).alive.all()


def test_a_sensor_that_reports_at_random_is_hardly_ever_absent():
    heard = np.random.default_rng(0).random(20_000) < 0.1
    assert hold(np.where(heard, 1, np.nan)).alive[200:].mean() > 0.999


def test_one_long_absence_does_not_make_the_next_go_unnoticed():
    assert not hold([*[1] * 50, *[np.nan] * 5000, 1, 1, *[np.nan] * 20]).alive[-1, 0]


def test_a_long_first_interval_does_not_let_a_dead_sensor_linger():
    assert not hold([1, *[np.nan] * 3600, *[1] * 100, *[np.nan] * 20]).alive[-1, 0]


def test_a_reading_is_not_held_across_a_jump_in_time():
    assert np.isnan(hold([1, 2, 3, np.nan], times=[0, 1, 2, 9000]).values[-1, 0])


def test_a_gap_in_all_sensors_is_our_outage_and_gives_no_stale_guess():
    fast, slow = every(1, 400), every(10, 400)
    fast[200:300] = slow[200:300] = np.nan
    outcome = play({"fast": fast, "slow": slow}, ["a"] * 400)
    assert State.ABSENT not in {change.state for change in outcome.of(SensorChange)}
    assert outcome.predictions[299].prediction is None
    assert outcome.predictions[299].reason == "no current readings"
    assert outcome.predictions[300].prediction == "a"


@pytest.mark.parametrize(("outage", "distrusted"), [(True, ()), (False, ("a%2Eb",))])
def test_silence_counts_against_a_sensor_only_while_we_can_hear(outage, distrusted):
    engine = Engine()
    for time in range(50):
        if time < 20:
            engine.observe("a.b", {"x": time})
        engine.tick(time, outage=outage and time >= 20)
    assert engine.prediction().distrusted == distrusted


def test_a_sensor_goes_from_probation_to_trusted_to_absent_and_back():
    late = every(1, 300)
    late[:100] = late[200:250] = np.nan
    outcome = play({"late": late, "steady": every(1, 300)}, [None] * 300)
    states = [change.state for change in outcome.of(SensorChange) if change.sensor == "late"]
    assert states == ["probation", "trusted", "absent", "trusted"]
    assert outcome.predictions[50].distrusted == ()


@pytest.mark.parametrize("between", [5, 12, 40])
@pytest.mark.parametrize("growth", [1, 5])
def test_outages_do_not_lengthen_the_wait_for_a_sensor_that_dies(between, growth):
    column = [1] * 50
    for outage in range(6):
        column += [np.nan] * min(30 * growth**outage, 5000) + [1] * between
    assert hold([*column, *[np.nan] * 10]).alive[len(column) :, 0].sum() == 4


def test_a_sensor_that_slows_down_is_soon_waited_for():
    alive = hold([*[1] * 100, *every(100, 1000)]).alive[:, 0]
    assert alive[300:].all()


@pytest.mark.parametrize("expected", [300, None])
def test_a_slow_sensor_is_trusted_by_its_third_report_and_awaited_after_a_restart(expected):
    mode, engine, changes = ReportingMode(interval=expected), Engine(), []
    for time in range(3000):
        if time == 1510:
            saved, engine = engine.save(), Engine()
            engine.restore(saved, lambda _: ())
        if time % 300 == 0:
            engine.observe("plug", {"power": time}, mode=mode)
        changes += [(e.time, e.state) for e in engine.tick(time) if isinstance(e, SensorChange)]
    unknown_at_first = [(61, "absent"), (300, "probation")] * (expected is None)
    assert changes == [(0, "probation"), *unknown_at_first, (600, "trusted")]
