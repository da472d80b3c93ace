import numpy as np
import pytest

from iobt_edge.kernels.folds import time_folds
from iobt_edge.kernels.references import WORDS
from iobt_edge.kernels.trees.fit import fit_forest, predict_and_learn, refer_to_forest
from iobt_edge.kernels.trees.layout import NO_LEAF, OBLIQUE, new_forest

SLOTS, FEATURES = 200, 3
SPLIT_SETTINGS = np.array([(3, 0), (3, 3)])


def descend(forest, tree, row):
    at = 0
    while (node := forest.nodes[tree, at])["child"]:
        direction, axis = divmod(int(node["axis"]), OBLIQUE)
        position = forest.directions[tree, direction, : len(row)] @ row if direction else row[axis]
        at = int(node["child"]) + int(position > node["cut"])
    return at


def output_for(forest, row, classes):
    """The share of the trees that give each class, or the mean and deviation of their numbers."""
    if np.isnan(row).any():
        return np.full(classes or 2, np.nan)
    answers = np.array(
        [forest.nodes[tree, descend(forest, tree, row)]["cut"] for tree in (0, 1)], float
    )
    if classes:
        return np.mean(answers[:, None] == np.arange(classes), axis=0)
    return np.array([answers.mean(), answers.std()])


def learn(values, targets, slots, classes, after=None):
    """Learn frame by frame and, unless told otherwise, only then answer the same frames."""
    free = np.full(SLOTS, np.nan, np.float32)
    forest = new_forest(free, np.arange(values.shape[1]), SPLIT_SETTINGS, seed=0)
    forest.values[:] = np.nan
    outputs = np.zeros((2 * len(values), 1, classes or 2))
    refer_to_forest(forest, reference := np.empty(WORDS, np.int64))
    after = np.full(len(values), -1) if after is None else after
    examples = values, targets.astype(np.float32), slots, after
    predict_and_learn(reference[None], classes > 0, values, *examples, outputs)
    return forest, outputs[: len(values), 0]


def fitted(values, targets, classification, settings=SPLIT_SETTINGS):
    slots, columns = np.arange(len(values)), np.arange(values.shape[1])
    forest = new_forest(targets.astype(np.float32), columns, settings, seed=0)
    classes = (targets * classification).astype(np.int64)
    folds = time_folds(classes, np.bincount(classes), len(settings), 2)
    held_out = np.full(len(slots), np.nan, np.float32)
    fit_forest(forest, values, slots, folds, classification, held_out)
    return forest, folds, held_out


@pytest.mark.parametrize("features", [3, 11])
@pytest.mark.parametrize("classes", [0, 3])
def test_trees_agree_with_a_plain_descent_after_slots_are_overwritten(classes, features):
    rng = np.random.default_rng(1)
    values = rng.standard_normal((700, features)).astype(np.float32)
    targets = (values[:, 0] > values[:, -1]) + 1.0 * (values[:, 1] > 1)
    values[::17, 1] = np.nan
    forest, answers = learn(values, targets, rng.integers(SLOTS, size=700), classes)
    for tree in range(2):
        for slot, row in enumerate(forest.values[:, :features]):
            leaf = NO_LEAF if np.isnan(row).any() else descend(forest, tree, row)
            assert forest.leaf_of[tree, slot] == leaf
    np.testing.assert_array_equal(answers, [output_for(forest, row, classes) for row in values])


def test_a_frame_is_answered_by_the_trees_as_the_examples_before_it_left_them():
    rng = np.random.default_rng(5)
    values, targets = rng.random((SLOTS, FEATURES), np.float32), rng.integers(3, size=SLOTS)
    slots = np.arange(SLOTS)
    _, answers = learn(values, targets, slots, 3, after=slots)
    for frame in 1, 50, 199:
        forest, _ = learn(values[:frame], targets[:frame], slots[:frame], 3)
        assert answers[frame].tolist() == output_for(forest, values[frame], 3).tolist()


def test_trees_fit_every_frame_that_they_hold():
    rng = np.random.default_rng(2)
    values, targets = rng.random((SLOTS, FEATURES), np.float32), rng.integers(4, size=SLOTS)
    _, answers = learn(values, targets, np.arange(SLOTS), 4)
    assert (answers == np.eye(4)[targets]).all()


@pytest.mark.parametrize("features", [3, 11])
def test_each_slot_is_answered_by_the_one_tree_that_was_fitted_without_it(features):
    rng = np.random.default_rng(6)
    values, targets = rng.random((900, features), np.float32), rng.integers(3, size=900)
    forest, folds, held_out = fitted(values, targets, True)
    assert forest.used[1, 1] > 1  # some cuts are oblique
    for slot, row in enumerate(values):
        for tree in range(2):
            leaf = descend(forest, tree, row)
            answer, left_out = forest.nodes[tree, leaf]["cut"], folds[slot] == tree
            assert answer == (held_out if left_out else targets)[slot]
            assert forest.leaf_of[tree, slot] == (NO_LEAF if left_out else leaf)


def test_frames_that_cannot_be_told_apart_give_their_commonest_class():
    targets = np.array([1] * 160 + [0] * 40)
    forest, answers = learn(np.ones((SLOTS, FEATURES), np.float32), targets, np.arange(SLOTS), 2)
    assert (answers == [0, 1]).all()
    assert (forest.used == 1).all()


def test_an_oblique_cut_follows_the_least_squares_direction():
    rng = np.random.default_rng(3)
    values = (rng.standard_normal((100, 3)) * [1, 10, 0] + 1000).astype(np.float32)
    targets = 2 * values[:, 0] - 0.3 * values[:, 1]
    forest, _, _ = fitted(values, targets, False, np.array([(0, 3)] * 2))
    assert forest.nodes[0, 0]["axis"] == OBLIQUE
    assert forest.directions[0, 1, :3] == pytest.approx([2, -0.3, 0], rel=0.03)
