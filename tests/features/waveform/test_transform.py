import numpy as np
import pytest
from scipy import signal, stats

from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.waveform import buffer, recipes
from iobt_edge.features.waveform.transform import WaveformTransform
from iobt_edge.protocol import Group, Refusal
from iobt_edge.settings import EngineSettings


class Site:
    def __init__(self, window, groups=frozenset(Group), history=4096, max_features=10_000):
        self.registry, self.window = FeatureRegistry(100, max_features), window
        settings = EngineSettings(groups=groups, history=history)
        self.derived = DerivedFeatures(settings, self.registry, History(history, self.registry))
        self.waveforms = self.derived.transform(WaveformTransform)

    def add(self, times, sensor="s", **channels):
        times = np.asarray(times, float)
        samples = {
            name: (times, np.asarray(values, np.float32)) for name, values in channels.items()
        }
        self.waveforms.add_samples(sensor, samples, self.window, self.derived.add_channels)
        return self

    def close(self, *ends):
        """Every feature of these new frames."""
        values = self.blank(ends)
        self.waveforms.close_frames(np.array(ends, float), values)
        return self.recall(*ends, values=values)

    def recall(self, *ends, values=None, only=None):
        values = self.blank(ends) if values is None else values
        seqs, columns = np.arange(len(ends)), self.columns(only)
        frames = Frames(seqs, seqs, np.array(ends, float), values)
        self.waveforms.compute(frames, columns[self.registry.parents[columns] >= 0])
        return dict(zip(self.registry.features, values.T, strict=True))

    def blank(self, ends):
        return np.full((len(ends), len(self.registry.features)), np.nan, np.float32)

    def columns(self, names=None):
        features = self.registry.features
        return np.array([features.index(name) for name in names or features], np.int64)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).gamma(2, size=shape).astype(np.float32).astype(float)


def expected_of_channel(samples, rate):
    count = len(samples)
    size = 2 ** int(np.ceil(np.log2(count)))
    hertz, power = signal.periodogram(samples, rate, "hann", size, return_onesided=False)
    hertz, power = abs(hertz[1 : size // 2 + 1]), power[1 : size // 2 + 1]
    shares = power / power.sum()
    bands = np.searchsorted(np.geomspace(rate / count, rate / 2, 9)[1:-1] * (1 + 1e-9), hertz)
    expected = {
        "mean": samples.mean(),
        "std": samples.std(),
        "min": samples.min(),
        "max": samples.max(),
        "rms": np.sqrt(np.mean(samples**2)),
        "skew": stats.skew(samples),
        "kurtosis": stats.kurtosis(samples),
        "step": abs(np.diff(samples)).mean(),
        "last": samples[-1],
        "dominant": hertz[power.argmax()],
        "centroid": shares @ hertz,
        "entropy": stats.entropy(power, base=len(power)),
    }
    expected |= {f"band{band + 1}": shares[bands == band].sum() for band in range(8)}
    for octave in range(1, 7):
        haar = np.repeat([1, -1], 2 ** (octave - 1)) / 2**octave
        output = signal.convolve(samples, haar, "valid") if len(haar) <= count else np.zeros(1)
        expected[f"octave{octave}"] = np.sqrt(np.mean(output**2))
    return expected


def expected_of_bundle(bundle, **channels):
    names, samples = list(channels), np.array(list(channels.values()))
    magnitude = np.linalg.norm(samples, axis=0)
    centred = samples - samples.mean(axis=1, keepdims=True)
    spreads = np.linalg.svd(centred, compute_uv=False) / np.sqrt(samples.shape[1])
    expected = {f"{bundle}.magnitude": magnitude.mean(), f"{bundle}.magnitude_std": magnitude.std()}
    expected |= {f"{bundle}.pc{place + 1}": spread for place, spread in enumerate(spreads)}
    for one, other in zip(*np.triu_indices(len(names), 1), strict=True):
        expected[f"{names[one]}.corr.{names[other]}"] = np.corrcoef(samples)[one, other]
    return expected


def of_first_frame(features, names):
    return {name: features[f"s.{name}"][0] for name in names}


@pytest.mark.parametrize(
    ("rate", "count", "start"),
    [(1 / 60, 10, 0), (25, 50, 1.7e9), (100, 256, -5), (25_000, 25_000, 1e6)],
)
def test_every_feature_matches_numpy_and_scipy(rate, count, start):
    times, samples = start + np.arange(3 * count) / rate, noise(3, 3 * count)
    samples[1] = (samples[1] + samples[0]).astype(np.float32)
    site = Site(window=count / rate).add(times, **dict(zip("xyz", samples, strict=True)))
    features = site.close(times[2 * count - 1] + 0.5 / rate)

    window = dict(zip("xyz", samples[:, count : 2 * count], strict=True))
    expected = expected_of_bundle("xyz", **window)
    for channel, values in window.items():
        expected |= {f"{channel}.{k}": v for k, v in expected_of_channel(values, rate).items()}
    assert len(features) == len(expected)
    assert of_first_frame(features, expected) == pytest.approx(expected, rel=1e-5, abs=1e-7)


def test_a_slower_channel_is_held_at_the_first_ones_times():
    fast, slow, times = noise(40), noise(10, seed=1), np.arange(40.0)
    features = Site(window=40).add(times, a=fast).add(times[::4], b=slow).close(39)
    expected = expected_of_bundle("bundle1", a=fast, b=np.repeat(slow, 4))
    assert of_first_frame(features, expected) == pytest.approx(expected, rel=1e-5)


def test_samples_that_share_a_time_pair_up_in_order():
    a, b = noise(2, 40)
    features = Site(window=10).add(np.arange(40) // 10, a=a, b=b).close(3)
    assert features["s.a.corr.b"] == pytest.approx(np.corrcoef(a, b)[0, 1], rel=1e-5)


@pytest.mark.parametrize(
    "samples",
    [[0], [3.3], [1, 2], [0.1] * 77, [1e30, -1e30] * 40, [1e30] * 9, [1e-45, 0, 0, 1e-45, 0]],
)
@pytest.mark.parametrize("step", [0, 5e-324, 4e-5, 60])
@pytest.mark.parametrize("window", [1e-300, 86_400])
def test_odd_windows_give_finite_features(samples, step, window):
    times = np.arange(len(samples)) * step
    features = Site(window).add(times, x=samples, y=samples[::-1]).close(times[-1])
    assert np.isfinite(list(features.values())).all()


def test_a_constant_has_no_shape():
    features = Site(window=99).add(range(77), x=[0.1] * 77, y=[7.7] * 77).close(77)
    levels = ("mean", "min", "max", "rms", "last", "magnitude")
    assert not any(value for name, value in features.items() if not name.endswith(levels))


def test_a_feature_has_a_value_wherever_its_parent_has():
    site = Site(window=5).add([], x=[], y=[], z=[]).add([1, 2], y=[1, 2]).add([3, 4], x=[1, 5])
    values = np.array(list(site.close(0, 2, 4).values()))
    derived = np.flatnonzero(site.registry.parents >= 0)
    present = ~np.isnan(values[site.registry.parents[derived]])
    assert present.any()
    assert np.isfinite(values[derived][present]).all()


@pytest.mark.parametrize("late", [-0.03, 0.03, 20])
def test_the_frequency_is_right_however_blocks_arrive(late):
    times = np.arange(1000) / 1000
    tone = np.sin(2 * np.pi * 125 * times)
    site = Site(window=30).add(times, x=tone).add(times + 1 + late, x=tone)
    assert site.close(30)["s.x.dominant"] == pytest.approx(125, rel=1e-3)


def test_the_frequency_is_right_when_times_are_coarser_than_samples():
    times = np.arange(2000) / 20
    site = Site(window=100).add(np.floor(times), x=np.sin(2 * np.pi * 3 * times))
    assert site.close(100)["s.x.dominant"] == pytest.approx(3, rel=0.02)


@pytest.mark.parametrize("block", [1, 7, 64])
def test_features_depend_on_neither_later_samples_nor_blocks(block):
    times = np.cumsum(np.random.default_rng(0).exponential(size=300))
    x, y = noise(2, 300)
    whole = Site(window=20).add(times, x=x, y=y).close(*times)
    site = Site(window=20, history=8)
    for start in range(0, 300, block):
        rows = slice(start, start + block)
        part = site.add(times[rows], x=x[rows], y=y[rows]).close(*times[rows])
        np.testing.assert_equal(part, {name: values[rows] for name, values in whole.items()})


def test_a_frame_with_no_new_samples_is_not_fresh_but_stays_whole():
    site = Site(window=3).add([1, 2, 3], x=[9, 1, 2])
    features = site.close(0, 3, 50)
    np.testing.assert_equal(features["s.x.mean"], [np.nan, 4, np.nan])
    np.testing.assert_equal(features["s.x.max"], [np.nan, 9, 9])


def test_a_closed_frame_never_sees_a_block_that_came_after_it():
    site = Site(window=4).add([1, 2, 3, 4], x=[1, 2, 3, 4])
    site.close(6)
    assert site.add([5, 6, 7, 8], x=[5, 6, 7, 8]).close(8)["s.x.mean"] == 6.5
    assert site.recall(6, 8)["s.x.max"].tolist() == [4, 8]


def test_only_the_wanted_features_are_computed(monkeypatch):
    site = Site(window=9).add(range(9), x=noise(9), y=noise(9))
    for kernel in "spectral_features", "filter_octaves", "cross_features":
        monkeypatch.delattr(recipes, kernel)
    features = site.recall(8, only=["s.x.mean", "s.y.max"])
    assert [name for name, value in features.items() if not np.isnan(value)] == ["s.y.max"]


def test_a_group_that_is_off_gets_no_columns():
    site = Site(window=9, groups={Group.FILTER_BANK}).add([0], x=[1], y=[1])
    kinds = {name.split(".")[-1].rstrip("123456") for name in site.registry.features}
    assert kinds == {"mean", "std", "octave"}


def test_channels_are_bundled_by_vector_and_otherwise_in_fours():
    names = ["acc_x", "lux", "gyroX", "acc_y", "gyroY", "humidity", "c", "d", "e", "f", "alone_x"]
    site = Site(window=9, groups={Group.CROSS}).add([0], **{name: [1] for name in names})
    last_components = {"s.acc_xyz.pc2", "s.gyroxyz.pc2", "s.bundle1.pc4", "s.bundle2.pc2"}
    assert last_components <= set(site.registry.features)
    assert sum(".corr." in name for name in site.registry.features) == 1 + 1 + 6 + 1


def stream(site, seconds, rate, sensors=("s",)):
    for second in range(seconds):
        times = second + np.arange(1, rate + 1) / rate
        for sensor in sensors:
            site.add(times, sensor, x=times)
        site.close(second + 1)


def test_samples_serve_the_frames_in_history_and_then_go():
    site = Site(window=2, history=20)
    stream(site, seconds=200, rate=10)
    ends = np.arange(1, 201)
    lowest = site.recall(*ends)["s.x.min"]
    held = ~np.isnan(lowest)
    assert held[-20:].all()
    assert not held[:-40].any()
    assert lowest[held] == pytest.approx(ends[held] - 1.9)  # never a part of a window


@pytest.mark.parametrize("limit", ["SENSOR_BYTES", "SITE_BYTES"])
def test_at_a_limit_on_bytes_every_sensor_gives_up_its_past(monkeypatch, limit):
    monkeypatch.setattr(buffer, limit, 3000 * buffer.SAMPLE_BYTES)
    site = Site(window=2, groups={Group.STATISTICAL})
    stream(site, seconds=100, rate=100, sensors="abc")
    features = site.recall(*range(1, 101))
    held = [np.isfinite(features[f"{sensor}.x.min"]) for sensor in "abc"]
    assert all(values[-3:].all() for values in held)
    assert np.sum(held) <= (30 if limit == "SITE_BYTES" else 90)


def test_a_newcomer_finds_room_on_a_full_site(monkeypatch):
    monkeypatch.setattr(buffer, "SITE_BYTES", 3000 * buffer.SAMPLE_BYTES)
    site = Site(window=2)
    stream(site, seconds=100, rate=100)
    features = site.add(np.linspace(100.1, 101, 2500), "new", x=[5] * 2500).close(101)
    assert (features["new.x.max"], features["s.x.max"]) == (5, 100)


@pytest.mark.parametrize("limit", ["SENSOR_BYTES", "SITE_BYTES"])
def test_a_window_that_cannot_fit_is_refused_whole(monkeypatch, limit):
    monkeypatch.setattr(buffer, limit, 1000 * buffer.SAMPLE_BYTES)
    site = Site(window=60).add([0], x=[1], y=[1])
    fits, too_many = (np.ones(10), np.zeros(10)), (np.ones(1000), np.zeros(1000))
    with pytest.raises(Refusal, match=r"window of 60 s of 's'.*shorten the window"):
        site.waveforms.add_samples("s", {"x": fits, "y": too_many}, 60, site.derived.add_channels)
    assert site.close(1)["s.x.mean"] == 1


def test_a_sensor_with_too_many_features_leaves_nothing_behind():
    site = Site(window=1, max_features=30)
    with pytest.raises(Refusal, match="max_features"):
        site.add([0], x=[1], y=[1])
    assert not site.registry.features
    assert site.add([0], y=[1]).close(0)["s.y.max"] == 1


def expire(site, channel):
    summaries, parents = (
        site.columns([f"s.{channel}.mean", f"s.{channel}.std"]),
        site.registry.parents,
    )
    columns = np.append(summaries, np.flatnonzero(np.isin(parents, summaries)))
    site.registry.release(columns, keep=columns < 0)


def test_channels_that_come_and_go_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(buffer, "SITE_BYTES", 200 * buffer.SAMPLE_BYTES)
    site = Site(window=1, max_features=60)
    for turn in range(50):
        site.add([turn], stays=[3], **{f"c{turn}": [4]})
        assert site.close(turn)["s.bundle1.magnitude"] == 5
        expire(site, f"c{turn}")
        assert site.recall(turn)["s.bundle1.magnitude"] == 3
    expire(site, "stays")
    assert not any(site.registry.features)
    assert site.add([50] * 150, x=[2] * 150).close(50)["s.x.max"] == 2
