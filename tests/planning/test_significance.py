import numpy as np
import pytest

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.planning.comparison import folds, result
from iobt_edge.planning.loading import load
from iobt_edge.planning.significance import credible
from iobt_edge.planning.strategies import subsets
from iobt_edge.settings import Settings
from tests.support.timed_recordings import write_recording

ROWS = 2400


def noise(folder, runs, seed, spread=0):
    """Eight channels of noise. In one class, the first channel's is wider by `spread`."""
    values = np.random.default_rng(seed).normal(size=(8, ROWS))
    truth = np.arange(ROWS) * runs // ROWS % 2
    values[0] *= 1 + spread * truth
    columns = {f"s{sensor}.x": column for sensor, column in enumerate(values)}
    path = write_recording(folder / "site.csv", columns, truth, range(ROWS))
    return load(Recording(path), Settings(), "default")


def believed(data):
    return {data.features[column] for column in credible(data, 0)} & data.from_time


@pytest.mark.parametrize("runs", [2, 4, 6])
def test_on_noise_with_a_few_long_runs_no_feature_from_time_is_believed(tmp_path, runs):
    for seed in range(3):
        assert not believed(noise(tmp_path, runs, seed))


@pytest.mark.parametrize("runs", [2, 4, 24])
def test_a_spread_that_follows_the_class_is_believed_however_few_the_runs(tmp_path, runs):
    found = believed(noise(tmp_path, runs, 0, spread=1))
    assert "s0.x.spread_8s" in found
    assert all(feature.startswith("s0.") for feature in found)


@pytest.mark.parametrize("method", ["osfsmi-k", "mim", "f-score"])
def test_noise_scores_as_guessing_even_if_the_size_asks_for_more_features(tmp_path, method):
    data = noise(tmp_path, 4, 0)
    splits = [fold.split(lambda it: subsets(it, method, 12, 3), 0) for fold in folds(data)]
    assert result(splits).score.value == pytest.approx(0.5, abs=0.05)
