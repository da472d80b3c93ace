import numpy as np

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.replay.period import with_usual_period
from iobt_edge.settings import Settings
from tests.support.timed_recordings import write_recording

ROWS = np.arange(600)


def recording_at(times, folder):
    return Recording(write_recording(folder / "site.csv", {"a.x": ROWS}, ["on"] * len(ROWS), times))


def test_the_period_is_the_usual_step_unless_it_is_given(tmp_path):
    recording = recording_at(30 * ROWS + 9000 * (ROWS > 100), tmp_path)
    assert with_usual_period(Settings(), recording).period == 30
    assert with_usual_period(Settings(period=1), recording).period == 1
    assert with_usual_period(Settings(window=300), recording).period == 1


def test_a_repeated_time_is_no_step(tmp_path):
    assert with_usual_period(Settings(), recording_at(ROWS // 4 * 30, tmp_path)).period == 30
    assert with_usual_period(Settings(), recording_at(ROWS * 0, tmp_path)).period == 1
