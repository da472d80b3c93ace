from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

from iobt_edge.planning.comparison import folds, overlap, result, score
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.strategies import subsets
from iobt_edge.settings import Settings


def noise(rows, features, classes=("a", "b")):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, features)).astype("f4")
    targets = rng.integers(len(classes), size=rows) if classes else rng.normal(size=rows)
    return Dataset([f"s{n}.x" for n in range(features)], values, targets.astype("f4"), classes)


def test_choosing_never_sees_the_fold_so_noise_scores_as_guessing():
    data = noise(60, 2000)
    honest = result([fold.split(lambda it: subsets(it, "mim", 8, 5), 0) for fold in folds(data)])
    peeking = result([fold.split(lambda _: subsets(data, "mim", 8, 5), 0) for fold in folds(data)])
    assert honest.score.value < 0.62 < peeking.score.value


def test_scores_are_scikit_learns_with_no_answer_as_wrong_or_as_the_mean():
    rows = np.arange(90)
    data = noise(90, 1, ("a", "b", "c"))
    answers = np.where(rows % 4, data.targets, np.nan)
    wrong = np.where(rows % 4, data.targets, (data.targets + 1) % 3)
    assert score(data, rows, answers) == pytest.approx(balanced_accuracy_score(data.targets, wrong))
    data = noise(90, 1, ())
    answers = np.where(rows % 4, data.targets + 0.1, np.nan)
    expected = r2_score(data.targets, np.nan_to_num(answers, nan=data.targets.mean()))
    assert score(data, rows, answers) == pytest.approx(expected)


def test_a_frame_that_shares_samples_with_the_fold_is_not_taught_unless_its_class_needs_it():
    data = noise(1020, 1)
    data.targets[:] = np.arange(1020) >= 1000
    assert (overlap(data, Settings()), overlap(data, Settings(window=2))) == (0, 7)
    for fold in folds(data, 7):
        common = np.flatnonzero(fold.training[:1000])
        assert abs(common[:, None] - fold.rows).min() == 8
        assert fold.training[1000:].sum() >= 8
        assert not fold.training[fold.rows].any()


def test_with_times_a_class_that_has_enough_runs_is_held_out_by_whole_runs():
    lengths = np.random.default_rng(0).integers(20, 200, 13)
    runs, data = np.repeat(np.arange(13), lengths), noise(lengths.sum(), 1, ("a", "b", "once"))
    data.targets[:] = np.where(runs == 12, 2, runs % 2)
    for fold in folds(replace(data, has_times=True)):
        assert set(runs[fold.rows]) & set(runs[fold.training]) == {12}
        assert set(data.targets[fold.rows]) == {0, 1, 2}
        assert np.count_nonzero(np.diff(fold.rows[runs[fold.rows] == 12]) > 1) == 3
