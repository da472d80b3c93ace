import numpy as np
import pytest

from iobt_edge.formats.recording.block import Block
from iobt_edge.replay.run import Replay
from iobt_edge.replay.windows import SampleFramer
from iobt_edge.settings import EngineSettings, SensorSettings

FEATURES = ["a.x", "a.y", "b.x", "door"]
MIXED = EngineSettings(sensors=dict.fromkeys("ab", SensorSettings(window=1)))


def machine(rows=3000, rate=50):
    """Tones that differ by class in nothing but frequency, and a door that seldom reports."""
    rng = np.random.default_rng(0)
    fast = np.arange(rows) // 400 % 2 == 1
    phase = np.cumsum(np.where(fast, 11, 4)) * 2 * np.pi / rate
    values = np.sin(phase[:, None] + np.arange(4)) + 0.1 * rng.standard_normal((rows, 4))
    values[:, 3] = np.where(rng.random(rows) < 0.1, rng.random(rows), np.nan)
    return Block(np.arange(rows) / rate, values, np.where(fast, "fast", "slow").tolist())


def cut(recording, size):
    for start in range(0, len(recording.times), size):
        yield Block(*(part[start : start + size] for part in recording))


def play(recording, size=10**6, delay=0):
    replay = Replay(MIXED, "default", FEATURES, delay)
    return [line for block in cut(recording, size) for line in replay.feed(block)]


class FakeEngine:
    """Records the frames that it is fed."""

    def __init__(self):
        self.frames = []

    def add_samples(self, features, times, values):
        self.sampled = features

    def feed(self, features, times, values, labels, lags):
        self.frames += zip(times.tolist(), values.tolist(), labels["default"], lags, strict=True)
        return []


def frames_of(recording, delay=0, size=3, settings=MIXED):
    framer, engine = SampleFramer(settings, "default", FEATURES, delay), FakeEngine()
    for block in cut(recording, size):
        framer.feed(engine, block)
    assert engine.sampled == FEATURES[:3]
    return engine.frames


def test_a_class_that_shows_only_in_a_window_is_learned():
    recording = machine()
    lines = play(recording._replace(labels=recording.labels[:2000] + [None] * 1000))
    right = np.array([line.prediction for line in lines]) == recording.labels
    assert right[2000:].mean() > 0.9


@pytest.mark.parametrize(("size", "delay"), [(5, 0), (333, 100)])
def test_output_does_not_depend_on_the_block_size(size, delay):
    recording = machine(1500)
    recording = recording._replace(times=np.floor(recording.times * 10) / 10)  # times repeat
    assert play(recording, size, delay) == play(recording, delay=delay)


def test_no_row_is_predicted_from_later_rows_or_its_own_label():
    recording = machine(1500)
    recording = recording._replace(times=np.floor(recording.times))
    values = recording.values.copy()
    values[1001:] = 50  # row 1000 closes a frame, and the next rows share its time
    changed = Block(recording.times, values, recording.labels[:1000] + ["other"] * 500)
    lines, others = play(recording), play(changed)
    assert lines[:1050] == others[:1050]
    assert lines[1050:] != others[1050:]


@pytest.mark.parametrize(("period", "rows_apart"), [(1, 25), (0.05, 10)])
@pytest.mark.parametrize("start", [0, 1.7e9 + 0.1])
def test_frames_close_every_period_or_eighth_of_a_window(period, rows_apart, start):
    recording = machine(1000, rate=200)
    recording = recording._replace(times=recording.times + start)
    frames = frames_of(recording, settings=MIXED.model_copy(update={"period": period}))
    assert [time for time, *_ in frames] == recording.times[::rows_apart].tolist()


def test_a_frame_takes_the_latest_label_and_reading_among_its_rows():
    values = np.full((13, 4), np.nan)
    values[[1, 2, 12], 3] = 10, 20, 30
    labels = [None, "early", None, "late", *[None] * 9]
    frames = frames_of(Block(np.arange(13) / 32, values, labels))
    np.testing.assert_equal([door for _, (door,), *_ in frames], [np.nan, 20, np.nan, 30])
    assert [label for *_, label, _ in frames] == [None, "late", None, None]


@pytest.mark.parametrize("delay", [0, 1, 30])
def test_every_label_reaches_its_own_frame_and_none_before_it_arrives(delay):
    times = np.cumsum(np.random.default_rng(0).choice([0.001, 0.2], 500, p=[0.8, 0.2]))
    frames = frames_of(Block(times, np.zeros((500, 4)), list(range(500))), delay)
    rows = np.searchsorted(times, [time for time, *_ in frames]).tolist()
    learned = [(at, label, lag) for at, (*_, label, lag) in enumerate(frames) if label is not None]
    assert all(rows[at - lag] == label <= rows[at] - delay for at, label, lag in learned)
    assert [label for _, label, _ in learned] == rows[: len(learned)]
    assert len(learned) >= len(rows) - delay
