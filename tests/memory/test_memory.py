import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.reservoir import Memory


def teach(memory, seqs, targets, reading_versions=None, corrects=False):
    """Each frame's one reading is its own number."""
    seqs = np.array(seqs)
    reading_versions = seqs if reading_versions is None else np.array(reading_versions)
    frames = Frames(seqs, reading_versions, seqs * 1.0, seqs[:, None].astype(np.float32))
    memory.admit(ExampleBatch(frames, np.array(targets, np.float32), seqs, corrects))


def new_memory():
    return Memory(512, classification=True, rng=np.random.default_rng(0))


def held(memory):
    return memory.values[memory.slots(), 0], memory.targets[memory.slots()]


def test_a_long_run_of_one_class_does_not_push_out_the_others():
    memory = new_memory()
    teach(memory, range(51_020), [0] * 20 + [1] * 1000 + [2] * 50_000)
    rare, common, endless = memory.class_sizes()
    assert rare + common + endless == 512
    assert rare == 20
    assert common >= 210


def test_memory_holds_the_latest_frames_and_an_even_sample_of_the_rest():
    memory = new_memory()
    teach(memory, range(2000), [0] * 2000)
    frames, _ = held(memory)
    assert set(range(1950, 2000)) <= set(frames)
    assert np.histogram(frames, 4, (0, 1900))[0].min() > 85


def test_memory_keeps_turning_over_however_many_labels_came_before():
    memory = new_memory()
    teach(memory, range(200_000), [0] * 200_000)
    assert np.mean(held(memory)[0] > 190_000) > 0.8


def test_frames_that_only_repeat_held_readings_are_thinned():
    memory = new_memory()
    teach(memory, range(30), [0] * 30, reading_versions=np.arange(30) // 10)
    assert held(memory)[0].tolist() == [0, 10, 20]


def test_only_a_correction_replaces_an_earlier_label():
    memory = new_memory()
    teach(memory, [0, 1, 2], [0, 0, 0])
    teach(memory, [2], [1])
    teach(memory, [1], [1], corrects=True)
    assert held(memory)[1].tolist() == [0, 1, 0]
    assert memory.class_sizes().tolist() == [2, 1]


def test_values_and_targets_stay_together_through_forgetting_and_refilling():
    memory = new_memory()
    teach(memory, range(3000), np.arange(3000) % 5)
    memory.forget(memory.slots()[::2])
    teach(memory, range(3000, 4000), np.arange(3000, 4000) % 5)
    frames, targets = held(memory)
    assert len(set(frames)) == 512
    np.testing.assert_array_equal(frames % 5, targets)


def test_its_counts_follow_admissions_corrections_and_forgetting():
    rng, memory = np.random.default_rng(0), new_memory()
    for start in range(0, 3000, 100):
        teach(memory, range(start, start + 100), rng.integers(4, size=100))
        corrected = rng.choice(held(memory)[0], 20, replace=False).astype(int)
        teach(memory, corrected, rng.integers(5, size=20), corrects=True)
        if start % 700 == 0:
            memory.forget(rng.choice(memory.slots(), 50, replace=False))
        readings, targets = held(memory)
        assert memory.class_sizes().tolist() == np.bincount(targets.astype(int)).tolist()
        assert len(set(readings)) == len(readings)
        assert start % 700 == 0 or {*range(start + 50, start + 100)} <= set(readings)
