"""Honest doubt, and the score to expect once labels stop."""

import numpy as np
import pytest

from tests.support.recordings import classes_in_runs, play, taught_until, telling, wandering

SEEDS = range(10)


def test_one_label_gives_little_confidence_and_says_why():
    readings = np.r_[20, 20, 20.1, 20, 1020]
    lines = play({"probe.t": readings}, ["on", *[None] * 4]).predictions
    assert (lines[2].prediction, lines[2].reason) == ("on", "only one class was taught")
    assert lines[2].confidence < 0.45


def test_readings_far_from_the_only_class_are_unfamiliar():
    readings = np.random.default_rng(0).standard_normal(30) + 1000 * (np.arange(30) >= 25)
    line = play({"probe.t": readings}, [None] * 20 + ["on"] + [None] * 9).predictions[-1]
    assert line.reason == "the readings are unlike anything taught"
    assert line.confidence < 0.05


@pytest.mark.parametrize(("runs", "reason"), [(2, "only 2 separate runs"), (8, None)])
def test_few_runs_give_less_confidence_and_no_expected_score(runs, reason):
    truth = np.repeat(np.arange(runs + 2) % 2, 50)
    columns = {name: telling(np.random.default_rng(0), truth, 0.1) for name in "ab"}
    outcome = play(columns, taught_until(truth, 50 * runs))
    line, expected = outcome.predictions[-1], outcome.selection.expected
    assert (line.reason and line.reason[:20]) == reason
    assert (line.confidence < 0.6) == (expected.score is None) == (runs == 2)
    assert expected.runs == {"0": runs // 2, "1": runs // 2}


def test_the_interval_covers_values_between_four_that_were_held():
    covered = []
    for rng in map(np.random.default_rng, SEEDS):
        truth = np.r_[np.repeat(rng.permutation([10, 20, 30, 40]), 100), np.linspace(10, 40, 300)]
        columns = {name: np.sqrt(truth) + 0.01 * rng.standard_normal(700) for name in "ab"}
        lines = play(columns, taught_until(truth, 400), kind="regression").predictions[480:]
        low, high = np.transpose([line.interval for line in lines])
        covered.append(np.mean((low <= truth[480:]) & (truth[480:] <= high)))
    assert np.mean(covered) > 0.9


def test_the_expected_score_is_near_the_real_one_where_neighbouring_frames_are_alike():
    """Each run has a level of its own, which held-out frames of the same run would give away."""
    scores = []
    for rng in map(np.random.default_rng, SEEDS):
        truth = classes_in_runs(rng, 6000, count=2, run=50)
        columns = {
            name: telling(rng, truth + np.repeat(rng.standard_normal(120), 50), 0.01)
            for name in "abc"
        }
        outcome = play(columns, taught_until(truth, 2000))
        scores.append(
            (outcome.selection.expected.score, outcome.accuracy(truth, slice(2000, None)))
        )
    expected, real = np.mean(scores, axis=0)
    assert real < 0.85
    assert expected == pytest.approx(real, abs=0.1)


def test_no_skill_is_expected_of_numbers_that_only_wander_alike():
    scores = []
    for rng in map(np.random.default_rng, SEEDS):
        columns = {name: rng.standard_normal(1500) for name in "abc"}
        outcome = play(columns, wandering(rng, 1500, 0.98).tolist(), kind="regression")
        scores.append(outcome.selection.expected.score)
    assert np.mean(scores) < 0.25
