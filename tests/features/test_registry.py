"""Columns and sensor numbers are reused, and nothing of their last holder is left."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import Prediction, SensorChange, SensorExpiry
from iobt_edge.features.registry import NONE, FeatureRegistry
from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.journal import Examples
from iobt_edge.protocol import Decision, Label, Refusal
from iobt_edge.settings import EngineSettings


def test_tables_grow_with_the_registry_and_reset_what_is_released():
    registry = FeatureRegistry(10, 100)
    by_column, by_sensor = registry.by_column([0.0, 7.0]), registry.by_sensor(-1)
    for number in range(9):
        entry = registry.add(f"s{number}", "xy", {"x.twice": "x"})
        by_column.array[list(entry.columns.values())] = by_sensor.array[entry.number] = number
    released = registry.release(np.array([3, 4, 5, 7]), keep=np.zeros(4, bool))
    assert released.sensors.tolist() == [1]
    assert by_sensor.array.tolist() == [0, -1, *range(2, 9)]
    assert by_column.array[:9, 1].tolist() == [0, 0, 0, 7, 7, 7, 2, 7, 2]
    assert registry.owners[:9].tolist() == [0, 0, 0, NONE, NONE, NONE, 2, NONE, 2]
    assert registry.features[5:9] == ["", "s2.x", "", "s2.x.twice"]
    assert registry.parents[[5, 8]].tolist() == [NONE, 6]


def test_names_are_bounded_and_a_refused_message_leaves_no_trace():
    engine = Engine(EngineSettings(max_sensors=2, max_features=3))
    engine.observe("a", {"x": 1, "y": 1})
    causes = []
    for sensor, channels in [("b", "xy"), ("b\0", "x"), ("b" * 201, "x"), ("c", "x"), ("d", "x")]:
        try:
            engine.observe(sensor, dict.fromkeys(channels, 1))
        except Refusal as refusal:
            causes.append(refusal.cause)
    assert causes == ["too_many_features", "bad_name", "bad_name", "too_many_sensors"]
    assert [event.sensor for event in engine.tick(0)[:-1]] == ["a", "c"]


@pytest.mark.parametrize("job_out", [False, True])
def test_a_quarantine_hides_no_sensor_that_comes_later_into_freed_columns(job_out):
    engine, rng = Engine(background=True), np.random.default_rng(0)

    def run(times, readings, teach=True):
        for time in times:
            for sensor, channels in readings(time % 2).items():
                engine.observe(sensor, {c: v + rng.normal(0, 0.01) for c, v in channels.items()})
            engine.tick(time)
            if teach:
                engine.label("default", Label(time % 2), time)

    def finish(jobs):
        for job in jobs:
            job.run()
            engine.finish(job)

    run(range(20), lambda _: {"a": dict.fromkeys("xyz", 0)})
    jobs = engine.take_jobs() if job_out else []
    engine.forget("a", 20)
    run(range(20, 40), lambda _: {"b": {"x": 0}}, teach=False)
    engine.decide("b", Decision.QUARANTINE, "", 40)
    run(range(40, 42), lambda _: {"b": {"x": 0}}, teach=False)
    run(range(42, 140), lambda level: {"b": {"x": 0}, "c": {"x": level}})
    finish(jobs)
    finish(engine.take_jobs())
    for time in 140, 141:
        run([time], lambda level: {"c": {"x": level}}, teach=False)
        assert engine.prediction().prediction == str(time % 2)


def test_a_label_straight_after_forgetting_teaches_the_sensor_that_took_the_column():
    engine = Engine()
    engine.observe("old", {"x": 1})
    engine.tick(0)
    engine.forget("old", 0)
    for time, level in enumerate([5, 9], 1):
        engine.observe("new", {"x": level})
        engine.label("default", Label(level), time - 0.5)
        engine.tick(time)
    engine.observe("new", {"x": 5})
    engine.tick(3)
    assert engine.prediction().prediction == "5"


def test_feed_keeps_each_value_in_its_own_column_after_forgetting():
    engine, features = Engine(journal=True), ["a.x", "b.x"]
    engine.feed(features, [0], [[1, 2]])
    engine.forget("a", 0)
    engine.observe("c", {"x": 3})
    engine.tick(1)
    engine.feed(features, [2], [[1, 2]], {"default": ["on"]})
    (entry,) = (entry for entry in engine.take_entries() if isinstance(entry, Examples))
    found = dict(zip(entry.features, entry.values[0], strict=True))
    readings = {name: x for name, x in found.items() if not is_from_time(name, found)}
    assert readings == {"a.x": 1, "b.x": 2, "c.x": 3}
    assert [found[f"{name}.mean_8s"] for name in readings] == list(readings.values())


@pytest.mark.parametrize("times", [[4, 6], [6, 5.5], [6, np.nan], [6, np.inf]])
def test_times_that_go_backwards_or_are_not_finite_are_refused_whole(times):
    engine = Engine()
    engine.feed(["a"], [5], [[1]])
    with pytest.raises(Refusal) as refusal:
        engine.feed(["a"], times, [[1], [2]], {"default": ["on", "off"]})
    assert refusal.value.cause == "bad_time"
    with pytest.raises(Refusal, match=r"time goes backwards, from 5\.0 to 4"):
        engine.tick(4)
    assert (engine.progress().next_seq, engine.task("default").classes) == (1, [])


@pytest.mark.parametrize("block", [1, 50, 2000])
def test_feed_and_tick_agree_on_the_clock_and_on_expiry(block):
    values = np.random.default_rng(0).random((2000, 3))
    values[100:1500, 0] = values[1:, 1] = values[300:400] = np.nan
    names, times = ["established", "passing", "steady"], 3600.0 * np.arange(2000)
    fed, ticked = (Engine(EngineSettings(period=3600)) for _ in range(2))
    from_feed, from_tick = [], []
    for start in range(0, 2000, block):
        from_feed += fed.feed(names, times[start : start + block], values[start : start + block])
    for time, row in zip(times.tolist(), values, strict=True):
        for name, value in zip(names, row, strict=True):
            ticked.observe(name, {"value": value})
        from_tick += ticked.tick(time, outage=np.isnan(row).all())

    assert fed.progress().listened == ticked.progress().listened == 1900 * 3600
    expiries = [event for event in from_feed if isinstance(event, SensorExpiry)]
    assert expiries == [(SensorExpiry(times[61], "passing")), SensorExpiry(times[920], names[0])]
    for kind in SensorChange, SensorExpiry, Prediction:
        assert [e for e in from_feed if isinstance(e, kind)] == [
            e for e in from_tick if isinstance(e, kind)
        ]


def test_nothing_that_was_said_of_a_forgotten_sensor_is_said_of_its_successor():
    engine, rng = Engine(background=True), np.random.default_rng(0)
    truth = rng.integers(2, size=300)
    values = np.column_stack([truth[:, None] + rng.normal(0, 0.1, (300, 3)), rng.random(300)])
    engine.feed(["a", "b", "c", "idle"], range(300), values, {"default": truth.tolist()})
    for job in engine.take_jobs():
        job.run()
        engine.finish(job)
    engine.tick(300)
    assert engine.selection("default").unneeded == ("idle",)
    engine.forget("a", 300)
    engine.forget("idle", 300)
    with pytest.raises(Refusal, match="no prediction to explain"):
        engine.task("default").explain()
    engine.feed(["new", "b", "c", "newer"], range(301, 340), rng.random((39, 4)))
    assert set() < engine.task("default").costs().without.keys() <= {"b", "c"}
    assert {"new", "newer"} <= set(engine.selection("default").reserve)
