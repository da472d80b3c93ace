import numpy as np
import pytest

from iobt_edge.audit.envelope import BINS, Envelope
from iobt_edge.audit.periods import Period

ROWS = 100_000
TIMES = 1.7e9 + np.arange(ROWS) * 60.0


def daily():
    """Between 15 and 25."""
    return 20 + 5 * np.sin(np.arange(ROWS) * 2 * np.pi / 1440)


def traced(values, block=2048):
    envelope = Envelope(1)
    for start in range(0, ROWS, block):
        envelope.add(TIMES[start : start + block], values[start : start + block, None])
    return envelope.trace(0)


@pytest.mark.parametrize("block", [77, ROWS])
def test_each_bin_has_the_extremes_of_its_readings_however_they_arrive(block):
    values = np.random.default_rng(0).normal(size=ROWS).astype(np.float32)
    values[5000:9000] = np.nan
    trace = traced(values, block)
    assert BINS / 2 <= len(trace.lows) <= BINS
    bins = (TIMES - TIMES[0]) // trace.width
    groups = np.split(values, np.flatnonzero(np.diff(bins)) + 1)
    np.testing.assert_array_equal(trace.lows, [np.fmin.reduce(group) for group in groups])
    np.testing.assert_array_equal(trace.highs, [np.fmax.reduce(group) for group in groups])
    assert all(
        sample in group or np.isnan(group).all()
        for sample, group in zip(trace.samples, groups, strict=True)
    )


@pytest.mark.parametrize(
    ("rows", "reading", "faults"),
    [
        (slice(20_000, None), -9999, []),
        (slice(None, None, 100), 1e9, []),
        (slice(20_000, None), 5000, [Period(TIMES[20_000])]),
    ],
    ids=["mostly an error code", "a spike in every bin", "mostly a fault"],
)
def test_bad_readings_do_not_stretch_the_scale(rows, reading, faults):
    values = daily()
    values[rows] = reading
    trace = traced(values)
    assert trace.scale(trace.usual_range(faults)) == pytest.approx((15, 25), abs=0.3)


@pytest.mark.parametrize(("values", "scale"), [(daily(), (15, 40)), (np.zeros(ROWS), (0, 40))])
def test_a_single_plausible_peak_is_on_the_scale(values, scale):
    values[54_321] = 40
    trace = traced(values)
    assert trace.scale(trace.usual_range([])) == pytest.approx(scale)
