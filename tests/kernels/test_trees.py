import numpy as np
import pytest

from iobt_edge.kernels.dice import new_dice
from iobt_edge.kernels.splits import SLANTED, choose_split, new_bench
from iobt_edge.kernels.trees import NOWHERE, new_forest, predict_and_learn
from iobt_edge.kernels.vote import class_shares, mean_and_spread

SLOTS, FEATURES = 100, 3


def descend(forest, tree, row):
    at = 0
    while (node := forest.nodes[tree, at])["child"]:
        slanted = node["feature"] == SLANTED
        position = forest.slants[tree, at] @ row.astype(float) if slanted else row[node["feature"]]
        at = node["child"] + (float(position) > node["cut"])
    return at


def learn(values, targets, slots, classes):
    """Teach frame by frame, then answer the same frames."""
    styles = np.array([(3, 0), (3, 3)])
    free = np.full(SLOTS, np.nan, np.float32)
    forest = new_forest(free, FEATURES, styles, np.random.default_rng(0))
    forest.values[:] = np.nan
    answers, guesses = np.full((2, len(values), len(styles)), np.nan, np.float32)
    columns, before = np.arange(FEATURES), np.full(len(values), -1)
    lessons = values, targets.astype(np.float32), slots, before
    predict_and_learn(
        forest, new_bench(FEATURES), columns, classes, values, *lessons, answers, guesses
    )
    return forest, answers


@pytest.mark.parametrize("classes", [0, 3])
def test_trees_agree_with_a_plain_descent_after_slots_are_overwritten(classes):
    rng = np.random.default_rng(1)
    values = rng.standard_normal((400, FEATURES)).astype(np.float32)
    targets = (values[:, 0] > values[:, 1]) + 1.0 * (values[:, 2] > 1)
    values[::17, 1] = np.nan
    forest, answers = learn(values, targets, rng.integers(SLOTS, size=400), classes)
    for tree in range(2):
        for slot, row in enumerate(forest.values):
            leaf = NOWHERE if np.isnan(row).any() else descend(forest, tree, row)
            assert forest.leaf_of[tree, slot] == leaf
        for row, answer in zip(values, answers[:, tree], strict=True):
            expected = forest.nodes[tree, descend(forest, tree, row)]["cut"]
            np.testing.assert_equal(answer, np.float32(np.nan if np.isnan(row).any() else expected))


def test_trees_fit_every_frame_that_they_hold():
    rng = np.random.default_rng(2)
    values, targets = rng.random((SLOTS, FEATURES), np.float32), rng.integers(4, size=SLOTS)
    _, answers = learn(values, targets, np.arange(SLOTS), 4)
    assert (answers == targets[:, None]).all()


def test_frames_that_cannot_be_told_apart_give_their_commonest_class():
    targets = np.array([1] * 70 + [0] * 30)
    forest, answers = learn(np.ones((SLOTS, FEATURES), np.float32), targets, np.arange(SLOTS), 2)
    assert (answers == 1).all()
    assert (forest.used == 1).all()


def test_a_slanted_cut_follows_the_least_squares_direction():
    rng = np.random.default_rng(3)
    values = (rng.standard_normal((50, 3)) * [1, 10, 0] + 1000).astype(np.float32)
    targets = (2 * values[:, 0] - 0.3 * values[:, 1]).astype(np.float32)
    slant = np.zeros(3, np.float32)
    split = choose_split(
        values, targets, np.arange(50), 0, 0, 3, new_dice(rng), new_bench(3), slant
    )
    assert split[0] == SLANTED
    assert slant == pytest.approx([2, -0.3, 0], rel=0.03)


def test_the_vote_is_a_weighted_average_of_the_members_that_answered():
    rng = np.random.default_rng(4)
    answers, weights = rng.integers(3, size=(6, 20, 5)).astype(np.float32), rng.random(6)
    answers[1:][rng.random((5, 20)) < 0.3] = np.nan
    say = weights[:, None, None] * ~np.isnan(answers)
    say /= say.sum(axis=(0, 2), keepdims=True)
    expected = np.column_stack([(say * (answers == name)).sum(axis=(0, 2)) for name in range(3)])
    np.testing.assert_allclose(class_shares(answers, weights, np.zeros((6, 3), bool)), expected)

    mean = np.nansum(say * answers, axis=(0, 2))
    variance = np.nansum(say * (answers - mean[:, None]) ** 2, axis=(0, 2))
    np.testing.assert_allclose(mean_and_spread(answers, weights), [mean, np.sqrt(variance)])


def test_members_have_no_say_on_a_class_that_they_never_saw():
    answers = np.array([[[2, 0]], [[1, 1]], [[1, 1]], [[1, 1]]], np.float32)
    unseen = np.array([[False] * 3, *[[False, False, True]] * 3])
    assert class_shares(answers, np.ones(4), unseen)[0].tolist() == [0.125, 0.375, 0.5]
