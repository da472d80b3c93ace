"""Whatever the system's clock did, runs stay in order, and those with a right clock stay put."""

import numpy as np
import pytest

from iobt_edge.history.clock import RUN_GAP, HistoryClock, Run

NOW, HOUR, YEAR = 1.8e9, 3600, 3e7


def starts_of(*offsets):
    """The Unix times at which runs of an hour start, if each noted such an offset."""
    runs = [Run(n * (HOUR + 1), n * (HOUR + 1) + HOUR, each) for n, each in enumerate(offsets)]
    clock, starts = HistoryClock(runs), np.array([run.start for run in runs], float)
    np.testing.assert_allclose(clock.from_unix(clock.to_unix(starts + 5)), starts + 5, atol=1e-4)
    return (clock.to_unix(starts) - starts).round().tolist()


def test_right_clocks_are_believed():
    assert starts_of(NOW, NOW + 50, NOW + YEAR) == [NOW, NOW + 50, NOW + YEAR]


@pytest.mark.parametrize("wrong", [0, NOW - HOUR, NOW + YEAR])
def test_a_run_whose_clock_was_never_set_right_follows_the_one_before(wrong):
    offsets = starts_of(NOW, wrong, NOW + 500, NOW + 900)
    assert offsets == [NOW, NOW, NOW + 500, NOW + 900]


@pytest.mark.parametrize("present", [0, NOW - HOUR])
def test_while_the_clock_is_behind_the_past_is_still_before_the_present(present):
    assert starts_of(NOW, NOW + 50, present) == [present] * 3


def test_rounding_moves_no_instant_into_another_run():
    clock = HistoryClock([Run(0, 30, NOW), Run(30 + RUN_GAP, 60, NOW + HOUR)])
    times = np.array([30 + 1e-6, 30 + RUN_GAP - 1e-6])
    assert (clock.to_unix(times) - times).round().tolist() == [NOW, NOW + HOUR]
