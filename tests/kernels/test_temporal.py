import numpy as np
import pandas as pd
import pytest

from iobt_edge.kernels import temporal
from iobt_edge.kernels.framing import PULSES

SPANS, ROWS = np.array([2.0, 30.0, 480.0]), 300


@pytest.fixture
def channel():
    """Readings at uneven times, with a long gap, missing values, repeats and unseen changes."""
    rng = np.random.default_rng(0)
    steps = rng.exponential(2, ROWS)
    steps[150] = 900
    values = 1000 + np.repeat(rng.normal(size=ROWS // 3), 3).astype(np.float32)
    values[rng.random(ROWS) < 0.2] = np.nan
    unseen = 2 * (rng.random(ROWS) < 0.1)
    return pd.DataFrame({"time": steps.cumsum().round(3), "value": values, "unseen": unseen})


def computed(channel, statistic, place=0):
    """In the frames that have a reading. It must be missing in the rest."""
    pasts, pulses = np.zeros(1, temporal.PAST), np.zeros(1, PULSES)
    pasts["time"], out = np.nan, np.column_stack([channel.value, channel.value])
    layout = np.array([0]), np.array([[1, 0, statistic, place]]), SPANS, temporal.new_decays(SPANS)
    for row, (time, value, unseen) in enumerate(channel.itertuples(index=False)):
        pulses[0] = value, value, unseen  # it left its new value, and came back
        temporal.advance_pasts(*layout, pasts, np.array([time]), pulses, out[row : row + 1])
    assert np.array_equal(np.isnan(out[:, 1]), channel.value.isna())
    return out[channel.value.notna(), 1]


def weights(known, span):
    """By frame, the weight of each reading."""
    ages = np.subtract.outer(times := known.time.to_numpy(), times)
    return np.tril(0.5 ** (abs(ages) / span))


def changes(known):
    return known.unseen + (known.value.diff().fillna(0) != 0)


@pytest.mark.parametrize("place", range(len(SPANS)))
def test_means_and_trends_equal_pandas(channel, place):
    known, halflife = channel.dropna(), pd.Timedelta(seconds=SPANS[place])
    times = pd.to_datetime(known.time, unit="s")
    means = known.value.astype(float).ewm(halflife=halflife, times=times).mean()
    np.testing.assert_allclose(computed(channel, temporal.MEAN, place), means, atol=1e-4)
    trends = computed(channel, temporal.TREND, place)
    np.testing.assert_allclose(trends, known.value - means, atol=1e-5)


@pytest.mark.parametrize("place", range(len(SPANS)))
def test_spreads_and_changes_equal_weighted_sums(channel, place):
    known = channel.dropna()
    rows, values = weights(known, SPANS[place]), known.value.to_numpy(float)
    spreads = [np.sqrt(np.cov(values, aweights=row, ddof=0)) for row in rows]
    np.testing.assert_allclose(computed(channel, temporal.SPREAD, place), spreads, atol=1e-5)
    counts = computed(channel, temporal.CHANGES, place)
    np.testing.assert_allclose(counts, rows @ changes(known), rtol=1e-5, atol=1e-9)


def test_the_time_since_a_change_is_capped_and_is_the_cap_before_the_first(channel):
    channel.loc[200:, ["value", "unseen"]] = np.float32(5), 0
    channel.loc[250:, "time"] += temporal.MAX_SINCE_CHANGE
    known = channel.dropna()
    since = known.time - known.time.where(changes(known) > 0).ffill()
    expected = since.fillna(np.inf).clip(upper=temporal.MAX_SINCE_CHANGE)
    np.testing.assert_allclose(computed(channel, temporal.SINCE_CHANGE), expected, rtol=1e-6)


@pytest.mark.parametrize("lag", [1, 6, temporal.MAX_LAG])
def test_lags_skip_the_frames_with_no_reading(channel, lag):
    values = channel.value.dropna()
    expected = values.shift(lag).fillna(values.iloc[0])
    np.testing.assert_array_equal(computed(channel, temporal.LAG, lag), expected)
