"""The predicted class changes only on evidence, and short classes survive."""

import numpy as np
import pytest

from iobt_edge.ensemble.steady import SteadyClass
from iobt_edge.events import ClassChange
from iobt_edge.kernels.vote import ANSWER, new_votes
from tests.support.recordings import classes_in_runs, play, taught_until, telling

SEEDS = range(10)


def changes_in(codes):
    return np.count_nonzero(np.diff(codes))


def with_blips(rng, truth, share=0.03):
    """Two classes. The vote is wrong, and sure of it, for three frames at a time."""
    return truth ^ np.repeat(rng.random(len(truth) // 3) < share, 3)


def answers_to(votes, run_lengths, least_frames=0, block=10**9):
    steady, certain = SteadyClass(), np.eye(len(run_lengths))[votes]
    held, lengths = new_votes(len(votes)), np.array(run_lengths, float)
    for start in range(0, len(votes), block):
        rows = slice(start, start + block)
        steady.apply(held[rows], certain[rows], lengths, least_frames)
    return held[:, ANSWER]


@pytest.mark.parametrize("taught_length", [1500, 0])  # single labels give none
def test_blips_in_long_runs_are_ignored_once_they_are_known(taught_length):
    truth = np.repeat(np.arange(10) % 2, 1500)
    for rng in map(np.random.default_rng, SEEDS):
        answers = answers_to(votes := with_blips(rng, truth), [taught_length] * 2)
        assert changes_in(votes[3000:]) > 150
        assert changes_in(answers[3000:]) <= 2 * changes_in(truth[3000:])
        assert np.mean(answers == truth) > 0.97


def test_a_clean_vote_is_followed_at_once():
    truth = np.repeat(np.arange(10) % 2, 1500)
    assert answers_to(truth, [1500, 1500]).tolist() == truth.tolist()


def test_a_short_class_survives_among_long_and_choppy_ones():
    truth = np.repeat(np.arange(10) % 2, 1500)
    votes = with_blips(np.random.default_rng(0), truth)
    votes[short := np.arange(len(truth)) % 700 >= 698] = 2
    assert (answers_to(votes, [1500, 1500, 2])[short] == 2).all()


def test_a_new_class_must_lead_for_the_frames_that_are_asked():
    votes = np.repeat([0, 1, 0, 1], [20, 4, 20, 20])
    assert answers_to(votes, [20, 20], least_frames=5).tolist() == [0] * 48 + [1] * 16


def test_answers_are_the_same_for_any_block_size():
    votes = with_blips(np.random.default_rng(0), np.repeat(np.arange(6) % 2, 300), 0.1)
    assert answers_to(votes, [300, 300], block=7).tolist() == answers_to(votes, [300, 300]).tolist()


def test_a_washing_machine_finishes_once_for_each_wash():
    finishes = []
    for rng in map(np.random.default_rng, SEEDS):
        running = np.repeat(np.arange(13) % 2, 600)
        pauses = np.repeat(rng.random(len(running) // 6) < 0.3, 6)  # the drum rests
        power = np.round(1 + running * ~pauses * rng.uniform(50, 400, len(running)))
        outcome = play({"plug.power": power}, taught_until(running, 3000))
        finishes.append(
            sum(each.time > 3000 and each.new == "0" for each in outcome.of(ClassChange))
        )
    assert min(finishes) >= 4  # as many as there are
    assert np.mean(finishes) <= 6


def test_with_no_hold_the_prediction_is_the_vote():
    truth = classes_in_runs(rng := np.random.default_rng(0), 3000, run=200)
    columns = {name: telling(rng, truth, 3) for name in "ab"}
    steady, raw = (play(columns, taught_until(truth, 2000), hold=hold) for hold in (None, 0))
    votes = [line.vote for line in raw.predictions]
    assert [line.prediction for line in raw.predictions] == votes
    assert [line.vote for line in steady.predictions] == votes
    assert [line.prediction for line in steady.predictions] != votes
