"""How a quarantine ends."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import Selection
from iobt_edge.journal import Examples
from iobt_edge.settings import EngineSettings
from tests.support.recordings import play, taught_until, telling
from tests.trust.sites import ONSET, TAUGHT, first, memory_of, rate, run, site

RESUMED = ONSET + 200  # when labels come again, after the fault has been found


def labelled_again(truth, until):
    labels = taught_until(truth, until)
    labels[TAUGHT:RESUMED] = [None] * (RESUMED - TAUGHT)
    return labels


@pytest.mark.parametrize("lasted", [200, 500])
@pytest.mark.usefixtures("no_features_from_time")
@pytest.mark.slow
def test_a_mended_sensor_is_trusted_within_100_frames_however_long_it_was_out(lasted):
    def back(rng):
        truth, columns = site(rng, ONSET + lasted + 100)
        columns["best.x"][ONSET : ONSET + lasted] += 5
        outcome = run(columns, truth)
        return outcome.states("best")[-3:] == ["quarantined", "probation", "trusted"]

    assert rate(back) >= 0.9


@pytest.mark.usefixtures("no_features_from_time")
def test_an_error_that_lasts_half_the_sites_age_is_only_a_suspicion():
    def demoted(rng):
        truth, columns = site(rng, 2100)
        columns["best.x"][ONSET:] += 5
        outcome = run(columns, truth)
        *_, caught, last = outcome.changes("best")
        states = caught.state, last.state, last.confirmed
        right = outcome.accuracy(truth, slice(-100, None)) > 0.95
        return states == ("quarantined", "suspect", False) and last.time > 1.5 * ONSET and right

    assert rate(demoted) >= 0.9


@pytest.mark.usefixtures("no_features_from_time")
def test_a_fault_keeps_its_reason_through_a_spell_of_error_codes():
    def kept(rng):
        _, columns = site(rng, 1700)
        columns["best.x"][ONSET:] += 5
        columns["best.x"][1400:1600] = -9999
        change = run(columns).changes("best")[-1]
        assert "nan" not in change.reason
        return (change.state, change.kind) == ("quarantined", "offset")

    assert rate(kept) >= 0.9


def test_a_sensor_that_keeps_dropping_out_does_not_make_the_ensemble_thrash():
    truth, columns = site(np.random.default_rng(0), 9000)
    rows = np.arange(9000)
    columns["best.x"][(rows > ONSET) & (rows % 250 < 100)] = np.nan
    outcome = play(columns, taught_until(truth, TAUGHT))
    uses = [
        any("best" in member.sensors for member in selection.members)
        for selection in outcome.of(Selection)
        if selection.time > ONSET
    ]
    assert 1 <= np.count_nonzero(np.diff([True, *uses])) <= 10  # of 60 comings and goings
    assert outcome.accuracy(truth, slice(3000, None)) > 0.98


@pytest.mark.parametrize("change", [lambda x: x + 4, lambda x: 1.8 * x + 32])
@pytest.mark.slow
def test_a_sensor_recalibrated_for_good_is_relearned_from_new_labels(change):
    def relearned(rng):
        truth, columns = site(rng, 2300)
        columns["best.x"][ONSET:] = change(columns["best.x"][ONSET:])
        for name in "bcde":
            columns[f"{name}.x"][2200:] = np.nan
        outcome = play(columns, labelled_again(truth, 2200), members=3)
        last = outcome.changes("best")[-1]
        right = outcome.accuracy(truth, slice(2230, None)) > 0.98
        return last.state == "trusted" and "relearned" in last.reason and right

    assert rate(relearned) >= 0.9


@pytest.mark.slow
def test_labels_that_were_taken_back_do_not_count_towards_relearning():
    def starts_again(rng):
        truth, columns = site(rng, 2250)
        columns["best.x"][ONSET:] += 5
        labels = labelled_again(truth, 2250)
        engine = Engine(EngineSettings(tasks={"default": {"members": 3}}), journal=True)

        def state_after(start, end):
            part = {name: values[start:end] for name, values in columns.items()}
            play(part, labels[start:end], times=np.arange(start, end), engine=engine)
            return engine.sensors()[0].change.state

        state_after(0, RESUMED)
        kept = [entry for entry in engine.take_entries() if isinstance(entry, Examples)]
        state_after(RESUMED, RESUMED + 250)
        engine.relearn("default", kept)
        states = state_after(RESUMED + 250, RESUMED + 700), state_after(RESUMED + 700, 2250)
        return states == ("quarantined", "trusted")

    assert rate(starts_again) >= 0.9


@pytest.mark.usefixtures("no_features_from_time")
def test_labels_do_not_readmit_a_sensor_that_is_still_noisy():
    def kept_out(rng):
        truth, columns = site(rng, 2300)
        columns["best.x"][ONSET:] += 5 * rng.standard_normal(2300 - ONSET)
        outcome = play(columns, labelled_again(truth, 2300), members=3)
        last = outcome.changes("best")[-1]
        unlearned = np.isnan(memory_of(outcome)[-500:, 0]).all()
        return last == first(outcome, "best", "quarantined") and unlearned

    assert rate(kept_out) >= 0.9


@pytest.mark.parametrize(("shift", "ends_early"), [(1.5, True), (8, False)])
@pytest.mark.usefixtures("no_features_from_time")
def test_a_quarantine_ends_early_if_the_readings_are_within_their_past_range(shift, ends_early):
    def as_expected(rng):
        level = np.concatenate([rng.uniform(-3, 3, 1200), rng.uniform(-3, 1.5, 450)])
        columns = {name: telling(rng, level, 0.02) for name in "abcde"}
        columns["a"][1200:] += shift
        states = run(columns).states("a")
        return "quarantined" in states and (states[-1] != "quarantined") == ends_early

    assert rate(as_expected) >= 0.85
