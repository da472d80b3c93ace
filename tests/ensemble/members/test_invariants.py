"""What every kind of member must do."""

import pickle

import numpy as np
import pytest

from iobt_edge.ensemble.members import MEMBER_KINDS
from iobt_edge.ensemble.members.base import FOLDS, NO_FOLD, Updates
from tests.support.recordings import classes_in_runs, play, taught_until, telling
from tests.support.toys.centroid import CentroidMember

KINDS = MEMBER_KINDS | {"centroid": CentroidMember}
COLUMNS, SLOTS, FITTED, CLASSES = np.array([1, 3]), 512, 300, 4

pytestmark = pytest.mark.parametrize(
    ("kind", "classification"),
    [
        pytest.param(kind, classification, id=f"{name}-{task}")
        for name, kind in KINDS.items()
        for task, classification in (("classes", True), ("numbers", False))
        if kind.supports(classification)
    ],
)


def frames(count, seed, levels=(0, 1, 2)):
    """Columns 1 and 3 follow the target, and the others are noise."""
    rng = np.random.default_rng(seed)
    targets, values = rng.choice(levels, count), rng.standard_normal((count, 5))
    values[:, COLUMNS] = targets[:, None] + 0.1 * values[:, COLUMNS]
    return values.astype(np.float32), targets.astype(np.float32)


def memory():
    values, targets = frames(SLOTS, seed=0)
    targets[FITTED:] = np.nan
    return values, targets


def fit(kind, classification, values, targets, folds=None):
    member, slots = kind(COLUMNS, classification, 7), np.arange(FITTED)
    folds = slots * FOLDS // FITTED if folds is None else folds
    return member, member.fit(values, targets, slots, folds)


@pytest.fixture
def member(kind, classification):
    return fit(kind, classification, *memory())[0]


def updates(values, targets, after=-1, first_slot=FITTED):
    slots = first_slot + np.arange(len(values))
    return Updates(values, targets, slots, np.full(len(values), after))


def outputs(member, values):
    return member.predict_and_learn(values, updates(*frames(0, seed=0)), CLASSES)


def predicted(member, rows):
    return rows.argmax(axis=1) if member.classification else rows[:, 0]


def test_it_gives_probabilities_or_a_number_with_its_spread(member):
    rows = outputs(member, frames(50, seed=1, levels=(0, 0.5, 1.5))[0])
    assert rows.dtype == np.float64
    assert np.isfinite(rows).all()
    if member.classification:
        assert rows.shape == (50, CLASSES)
        assert (rows >= 0).all()
        np.testing.assert_allclose(rows.sum(axis=1), 1)
    else:
        assert rows.shape == (50, 2)
        assert (rows[:, 1] >= 0).all()
    assert member.size > 0


def test_it_predicts_new_frames(member):
    values, targets = frames(100, seed=1)
    assert np.abs(predicted(member, outputs(member, values)) - targets).mean() < 0.1


def test_it_abstains_when_one_of_its_columns_is_missing_and_ignores_the_others(member):
    values, _ = frames(20, seed=1)
    expected = outputs(member, values)
    values[:, [0, 2, 4]], values[::2, 3], expected[::2] = np.nan, np.nan, np.nan
    np.testing.assert_array_equal(outputs(member, values), expected)


def test_it_predicts_exactly_the_slots_that_are_in_a_fold(kind, classification):
    (values, targets), folds = memory(), np.arange(FITTED) % FOLDS
    folds[9] = NO_FOLD
    _, held_out = fit(kind, classification, values, targets, folds)
    assert np.flatnonzero(np.isnan(held_out)).tolist() == [9, *range(FITTED, SLOTS)]
    assert np.nanmean(np.abs(held_out - targets)) < 0.1


def test_a_fold_is_predicted_without_its_labels(kind, classification):
    (values, targets), fold = memory(), slice(FITTED // FOLDS)
    values[fold, 3] = 9  # so that a model which had seen the fold would recognise it
    predictions = []
    for label in 0, 3:
        targets[fold] = label
        predictions.append(fit(kind, classification, values, targets)[1][fold])
    assert np.abs(predictions[0] - predictions[1]).mean() < 1


def test_it_neither_changes_memory_nor_depends_on_it_later(kind, classification, member):
    values, targets = memory()
    other, _ = fit(kind, classification, values, targets)
    np.testing.assert_equal((values, targets), memory())
    values[:], targets[:] = 5, 0
    later = updates(*frames(50, seed=2, levels=(0, 3)))
    np.testing.assert_array_equal(
        *(each.predict_and_learn(frames(50, 1)[0], later, CLASSES) for each in (member, other))
    )


def test_it_learns_an_update_only_after_its_frame_and_scores_it_as_first_fitted(member):
    values, targets = frames(60, seed=1, levels=(3,))
    before = outputs(member, values)
    rows = member.predict_and_learn(values, updates(values, targets, after=29), CLASSES)
    np.testing.assert_array_equal(rows[:30], before[:30])
    np.testing.assert_array_equal(rows[60:], before)
    assert np.abs(predicted(member, rows[30:60]) - 3).mean() < 0.2


def test_it_does_not_learn_an_update_that_lacks_a_column(member):
    values, targets = frames(40, seed=1, levels=(3,))
    before, partial = outputs(member, values), values.copy()
    partial[:, 1] = np.nan
    rows = member.predict_and_learn(values, updates(partial, targets), CLASSES)
    np.testing.assert_array_equal(rows[:40], before)
    assert np.isnan(rows[40:]).all()


def test_a_pickled_copy_gives_the_same_frame_by_frame_as_the_original_in_one_block(member):
    copy, (values, targets) = pickle.loads(pickle.dumps(member)), frames(80, 1, levels=(1, 2, 3))
    whole = member.predict_and_learn(values, updates(values, targets, np.arange(80)), CLASSES)
    for frame in range(80):
        one = updates(values[[frame]], targets[[frame]], 0, FITTED + frame)
        rows = copy.predict_and_learn(one.values, one, CLASSES)
        np.testing.assert_array_equal(rows, whole[[frame, 80 + frame]])


@pytest.mark.parametrize("alone", [True, False], ids=["alone", "beside-the-others"])
def test_once_registered_it_serves_an_engine_through_the_loss_of_a_sensor(
    kind, classification, alone, monkeypatch
):
    fits = []

    class Counted(kind):
        def fit(self, *data):
            fits.append(self)
            return super().fit(*data)

    kinds = ({} if alone else MEMBER_KINDS) | {"new": Counted}
    monkeypatch.setattr("iobt_edge.ensemble.members.MEMBER_KINDS", kinds)
    rng = np.random.default_rng(0)
    truth = classes_in_runs(rng, 300, run=5)
    columns = {name: telling(rng, truth, 0.1) for name in "abc"}
    columns["a"][220:] = np.nan
    task = "classification" if classification else "regression"
    outcome = play(columns, taught_until(truth, 200), kind=task, members=4)
    said = np.array([float(line.prediction) for line in outcome.predictions[240:]])
    assert fits
    assert np.abs(said - truth[240:]).mean() < 0.1
    assert outcome.sensors_used == {"b", "c"}
    assert all(vote.vote is not None for vote in outcome.engine.task("default").explain().votes)


def test_it_learns_every_slot_of_a_memory_that_was_nearly_empty(kind, classification):
    (values, targets), few = frames(4096, seed=0), np.arange(20)
    empty = np.where(np.arange(4096) < len(few), targets, np.nan).astype(np.float32)
    whole, in_parts = (kind(COLUMNS, classification, 7) for _ in range(2))
    for member in whole, in_parts:
        member.fit(values, empty, few, few % FOLDS)
    targets[3900:], values[3900:, 1] = 3, 9
    whole.predict_and_learn(values[:0], updates(values[20:], targets[20:], first_slot=20), CLASSES)
    for start in range(20, 4096, 1019):
        part = updates(values[start : start + 1019], targets[start : start + 1019], -1, start)
        in_parts.predict_and_learn(values[:0], part, CLASSES)
    tested = values[::50].copy()
    np.testing.assert_array_equal(outputs(whole, tested), outputs(in_parts, tested))
