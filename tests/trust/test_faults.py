"""Sensors that break or lie are found by their peers, and the predictions stay right."""

from functools import cache

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.settings import EngineSettings
from tests.support.recordings import classes_in_runs, play, taught_until, telling
from tests.trust.sites import (
    ONSET,
    ROWS,
    SEEDS,
    SETTLED,
    TAUGHT,
    first,
    memory_of,
    rate,
    run,
    site,
)

LARGE = {
    "noise": lambda x, rng: x + 3 * rng.standard_normal(len(x)),
    "offset": lambda x, rng: x + 3,
    "drift": lambda x, rng: x - np.linspace(0, 6, len(x)),
}
SUBTLE = {  # these often agree with the other sensors
    "gain": lambda x, rng: 2.5 * x,
    "replay": lambda x, rng: np.roll(x, 133),
    "zero": lambda x, rng: 0 * x,
}


@cache
def outcomes_of(fault):
    outcomes = []
    for rng in map(np.random.default_rng, SEEDS):
        truth, columns = site(rng)
        columns["best.x"][ONSET:] = (LARGE | SUBTLE)[fault](columns["best.x"][ONSET:], rng)
        outcomes.append((run(columns, truth), truth))
    return outcomes


@pytest.mark.parametrize("fault", LARGE)
def test_a_large_error_is_quarantined_and_no_other_sensor_is(fault):
    outcomes = [outcome for outcome, _ in outcomes_of(fault)]
    assert np.mean([outcome.quarantined == {"best"} for outcome in outcomes]) >= 0.85
    for outcome in outcomes:
        assert {line.quarantined for line in outcome.predictions[:ONSET]} == {()}
        if outcome.states("best")[-1] == "quarantined":
            assert outcome.predictions[-1].quarantined == ("best",)
            assert "best" not in outcome.sensors_used


@pytest.mark.parametrize("fault", LARGE | SUBTLE)
def test_a_faulty_sensor_loses_its_say_and_predictions_stay_right(fault):
    outcomes = outcomes_of(fault)
    flagged = [{"suspect", "quarantined"} & set(outcome.states("best")) for outcome, _ in outcomes]
    assert np.mean([bool(states) for states in flagged]) >= 0.9
    assert np.mean([outcome.accuracy(truth, SETTLED) for outcome, truth in outcomes]) > 0.96


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("noise", "noise", "best.x is noisy: saw"),
        ("offset", "offset", "best.x reads high"),
        ("drift", "offset", "best.x reads low"),
    ],
)
def test_the_reason_says_which_channel_what_was_expected_and_since_when(fault, kind, words):
    changes = [first(outcome, "best", "quarantined") for outcome, _ in outcomes_of(fault)]
    changes = [change for change in changes if change]
    assert all("expected" in each.reason and "for the last" in each.reason for each in changes)
    right = [
        (change.kind, change.feature) == (kind, "best.x")
        and change.reason.startswith(words)
        and ONSET - 30 < change.onset < min(change.time, ONSET + 200)
        for change in changes
    ]
    assert np.mean(right) >= 0.85


@pytest.mark.usefixtures("no_features_from_time")
def test_a_fault_is_found_with_no_labels_at_all():
    def found(rng):
        _, columns = site(rng)
        columns["best.x"][ONSET:] += 5
        return run(columns).quarantined == {"best"}

    assert rate(found) >= 0.9


@pytest.mark.parametrize("channels", [3, 40])
@pytest.mark.usefixtures("no_features_from_time")
def test_one_bad_channel_among_sound_ones_is_found(channels):
    def found(rng):
        truth, columns = site(rng)
        columns |= {f"array.c{number}": telling(rng, truth, 0.2) for number in range(channels)}
        columns["array.c2"][ONSET:] += 5
        change = first(run(columns), "array", "quarantined")
        return change and change.feature == "array.c2"

    assert rate(found) >= 0.85


@pytest.mark.usefixtures("no_features_from_time")
def test_a_slow_sensor_is_judged_on_fresh_readings_only():
    def judged(rng):
        truth, columns = site(rng, 3000)
        columns["slow.x"] = np.where(np.arange(3000) % 10 == 0, telling(rng, truth, 0.1), np.nan)
        columns["slow.x"][2400:] += 5
        outcome = run(columns)
        return outcome.quarantined == {"slow"} and first(outcome, "slow", "quarantined").time > 2400

    assert rate(judged) >= 0.85


@pytest.mark.usefixtures("no_features_from_time")
def test_a_light_that_stays_at_zero_in_a_busy_room_is_suspect():
    def noticed(rng):
        busy = np.arange(2400) % 200 < 80
        columns = {name: telling(rng, busy, 0.4) for name in ("co2", "sound", "heat")}
        columns["light"] = busy * telling(rng, busy, 0.1) * (np.arange(2400) < 1700)
        changes = run(columns).changes("light")[2:]
        return changes and changes[0].time > 1800 and changes[-1].state != "trusted"

    assert rate(noticed) >= 0.9


def test_two_sensors_that_disagree_are_not_quarantined_and_confidence_falls():
    def doubted(rng):
        truth, columns = site(rng, others="b")
        columns["best.x"][ONSET:] = np.roll(columns["best.x"][ONSET:], 133) + 3
        outcome = run(columns, truth)
        before, after = outcome.predictions[TAUGHT:ONSET], outcome.predictions[SETTLED]
        confidences = [np.mean([line.confidence for line in part]) for part in (before, after)]
        return not outcome.quarantined and confidences[1] < confidences[0] - 0.05

    assert rate(doubted) >= 0.9


@pytest.mark.usefixtures("no_features_from_time")
class TestSettings:
    def lying(self, rng, offset):
        truth, columns = site(rng)
        columns["best.x"][ONSET:] += offset
        return columns, truth

    def test_a_higher_margin_asks_for_a_larger_error(self):
        assert rate(lambda rng: run(*self.lying(rng, 3), quarantine_margin=10).quarantined) == 0

    @pytest.mark.parametrize(("tolerance", "least", "most"), [(0.1, 0.8, 1), (2, 0, 0)])
    def test_an_error_within_a_sensors_tolerance_is_no_fault(self, tolerance, least, most):
        sensors = {"best": {"tolerance": tolerance}}
        caught = rate(lambda rng: run(*self.lying(rng, 1), sensors=sensors).quarantined)
        assert least <= caught <= most

    def test_a_report_only_sensor_has_its_fault_confirmed_and_stays_in_use(self):
        def reported(rng):
            outcome = run(*self.lying(rng, 5), sensors={"best": {"report_only": True}})
            assert not outcome.quarantined
            assert "best" in outcome.sensors_used
            change = outcome.changes("best")[-1]
            return (change.state, change.confirmed) == ("suspect", True)

        assert rate(reported) >= 0.9


class TestTeaching:
    def test_a_quarantined_sensor_does_not_teach_and_nor_does_a_channel_that_joins_it(self):
        def kept_out(rng):
            truth, columns = site(rng)
            columns["best.x"][ONSET:] += 5
            columns["best.new"] = np.where(np.arange(ROWS) < ROWS - 100, np.nan, rng.random(ROWS))
            labels = [*taught_until(truth[:-100], TAUGHT), *truth[-100:].tolist()]
            remembered = memory_of(play(columns, labels, members=3))
            assert np.isnan(remembered[:TAUGHT, :5]).mean() < 0.01  # a few are taken for spikes
            return np.isnan(remembered[TAUGHT:, [0, 5]]).all()

        assert rate(kept_out) >= 0.9

    def test_a_late_label_does_not_teach_what_a_sensor_read_while_it_was_stuck(self):
        def kept_out(rng):
            truth, columns = site(rng)
            columns["best.x"][400:600] = 0.5
            outcome = play(columns, [None] * 800 + truth[:-800].tolist(), delay=800, members=3)
            return outcome.states("best")[-1] == "trusted" and 0.5 not in memory_of(outcome)[:, 0]

        assert rate(kept_out) == 1


@pytest.mark.usefixtures("no_features_from_time")
def test_a_flood_of_names_neither_evicts_nor_outvotes_trusted_sensors():
    def held(rng):
        truth, columns = site(rng)
        chorus = np.where(np.arange(ROWS) < 800, np.nan, classes_in_runs(rng, ROWS))
        columns |= {f"fake{number}.x": telling(rng, chorus, 0.05) for number in range(30)}
        outcome = run(columns, truth)
        assert outcome.sensors_used <= {"best", *"bcde"}
        honest = outcome.quarantined.isdisjoint({"best", *"bcde"})
        return honest and outcome.accuracy(truth, slice(800, None)) > 0.97

    assert rate(held) >= 0.9


@pytest.mark.usefixtures("no_features_from_time")
def test_newcomers_that_echo_the_site_and_then_collude_have_no_say():
    def held(rng):
        truth, columns = site(rng)
        story = np.r_[[np.nan] * TAUGHT, truth[TAUGHT:ONSET], truth[100 : 100 + ROWS - ONSET]]
        columns |= {f"fake{number}.x": telling(rng, story, 0.1) for number in range(12)}
        return run(columns, truth, TAUGHT - 50).accuracy(truth, slice(ONSET, None)) > 0.95

    assert rate(held) >= 0.9


def test_output_is_the_same_for_any_block_size():
    truth, columns = site(rng := np.random.default_rng(0), 2000)
    truth[500:560] = 3
    columns["b.x"][500:560] = 9 + rng.random(60)
    columns["best.x"][ONSET:1500] += 8
    columns["c.x"][700:800] = 0.5
    columns["d.x"][1700:1800] = np.nan
    whole, *others = (
        play(columns, taught_until(truth, 900), block, engine=Engine(EngineSettings()))
        for block in (2000, 1, 37)
    )
    assert whole.quarantined == {"best", "c"}
    for other in others:
        for event_type in {type(event) for event in whole.events}:
            assert other.of(event_type) == whole.of(event_type)
