"""The features that are named as the reason for an answer."""

import numpy as np
import pytest

from iobt_edge.ensemble.attribution import MAX_FACTORS
from iobt_edge.events import ClassChange
from iobt_edge.protocol import Label
from tests.support.recordings import engine_with, play, taught_until, telling

CLASSES = np.array(["idle", "heat", "spin"])


@pytest.fixture(autouse=True)
def no_features_from_time(monkeypatch):
    """They repeat much of a reading, so which of them is named would depend on the selection."""
    monkeypatch.setattr("iobt_edge.features.temporal.transform.offers_for", lambda *_, **__: [])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def machine(rng, *last):
    """Each class but `idle` shows on one sensor."""
    truth = np.append(rng.choice(CLASSES, 600), last)
    columns = {
        "heater.watts": 10 + 2000 * telling(rng, truth == "heat", 0.02),
        "drum.rpm": 900 * telling(rng, truth == "spin", 0.02),
        "room.celsius": 20 + rng.standard_normal(len(truth)),
    }
    return columns, taught_until(truth, 600)


def test_a_change_names_the_feature_that_tells_the_new_class_from_the_old(rng):
    columns, labels = machine(rng, *np.repeat(["idle", "heat", "idle", "spin"], 4))
    heats, stops, spins = (c.why[0] for c in play(columns, labels).of(ClassChange)[-3:])
    assert (heats.feature, heats.value) == (
        "heater.watts",
        pytest.approx(columns["heater.watts"][604]),
    )
    assert (heats.usual, heats.rival_usual) == pytest.approx((2010, 10), abs=10)
    assert (stops.usual, stops.rival_usual) == pytest.approx((10, 2010), abs=10)
    assert (spins.feature, spins.usual) == ("drum.rpm", pytest.approx(900, abs=10))


def test_only_a_few_features_are_named_and_each_is_nearer_to_its_class_than_to_the_rival(rng):
    changes = play(*machine(rng, "idle")).of(ClassChange)
    assert max(len(change.why) for change in changes) <= MAX_FACTORS
    assert sum(bool(change.why) for change in changes) > 300
    for change in changes:
        shares = [factor.effect for factor in change.why]
        assert shares == sorted(shares, reverse=True)
        assert sum(shares) <= 1 + 1e-9
        assert all(abs(f.value - f.usual) < abs(f.value - f.rival_usual) for f in change.why)


def test_explain_argues_against_the_class_that_came_closest(rng):
    columns, labels = machine(rng, "idle", "idle")
    columns["drum.rpm"][-1] = 100
    explained = play(columns, labels).engine.task("default").explain()
    assert (explained.prediction.prediction, explained.rival) == ("idle", "spin")
    assert explained.why[0][:2] == ("drum.rpm", 100)


def test_a_label_for_other_readings_leaves_the_latest_frame_explained_as_it_was(rng):
    columns, labels = machine(rng, "idle", "idle")
    engine, now = play(columns, labels).engine, len(labels)
    engine.observe("drum", {"rpm": 0})
    engine.tick(now)
    before = engine.task("default").explain()
    engine.observe("drum", {"rpm": columns["drum.rpm"].max()})
    engine.label("default", Label("spin"), now)
    assert engine.task("default").explain().votes == before.votes
    assert before.prediction.prediction == "idle"


def test_a_lost_sensor_is_not_named(rng):
    truth = rng.integers(2, size=700)
    columns = {
        name: telling(rng, truth, noise)
        for name, noise in zip("abc", (0.02, 0.2, 0.2), strict=True)
    }
    columns["a"][600:] = np.nan
    changes = play(columns, taught_until(truth, 500)).of(ClassChange)

    def named(start, stop):
        return {f.feature[0] for c in changes if start <= c.seq < stop for f in c.why}

    assert "a" in named(500, 600)
    assert named(620, 700) == {"b", "c"}


def test_with_one_class_or_no_prediction_there_is_nothing_to_name(rng):
    for labels in ["idle"] * 20, [None] * 20:
        explained = play({"a": rng.random(20)}, labels).engine.task("default").explain()
        assert (explained.why, explained.rival) == ((), None)


def test_for_a_number_it_says_how_far_each_feature_moves_it_from_the_mean(rng):
    columns = {f"{name}.x": np.append(rng.normal(5, 1, 1000), 6) for name in "abc"}
    truth = 3 * columns["a.x"] - 1.5 * columns["b.x"]
    outcome = play(columns, taught_until(truth, 1000), kind="regression")
    up, down, *rest = outcome.engine.task("default").explain().why
    assert up == ("a.x", 6, pytest.approx(5, abs=0.2), None, pytest.approx(3, abs=0.6))
    assert down == ("b.x", 6, pytest.approx(5, abs=0.2), None, pytest.approx(-1.5, abs=0.6))
    assert all(abs(factor.effect) < 0.3 for factor in rest)


def test_it_does_not_read_a_memory_that_a_refit_owns(rng):
    engine, (columns, labels) = engine_with(background=True), machine(rng, "idle")
    play(columns, labels, engine=engine)
    (job,) = engine.take_jobs()
    job.run()
    engine.finish(job)
    task = engine.task("default")
    task.reselect()
    assert engine.take_jobs()
    task.memories()[0].values[:] = np.nan
    rows = [[10, 0, 20]] * 4 + [[2010, 0, 20]] * 4
    events = engine.feed(list(columns), np.arange(601, 609), rows)
    (change,) = (event for event in events if isinstance(event, ClassChange))
    assert change.why[0].usual == pytest.approx(2010, abs=10)
    assert task.explain().why[0].usual == pytest.approx(2010, abs=10)
