"""The kernel that steadies a class, against a plain oracle that keeps whole lists of runs."""

from itertools import groupby

import numpy as np
import pytest

from iobt_edge.kernels import steady
from iobt_edge.kernels.steady import BLIPS_COVERED, FADE, LEAD, MAX_DELAY, MIN_LEAD, POOLING
from iobt_edge.kernels.vote import ANSWER, EVIDENCE, new_votes


def faded_sum(values):
    return sum(value * FADE**age for age, value in enumerate(reversed(values)))


def span_of(winners, answers, taught):
    """The frames to average, from the runs of the latest winner that have ended."""
    runs = [list(rows) for _, rows in groupby(range(len(winners)), winners.__getitem__)]
    own = [rows for rows in runs[:-1] if winners[rows[0]] == winners[-1]]
    usual, lengths = taught[winners[-1]], [len(rows) for rows in own]
    blips = [
        len(rows) * (len(rows) < MAX_DELAY * usual and [None, *answers][rows[0]] != winners[-1])
        for rows in own
    ]
    mean_run = faded_sum(lengths) / max(faded_sum([1] * len(own)), 1)
    mean_blip = faded_sum(blips) / max(faded_sum(np.sign(blips)), 1)
    limit = MAX_DELAY * min(usual - mean_run, taught[answers[-1]])
    return max(min(limit, BLIPS_COVERED * mean_blip), 1)


def oracle(votes, taught, certain, least_frames):
    winners, answers, leaders, shares, mean = votes.argmax(axis=1).tolist(), [], [], [], 0
    for row, vote in enumerate(votes):
        at_once = not row or vote.max() >= certain
        span = 1 if at_once else span_of(winners[: row + 1], answers, taught)
        mean = mean + (vote - mean) / span
        best = mean.argmax()
        answer = answers[-1] if row else best
        leads = mean[best] > mean[answer] + max(LEAD * (1 - 1 / span), MIN_LEAD)
        leaders.append(best if leads else None)
        if leads and leaders[-least_frames:] == [best] * least_frames:
            answer = best
        answers.append(answer)
        pooled = mean ** (span**POOLING)
        shares.append(pooled[answer] / pooled.sum())
    return answers, shares


@pytest.mark.parametrize(("seed", "certain", "least_frames"), [(0, 2, 1), (1, 0.9, 1), (2, 2, 4)])
def test_it_equals_the_oracle(seed, certain, least_frames):
    rng, taught = np.random.default_rng(seed), [200, 80, 30]
    truth = np.repeat(rng.integers(3, size=12), 40)
    votes = np.array([rng.dirichlet(0.5 + 1.5 * np.eye(3)[code]) for code in truth])
    classes, runs = np.zeros(3, steady.CLASS_RUNS), np.zeros(4, steady.RUN)
    runs["code"], held = steady.NO_CLASS, new_votes(len(truth))
    steady.hold(classes, runs, votes, np.array(taught, float), float(certain), least_frames, held)
    answers, shares = held[:, ANSWER], held[:, EVIDENCE]

    expected = oracle(votes, taught, certain, least_frames)
    assert answers.tolist() == expected[0] != votes.argmax(axis=1).tolist()
    np.testing.assert_allclose(shares, expected[1])
