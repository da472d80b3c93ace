"""Which members a task gets."""

from collections import Counter

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.settings import EngineSettings
from tests.support.recordings import classes_in_runs, play, taught_until, telling, wandering

SEEDS = range(10)


def features_of(outcome):
    return {feature for member in outcome.selection.members for feature in member.features}


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_members_differ_and_no_sensor_is_in_more_than_seven(kind):
    for rng in map(np.random.default_rng, SEEDS):
        truth = classes_in_runs(rng, 600)
        columns = {name: telling(rng, truth, 0.05 if name == "a" else 0.4) for name in "abcde"}
        members = play(columns, truth.tolist(), kind=kind).selection.members
        assert len({member.features for member in members}) >= 9
        assert max(Counter(name for member in members for name in member.sensors).values()) <= 7


def test_a_rare_class_gets_a_feature_of_its_own():
    recalls = []
    for rng in map(np.random.default_rng, SEEDS):
        common, rare = classes_in_runs(rng, 3000, 4), np.arange(3000) % 250 < 3
        columns = {f"s{number}.x": telling(rng, common, 0.6) for number in range(12)}
        columns["rare.x"] = telling(rng, rare, 0.1)
        truth = np.where(rare, 4, common)
        outcome = play(columns, taught_until(truth, 1900))
        assert "rare" in outcome.sensors_used
        recalls.append(outcome.accuracy(truth, np.flatnonzero(rare)[24:]))
    assert np.mean(recalls) > 0.8


@pytest.mark.parametrize(("runs", "length"), [(2, 400), (4, 300), (6, 300)])
def test_on_pure_noise_no_slow_feature_is_believed(runs, length):
    believed = []
    for rng in map(np.random.default_rng, range(20)):
        truth = np.repeat(np.arange(runs + 1) % 2, length)
        columns = {f"{name}.x": rng.standard_normal(len(truth)) for name in "abcd"}
        outcome = play(columns, taught_until(truth, runs * length))
        believed.append(not features_of(outcome) <= columns.keys())
    assert sum(believed) <= 1


def test_a_spread_that_tells_the_class_is_believed_from_two_runs():
    accuracies = []
    for rng in map(np.random.default_rng, SEEDS):
        truth = np.repeat(np.arange(4) % 2, 300)
        columns = {f"{name}.x": rng.standard_normal(1200) for name in "abcd"}
        columns["a.x"] *= 1 + 2 * truth
        outcome = play(columns, taught_until(truth, 600))
        assert any(name.startswith("a.x.spread_") for name in features_of(outcome))
        accuracies.append(outcome.accuracy(truth, slice(600, None)))
    assert np.mean(accuracies) > 0.85


def test_a_virtual_thermometer_follows_the_seasons_beyond_its_taught_range():
    shortfalls = []
    for rng in map(np.random.default_rng, SEEDS):
        hours = np.arange(3000)
        outside = 2 * np.sin(hours * np.pi / 12) + 0.1 * wandering(rng, 3000, 0.98)
        outside += np.maximum(hours - 1000, 0) / 100
        columns = {f"{name}.t": telling(rng, outside, 0.2) for name in "abc"}
        truth = 18 + 0.5 * outside
        engine = Engine(EngineSettings(period=3600, kind="regression"))
        outcome = play(columns, taught_until(truth, 1000), times=3600 * hours, engine=engine)
        errors = [line.prediction for line in outcome.predictions[2000:2300]] - truth[2000:2300]
        assert truth[2000:2300].min() > truth[:1000].max() + 1
        shortfalls.append(np.abs(errors).mean() / (truth[2000:2300].mean() - truth[:1000].max()))
    assert np.mean(shortfalls) < 0.25


def test_a_number_that_lags_its_input_is_predicted_from_the_lag():
    rng = np.random.default_rng(0)
    feed = rng.standard_normal(1500)
    truth = np.roll(feed, 6)
    outcome = play({"feed.x": feed}, taught_until(truth, 1000), kind="regression")
    assert "feed.x.lag_6s" in features_of(outcome)
    assert (
        np.abs([line.prediction for line in outcome.predictions[1100:]] - truth[1100:]).mean() < 0.1
    )
