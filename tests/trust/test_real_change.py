"""What really happens at a site quarantines nobody."""

import numpy as np
import pytest

from iobt_edge.events import SiteChange
from tests.support.recordings import classes_in_runs, play, taught_until, telling, wandering
from tests.trust.sites import ONSET, ROWS, rate, run


def site(rng, truth):
    return {name: telling(rng, truth, 0.2) for name in "abcdefg"}


@pytest.mark.parametrize("seen_by", ["a", "abc"])
@pytest.mark.usefixtures("no_features_from_time")
def test_a_taught_class_is_not_held_against_the_sensors_that_see_it(seen_by):
    def believed(rng):
        truth, new = classes_in_runs(rng, ROWS), np.r_[700:800, ONSET:ROWS]
        truth[new] = 0
        columns = site(rng, truth)
        for name in seen_by:
            columns[name][new] += 6
        truth[new] = 3
        outcome = run(columns, truth, 900)
        return not outcome.quarantined and outcome.accuracy(truth, slice(ONSET + 5, None)) > 0.98

    assert rate(believed) >= 0.95


def test_a_new_class_whose_labels_come_late_clears_the_sensor_that_saw_it():
    def cleared(rng):
        truth = classes_in_runs(rng, 1800)
        truth[ONSET:] = 0
        columns = site(rng, truth)
        columns["a"][ONSET:] += 6
        truth[ONSET:] = 3
        labels = [None] * 200 + truth[:-200].tolist()
        labels[800 : ONSET + 200] = [None] * (ONSET - 600)
        outcome = play(columns, labels, delay=200, members=3)
        states, right = outcome.states("a"), outcome.accuracy(truth, slice(1600, None)) > 0.98
        return "quarantined" in states and states[-1] == "trusted" and right

    assert rate(cleared) >= 0.9


@pytest.mark.parametrize(
    ("sharing", "change"), [("abc", lambda x: x + 4), ("abcde", lambda x: 3 * x)]
)
@pytest.mark.usefixtures("no_features_from_time")
def test_a_change_that_many_sensors_share_is_an_unfamiliar_state(sharing, change):
    def published(rng):
        truth = classes_in_runs(rng, 2100)
        columns = site(rng, truth)
        for name in sharing:
            columns[name][ONSET:1500] = change(columns[name][ONSET:1500])
        outcome = run(columns, truth)
        if outcome.quarantined or len(changes := outcome.of(SiteChange)) != 2:
            return False
        began, ended = changes
        assert outcome.predictions[int(began.time) + 1].reason
        return len(set(began.sensors) & set(sharing)) >= 3 and not ended.sensors

    assert rate(published) >= 0.85


@pytest.mark.usefixtures("no_features_from_time")
def test_switches_and_lights_that_are_constant_by_right():
    def calm(rng):
        truth, rows = classes_in_runs(rng, 3000), np.arange(3000)
        columns = site(rng, truth) | {
            "alarm": 0.0 * rows,
            "valve": 1.0 * (rows > 2000),
            "door": 1.0 * ((rows < 500) & (rng.random(3000) < 0.3)),
            "hatch": 1.0 * ((abs(rows - 300) < 2) | (rows > 1200)),
            "lux": np.maximum(500 * np.sin(rows / 400) + rng.standard_normal(3000), 0),
            "thermostat": np.round(20 + np.sin(rows / 300), 1),
        }
        return not run(columns, truth).quarantined

    assert rate(calm) >= 0.95


@pytest.mark.usefixtures("no_features_from_time")
@pytest.mark.slow
def test_sensors_with_no_peers_are_free_to_wander():
    def calm(rng):
        truth = classes_in_runs(rng, 3000)
        columns = site(rng, truth) | {f"w{number}": wandering(rng, 3000) for number in range(5)}
        return not run(columns, truth).quarantined

    assert rate(calm) >= 0.95


def a_year(rng):
    """Of days and seasons, by the hour."""
    first_day, days = rng.integers(365), np.arange(365 * 24) / 24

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
    return 1 * busy, columns


@pytest.mark.slow
def test_seasons_quarantine_nobody():
    def calm(rng):
        busy, columns = a_year(rng)
        outcome = play(columns, taught_until(busy, 21 * 24), times=3600 * np.arange(len(busy)))
        assert not outcome.quarantined
        return outcome.accuracy(busy, slice(21 * 24, None)) > 0.98

    assert rate(calm) >= 0.85


@pytest.mark.usefixtures("no_features_from_time")
def test_a_label_clears_the_flat_lines_of_a_part_of_the_site_that_has_stopped():
    def cleared(rng):
        truth = classes_in_runs(rng, 700)
        columns, labels = site(rng, truth), [None] * 700
        for name in "abcd":
            columns[name][500:] = 0.5
        labels[600] = "stopped"
        outcome = play(columns, labels, members=3)
        return [outcome.predictions[row].distrusted for row in (599, 605)] == [tuple("abcd"), ()]

    assert rate(cleared) >= 0.95
