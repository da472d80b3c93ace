import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from iobt_edge.features.frames import Frames
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.reservoir import Memory
from iobt_edge.selection.relevance import ColumnRelevance

CLASSES = 3


def teach(memory, first, values, classes):
    seqs = first + np.arange(len(values))
    frames = Frames(seqs, seqs, seqs.astype(float), values.astype(np.float32))
    memory.admit(ExampleBatch(frames, classes.astype(np.float32), seqs))


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_a_recount_as_frames_enter_and_leave_and_a_sensor_joins(seed):
    rng = np.random.default_rng(seed)
    memory = Memory(320, True, rng)
    measured = ColumnRelevance(memory, rng)
    for first in range(0, 900, 30):
        classes = np.arange(30) % CLASSES
        values = (rng.random((30, 4)) < 0.3 + 0.2 * classes[:, None]).astype(float)
        values[:, 3] = values[:, 3] if first >= 420 else np.nan
        teach(memory, first, values, classes)
        if first % 150 == 120:
            memory.forget(rng.choice(memory.slots(), 10, replace=False))
        measured.update(slots := memory.slots())

        targets = memory.targets[slots].astype(int)
        for column, readings in enumerate(memory.values[slots].T):
            held = ~np.isnan(readings)
            presence = np.bincount(targets[held], minlength=CLASSES)
            assert measured.presence[:, column].tolist() == presence.tolist()
            if held.any():
                cells = len({*zip(readings[held], targets[held], strict=True)})
                bias = (cells - CLASSES - 1) / 2 / held.sum()
                expected = mutual_info_score(readings[held], targets[held]) - bias
                assert measured.relevance[column] == pytest.approx(expected, abs=1e-8)
                assert measured.chance_deviation[column] > 0
