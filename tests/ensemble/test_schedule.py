import numpy as np
import pytest

from iobt_edge.ensemble.schedule import DRIFT_INTERVAL, MIN_INTERVAL, PAUSE, RefitSchedule
from iobt_edge.features.frames import Frames
from iobt_edge.labels.examples import ExampleBatch


def stops(after, classes, frames, block):
    """The frames after which a refit, or else a check for drift, is due."""
    schedule, seqs, refits, checks = RefitSchedule(True), 1000 + np.arange(frames), [], []
    labelled = Frames(after, after, after, np.empty((len(after), 0)))
    examples = ExampleBatch(labelled, classes.astype(np.float32), 1000 + after)
    start = counted = 0
    while start < frames:
        stop = min(start + block, frames)
        start, counted = schedule.advance(seqs, start, stop, examples, counted)
        assert counted == np.count_nonzero(after < start)
        if schedule.is_pending:
            checks += [start - 1] * schedule.take_drift_check()
            if schedule.due:
                refits.append(start - 1)
                schedule.restart(np.bincount(classes[:counted]).tolist())
    return refits, checks


def test_steady_labels_cause_refits_at_growing_intervals_and_one_when_they_pause():
    refits, checks = stops(np.arange(600), np.zeros(600, int), 900, block=900)
    assert (refits[0], refits[1], refits[-1]) == (0, MIN_INTERVAL, 599 + PAUSE)
    assert (np.diff(refits[:-1], 2) > 0).all()
    assert checks == [DRIFT_INTERVAL - 1, 2 * DRIFT_INTERVAL - 1]


def test_a_new_class_causes_a_refit_at_once():
    assert 500 in stops(np.arange(600), 1 * (np.arange(600) >= 500), 600, block=600)[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_size_of_blocks_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    after = rng.choice([0, 1, 2, PAUSE - 1, PAUSE, PAUSE + 1], 900, p=[0.2, 0.6, 0.17, *[0.01] * 3])
    after, classes = after.cumsum(), rng.geometric(0.7, 900) - 1
    one_by_one, *others = (stops(after, classes, after[-1] + 99, size) for size in (1, 7, 5000))
    assert others == [one_by_one] * 2
