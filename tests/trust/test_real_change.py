"""What really happens at a site quarantines nobody."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.settings import EngineSettings
from tests.support.recordings import classes_in_runs, play, taught_until, telling, wandering


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def site(rng, truth, sensors="abcdefg"):
    return {name: telling(rng, truth, 0.2) for name in sensors}


@pytest.mark.parametrize("seen_by", ["a", "abc", "abcdefg"])
def test_a_new_class_even_when_it_comes_back_unlabelled(rng, seen_by):
    truth = classes_in_runs(rng, 4000)
    new = np.r_[1500:1800, 3000:3400]
    truth[new] = 0
    columns = site(rng, truth)
    for name in seen_by:
        columns[name][new] += 6
    truth[new] = 3
    outcome = play(columns, taught_until(truth, 2000))
    assert not outcome.quarantined
    assert outcome.accuracy(truth, slice(3005, 3400)) > 0.98


def test_a_new_class_whose_labels_come_late_clears_the_sensor_that_saw_it(rng):
    truth = classes_in_runs(rng, 2400)
    truth[1500:] = 0
    columns = site(rng, truth)
    columns["a"][1500:] += 6
    truth[1500:] = 3
    outcome = play(columns, [None] * 200 + truth[:-200].tolist(), delay=200)
    assert outcome.states("a")[-1] == "trusted"
    assert outcome.accuracy(truth, slice(1900, None)) > 0.98


@pytest.mark.parametrize("sharing", ["abcde", "abcdefg"])
@pytest.mark.parametrize("change", [lambda x: x + 4, lambda x: 3 * x])
def test_a_change_that_most_sensors_share(rng, sharing, change):
    truth = classes_in_runs(rng, 3000)
    columns = site(rng, truth)
    for name in sharing:
        columns[name][1500:] = change(columns[name][1500:])
    assert not play(columns, taught_until(truth, 1000)).quarantined


@pytest.mark.parametrize(("frozen", "blamed"), [("abcdefg", ""), ("abcde", "abcde")])
def test_a_frozen_majority_is_blamed_only_if_others_go_on_moving(rng, frozen, blamed):
    truth = classes_in_runs(rng, 3000)
    columns = site(rng, truth)
    for name in frozen:
        columns[name][1500:] = columns[name][1500]
    assert play(columns, taught_until(truth, 1000)).quarantined == set(blamed)


def test_switches_and_lights_that_are_constant_by_right(rng):
    truth = classes_in_runs(rng, 5000)
    rows = np.arange(5000)
    columns = site(rng, truth) | {
        "alarm": 0.0 * rows,
        "valve": 1.0 * (rows > 2000),
        "door": 1.0 * ((rows < 500) & (rng.random(5000) < 0.3)),
        "hatch": 1.0 * ((abs(rows - 300) < 2) | (rows > 1200)),
        "lux": np.maximum(500 * np.sin(rows / 400) + rng.standard_normal(5000), 0),
        "thermostat": np.round(20 + np.sin(rows / 300), 1),
    }
    assert not play(columns, taught_until(truth, 1000)).quarantined


def test_sensors_with_no_peers_are_free_to_wander(rng):
    truth = classes_in_runs(rng, 5000)
    columns = site(rng, truth) | {f"w{number}": wandering(rng, 5000) for number in range(5)}
    assert not play(columns, taught_until(truth, 1000)).quarantined


@pytest.mark.parametrize("fault", [0.123, 99])
def test_it_never_quarantines_its_way_to_nothing(rng, fault):
    truth = classes_in_runs(rng, 3000)
    columns = site(rng, truth, "abcd")
    for place, column in enumerate(columns.values()):
        column[1000 + 300 * place :] = fault
    engine = Engine(EngineSettings(ranges={"*": (-5, 5)}))
    outcome = play(columns, taught_until(truth, 900), engine=engine)
    assert outcome.quarantined == set("abc")
    assert outcome.states("d")[-1] == "suspect"
    assert outcome.predictions[-1].prediction is not None
    assert outcome.predictions[-1].confidence < 0.7


@pytest.mark.parametrize("first_day", [0, 90, 200])
def test_no_healthy_sensor_stays_quarantined_in_a_year_of_days_and_seasons(first_day):
    rng, days = np.random.default_rng(first_day), np.arange(365 * 48) / 48

    def noise(size):
        return size * rng.standard_normal(len(days))

    season, sun = -np.cos(2 * np.pi * (days + first_day) / 365), -np.cos(2 * np.pi * days)
    busy = (days % 1 > 0.35) & (days % 1 < 0.7) & (days % 7 < 5)
    outside = 10 + 10 * season + 4 * sun + 0.2 * wandering(rng, len(days), 0.99)
    columns = {
        "north": outside + noise(0.3),
        "south": 0.9 * outside + noise(0.4),
        "humidity": 70 - 1.5 * outside + noise(2),
        "room": 20 + 0.15 * outside + busy + noise(0.15),
        "daylight": 500 * np.maximum(sun + 0.3 * season, 0) * (1 + noise(0.05)),
        "co2": 400 + 500 * busy + noise(30),
        "sound": 35 + 15 * busy + noise(2),
        "power": 2 + 5 * busy + 0.3 * np.maximum(15 - outside, 0) + noise(0.3),
        "motion": 1.0 * (busy & (rng.random(len(days)) < 0.7)),
        "barometer": 1000 + 0.9 * wandering(rng, len(days)),
    }
    outcome = play(columns, taught_until(1 * busy, 21 * 48), times=86_400 * days)
    for name in columns:
        out = np.array([name in line.distrusted for line in outcome.predictions])
        edges = np.flatnonzero(np.diff(np.r_[False, out, False]))
        assert (edges[1::2] - edges[::2]).max(initial=0) < 30 * 48, name
    assert np.mean([len(line.distrusted) for line in outcome.predictions]) < 0.02 * len(columns)
    assert outcome.accuracy(1 * busy, slice(21 * 48, None)) > 0.98
