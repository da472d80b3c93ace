import numpy as np
import pytest

from iobt_edge.journal import EXAMPLE, Examples, LabelMessage
from iobt_edge.protocol import Label
from iobt_edge.store.write_buffer import RUNNING_BURST, WriteBuffer

CHANNELS = [f"machine.c{number}" for number in range(50)]
FROM_TIME = [f"{channel}.mean_{span}s" for channel in CHANNELS for span in range(10)]
FRAMES = 5000


def kept_frames(features, period):
    """Those that are queued of a label that runs through them all."""
    buffer, message = WriteBuffer(64e6, 0), LabelMessage((0, 0), 0, "topic", Label("on", 1e9))
    values = np.zeros((1, len(features)), np.float32)
    for seq in range(FRAMES):
        row = np.array([(seq, seq, seq * period, "on", None, None, True)], EXAMPLE)
        buffer.take(Examples("default", None, features, row, values, message), 0, seq * period)
    return np.array([batch.examples["seq"][0] for batch in buffer.examples()])


def test_a_long_label_is_kept_whole_at_first_and_then_thinned_evenly():
    kept, row_bytes = kept_frames(CHANNELS + FROM_TIME, 1), 4 * 550 + 100
    whole = RUNNING_BURST // row_bytes
    assert kept[whole] == whole
    assert set(np.diff(kept[kept > FRAMES / 2])) == {23}


@pytest.mark.parametrize(("features", "period"), [(CHANNELS * 11, 1), (CHANNELS + FROM_TIME, 60)])
def test_frames_that_are_all_readings_or_are_far_apart_are_not_thinned(features, period):
    assert len(kept_frames(features, period)) == FRAMES
