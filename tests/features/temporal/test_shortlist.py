"""Which channels get features from their past."""

from collections import Counter

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.features.registry import MAX_OPTIONAL, FeatureRegistry
from iobt_edge.features.temporal.shortlist import SHARED, Shortlist
from iobt_edge.journal import Examples
from iobt_edge.protocol import ReportingMode
from iobt_edge.settings import EngineSettings, TaskSettings
from tests.support.features import features_now, from_time, rows_of
from tests.support.recordings import classes_in_runs, play, taught_until

SENSORS = [f"s{number}" for number in range(60)]


def join_one_by_one(engine, sensors, start=0):
    """The names of the features from time, once all have joined."""
    for time, sensor in enumerate(sensors, start):
        engine.observe(sensor, {"x": 1}, mode=ReportingMode(max_silence=1000))
        engine.tick(time)
    return from_time(features_now(engine, time))


def used(engine):
    return {name for member in engine.selection("default").members for name in member.features}


def small_engine(from_time=MAX_OPTIONAL, local_time=None):
    task = TaskSettings(members=3, memory=1024)
    settings = EngineSettings(history=256, tasks={"default": task})
    engine = Engine(settings, journal=True, local_time=local_time)
    engine.limit_features(10_000, "", from_time)
    return engine


def wide_site(channels, rows):
    """All wander, and the last is noisier in class 1."""
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(rows) % 2, rng.integers(20, 60, rows))[:rows]
    values = rng.normal(size=(rows, channels)) + rng.normal(0, 0.3, (rows, channels)).cumsum(axis=0)
    values[:, -1] += 4 * truth * rng.normal(size=rows)
    return truth, {f"s{place // 10}.c{place}": values[:, place] for place in range(channels)}


def test_sensors_that_join_late_get_their_share():
    names = join_one_by_one(Engine(journal=True), SENSORS)
    counts = Counter(name.split(".")[0] for name in names)
    assert min(counts[sensor] for sensor in SENSORS) == SHARED // len(SENSORS)
    assert len(names) <= MAX_OPTIONAL


@pytest.mark.parametrize("order", [SENSORS, SENSORS[::-1]])
def test_the_same_features_return_after_a_restart_in_any_order(order):
    engine, successor = Engine(journal=True), Engine(journal=True)
    names = join_one_by_one(engine, SENSORS)
    successor.restore(engine.save(), lambda _: (), offset=-5000)  # the held values have lapsed
    assert join_one_by_one(successor, order) == names


def test_newcomers_take_no_feature_from_a_member():
    rng, engine = np.random.default_rng(0), small_engine(from_time=120)
    truth = classes_in_runs(rng, 1500, count=2, run=60)
    columns = {f"{name}.x": rng.normal(size=1500) * (1 + 2 * truth) for name in "abc"}
    play(columns, truth.tolist(), engine=engine)
    names = [*columns, *(f"new{number}.x" for number in range(400))]
    before = used(engine)
    engine.feed(names, [1500], np.ones((1, len(names))))
    kept = {name for name in features_now(engine, 1500) if not name.startswith("new")}
    assert before <= kept
    assert len(columns) * 3 < len(kept) <= len(columns) * 3 + len(before)


def test_a_channel_whose_spread_tells_the_class_is_found_among_a_thousand():
    truth, columns = wide_site(1000, 2000)
    outcome = play(columns, taught_until(truth, 1500), engine=small_engine())
    first = rows_of(outcome.engine.take_entries()[:1])[0]
    assert "s99.c999.spread_8s" in used(outcome.engine) - first.keys()
    assert len(from_time(features_now(outcome.engine, 2000))) <= SHARED


@pytest.mark.parametrize(("channels", "limit"), [(300, MAX_OPTIONAL), (40, 30)])
def test_a_channel_that_has_left_the_shortlist_stays_off_it_after_a_restart(channels, limit):
    truth, columns = wide_site(channels, 700)
    engine, successor = (small_engine(each, local_time=np.copy) for each in (limit, MAX_OPTIONAL))
    play(columns, truth, engine=engine)
    journal = [entry for entry in engine.take_entries() if isinstance(entry, Examples)]
    now = sorted(from_time(engine.editor.features))
    assert from_time(journal[0].features) - set(now)

    successor.restore(engine.save(), lambda _: journal)
    assert sorted(from_time(successor.editor.features)) == now
    np.testing.assert_array_equal(*(e.task("default").remembered(now) for e in (engine, successor)))


@pytest.mark.parametrize(("rank", "promoted"), [(15, True), (16, False)])
def test_the_shortlist_changes_only_for_one_of_the_very_best(rank, promoted):
    registry = FeatureRegistry(max_sensors=1, max_features=300)
    registry.add("s", [f"c{number}" for number in range(300)], {})
    shortlist = Shortlist(registry, ["mean", "spread"])
    shortlist.fill()
    assert 299 not in registry.parents
    evidence = np.zeros((2, len(registry.features)))
    evidence[0, :rank], evidence[0, 299] = 20, 10
    assert bool(len(shortlist.rotate(evidence, np.empty(0, np.int64)))) == promoted


def test_rotation_is_the_same_for_any_block_size():
    truth, columns = wide_site(40, 700)
    outcomes = [play(columns, truth, block, 3, engine=small_engine(30)) for block in (700, 37)]
    first, second = (rows_of(outcome.engine.take_entries()) for outcome in outcomes)
    assert first[0].keys() != first[-1].keys()
    assert first == second
    assert outcomes[0].predictions == outcomes[1].predictions
