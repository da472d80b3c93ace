"""Late labels correct a number, and the correction fades when they stop."""

import numpy as np
import pytest

from iobt_edge.ensemble.correction import Correction
from iobt_edge.features.frames import Frames
from iobt_edge.kernels.correction import ERROR_RATES, FADE, LABEL_RATES, PRIOR_LABELS, RIDGE
from iobt_edge.kernels.vote import ANSWER, EVIDENCE, OUTCOME, new_votes
from iobt_edge.labels.examples import ExampleBatch
from tests.support.recordings import play, telling, wandering


def corrected(raw, truth, labelled, delay, block=10**9):
    """The numbers and their margins, when the labels of these frames come `delay` frames late."""
    correction, seqs, votes = Correction(reach=100), np.arange(len(raw)), new_votes(len(raw))
    votes[:, OUTCOME], votes[:, ANSWER], votes[:, EVIDENCE] = raw, raw, 1
    frames = Frames(labelled, labelled, 1.0 * labelled, np.empty((len(labelled), 0), np.float32))
    examples = ExampleBatch(frames, truth[labelled].astype(np.float32), labelled + delay)
    for start in range(0, len(raw), block):
        rows, arriving = slice(start, start + block), examples.arriving(start, start + block)
        correction.apply(seqs[rows], votes[rows], arriving)
    return np.array([votes[:, ANSWER], votes[:, EVIDENCE]])


def running_mean(values, rate):
    mean = 0.0
    for count, value in enumerate(values, 1):
        mean += max(rate, 1 / count) * (value - mean)
    return mean


def test_it_is_a_fading_ridge_regression_on_past_errors():
    raw, truth = np.random.default_rng(0).standard_normal((2, 60)).astype(np.float32).astype(float)
    raw -= 8  # so that the correction helps, and counts in full

    def inputs(frame):
        errors, labels = (truth - raw)[:frame], truth[:frame]
        rises = [labels[-1] - running_mean(labels, rate) for rate in LABEL_RATES]
        return [*(running_mean(errors, r) for r in ERROR_RATES), labels[-1] - raw[frame], *rises]

    past, fading = np.array([inputs(frame) for frame in range(1, 59)]), FADE ** np.arange(58)[::-1]
    products = past.T * fading @ past
    products += np.diag(products.diagonal() * (RIDGE + PRIOR_LABELS / fading.sum()))
    weights = np.linalg.solve(products, past.T * fading @ (truth - raw)[1:59])
    numbers, _ = corrected(raw, truth, np.arange(59), delay=0)
    assert numbers[59] == pytest.approx(raw[59] + weights @ inputs(59))


@pytest.mark.parametrize("every", [1, 50])
def test_it_removes_a_slow_bias_and_the_interval_follows(every):
    ratios, coverages = [], []
    for rng in map(np.random.default_rng, range(10)):
        raw = rng.standard_normal(8000)
        truth = raw + 3 + 0.02 * wandering(rng, 8000, 0.999) + 0.1 * rng.standard_normal(8000)
        numbers, margins = corrected(raw, truth, np.arange(0, 7950, every), delay=20)[:, 4000:]
        ratios.append(np.mean(abs(numbers - truth[4000:])) / np.mean(abs(raw - truth)))
        coverages.append(np.mean(abs(numbers - truth[4000:]) <= margins))
    assert max(ratios) < 0.15
    assert np.mean(coverages) > 0.85


def test_it_fades_when_labels_stop():
    raw = np.random.default_rng(0).standard_normal(1500)
    numbers, margins = corrected(raw, raw + 3, np.arange(0, 1000, 10), delay=20)
    assert numbers[1020] - raw[1020] == pytest.approx(3, abs=0.2)
    assert 0.2 < numbers[1060] - raw[1060] < 2
    assert (numbers[-1], margins[-1]) == pytest.approx((raw[-1], 1), abs=1e-4)


def test_numbers_are_the_same_for_any_block_size():
    raw, truth = np.random.default_rng(0).standard_normal((2, 300))
    whole, parts = (corrected(raw, truth, np.arange(0, 280, 3), 9, block) for block in (300, 7))
    assert whole.tolist() == parts.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_the_engine_follows_what_only_late_labels_show(seed):
    rng = np.random.default_rng(seed)
    level = rng.standard_normal(3000)
    truth = level + 0.1 * wandering(rng, 3000)
    columns = {name: telling(rng, level, 0.1) for name in "ab"}
    outcome = play(columns, [None] * 5 + truth[:-5].tolist(), delay=5, kind="regression")
    lines = outcome.predictions[1000:]
    errors = np.abs([(line.prediction, line.vote) for line in lines] - truth[1000:, None])
    corrected_error, vote_error = errors.mean(axis=0)
    assert corrected_error < 0.6 * vote_error
