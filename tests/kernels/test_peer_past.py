"""The kernels that sample and describe the site's past, against plain NumPy."""

from itertools import pairwise

import numpy as np
import pytest

from iobt_edge.kernels.trust import past as kernels
from iobt_edge.kernels.trust.reference import add_rounds, add_to_sample, choose_slots
from iobt_edge.trust.detector import Window


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def series(rng):
    """Ordinary, with an outlier, with a few values, and nearly constant. Each has gaps."""
    series = rng.standard_normal((4, 400)).astype(np.float32)
    series[2], series[3] = np.repeat(rng.integers(3, size=40), 10), np.arange(400) == 9
    series[:, 20::7], series[1, 5] = np.nan, 1e6
    return series


def test_standardising_goes_by_the_winsorised_mean_and_deviation(series):
    scores, moments, tallies = series.copy(), np.zeros((2, 4)), np.zeros((2, 4), np.int64)
    counts = (~np.isnan(series)).sum(axis=1)
    kernels.standardise(scores, np.sort(series), counts, *moments, *tallies)
    for channel, values in enumerate(series.astype(float)):
        known = np.sort(values[~np.isnan(values)])
        low, high = known[[trimmed := int(kernels.TRIM * len(known)), -1 - trimmed]]
        inner = known.clip(low, high) if low < high else known
        np.testing.assert_allclose(moments[:, channel], [inner.mean(), inner.std()])
        plain = ((values - inner.mean()) / inner.std()).clip(-8, 8)
        np.testing.assert_allclose(scores[channel], plain, rtol=1e-6)
        assert tallies[:, channel].tolist() == [sum(abs(np.diff(values)) > 0), len(set(known))]


@pytest.mark.parametrize("length", [1, 30])
def test_worst_moving_means_count_gaps_as_zero(series, length):
    kernels.worst_moving_means(series, length, worst := np.zeros(4))
    windows = np.lib.stride_tricks.sliding_window_view(np.nan_to_num(abs(series)), length, axis=1)
    np.testing.assert_allclose(worst, windows[:, 1:].mean(axis=2).max(axis=1), rtol=1e-5)


def test_longest_rests_are_of_the_values_that_ended(rng, series):
    residuals = rng.standard_normal(series.shape).astype(np.float32)
    kernels.longest_rests(series, residuals, 1.0, records := np.zeros((4, 2), np.int64))
    for values, missed, record in zip(series, abs(residuals) > 1, records, strict=True):
        edges = [0, *np.flatnonzero(values[1:] != values[:-1]) + 1]
        rests = [(end - start, missed[start:end].sum()) for start, end in pairwise(edges)]
        assert record.tolist() == np.max(rests, axis=0).tolist()


@pytest.mark.parametrize("peers", ["111111", "101101", "000111", "000000"])
def test_regressions_come_from_the_precision(rng, peers):
    owners, peers = np.array([0, 0, 0, 1, 3, 3]), np.array([*peers]) == "1"
    covariance = np.cov(rng.standard_normal((6, 20)))
    found = np.linalg.inv(covariance)
    kernels.regress(found, np.searchsorted(owners, np.arange(5)), peers)
    for channel, plain in enumerate(np.eye(6)):
        used = peers & (owners != owners[channel]) if peers[channel] else peers
        plain[used] = -np.linalg.solve(covariance[np.ix_(used, used)], covariance[used, channel])
        np.testing.assert_allclose(found[channel], plain, atol=1e-9)


def test_a_round_needs_half_of_the_periodic_sensors_that_are_present():
    owners, on_change = np.array([0, 0, 1, 2, 3, 4, 5, -1]), np.arange(6) == 4
    row, pending = np.array([1, 1, 1, 1, 1, 1, np.nan, 1], np.float32), np.zeros(6, bool)

    def rounds(*frames):
        reported = np.array([np.isin(np.arange(6), sensors) for sensors in frames])
        seqs, held, last = np.arange(len(frames)), Window.empty(5).widened(8, 6), row.copy()
        window = Window(seqs, seqs / 2, row * seqs[:, None].astype("f4"), reported, seqs == 2)
        found = slice(1, 1 + add_rounds(*window, owners, on_change, pending, *held, 1, last))
        places = held.seqs[found]
        for name in "times", "values", "labelled":
            np.testing.assert_array_equal(getattr(held, name)[found], getattr(window, name)[places])
        np.testing.assert_array_equal(last, [row, *window.values[places]][-1])
        current = (np.flatnonzero(sensors).tolist() for sensors in held.reported[found])
        return dict(zip(places, current, strict=True))

    assert rounds([0, 1], [2], [1, 2, 3]) == {0: [0, 1, 4], 2: [1, 2, 3, 4]}
    assert rounds([0], [0]) == {}
    assert rounds([3], [], []) == {2: [0, 3, 4]}
    assert rounds([1], []) == {}


def test_frames_fill_the_free_slots_and_then_replace_at_random(rng):
    seqs, sample_seqs = np.arange(100, 116), np.array([1, -1, 2, 3, -1, 4, 5, 6])
    bits, kept = rng.integers(2**32, size=16, dtype=np.uint32), np.zeros((16, 2), np.int64)
    slots, plain_seqs = [1, 4, *(bits[:14] / 2**32 * 20).astype(int)], sample_seqs.copy()
    plain = [[frame, slot] for frame, slot in enumerate(slots) if slot < 8]
    assert choose_slots(seqs, -1, 20, bits, sample_seqs, kept) == (len(plain), 14)
    assert kept[: len(plain)].tolist() == plain

    values, (sample, plain_sample) = (
        rng.random((16, 3), np.float32),
        np.zeros((2, 3, 8), np.float32),
    )
    owners, faulty, rows = np.array([0, 0, 1]), np.array([False, True]), np.array([2, 0, 1])
    add_to_sample(values, kept[: len(plain)], owners, faulty, rows, sample)
    for frame, slot in plain:
        plain_seqs[slot], plain_sample[1:, slot] = seqs[frame], (np.nan, values[frame, 0])
    np.testing.assert_array_equal(sample, plain_sample)
    np.testing.assert_array_equal(sample_seqs, plain_seqs)
