import numpy as np
import pytest

from iobt_edge.kernels import vote
from iobt_edge.kernels.trees.fit import plant, predict_and_learn
from iobt_edge.kernels.trees.layout import NOWHERE, SLANTED, new_forest

SLOTS, FEATURES = 200, 3
STYLES = np.array([(3, 0), (3, 3)])


def descend(forest, tree, row):
    at = 0
    while (node := forest.nodes[tree, at])["child"]:
        slant, axis = divmod(int(node["axis"]), SLANTED)
        position = forest.slants[tree, slant, : len(row)] @ row if slant else row[axis]
        at = int(node["child"]) + int(position > node["cut"])
    return at


def learn(values, targets, slots, classes, after=None):
    """Teach frame by frame and, unless told otherwise, only then answer the same frames."""
    free = np.full(SLOTS, np.nan, np.float32)
    forest = new_forest(free, values.shape[1], STYLES, np.random.default_rng(0))
    forest.values[:] = np.nan
    answers = np.full((2 * len(values), len(STYLES)), np.nan, np.float32)
    after = np.full(len(values), -1) if after is None else after
    examples = values, targets.astype(np.float32), slots, after
    predict_and_learn(forest, np.arange(values.shape[1]), classes, values, *examples, answers)
    return forest, answers[: len(values)]


def planted(values, targets, classification, styles=STYLES):
    slots, columns = np.arange(len(values)), np.arange(values.shape[1])
    forest = new_forest(targets.astype(np.float32), len(columns), styles, np.random.default_rng(0))
    folds, held_out = np.empty_like(slots), np.full(len(slots), np.nan, np.float32)
    sizes = np.zeros((4, 256), np.int64)
    plant(forest, values, columns, slots, classification, sizes, folds, held_out)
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
            leaf = NOWHERE if np.isnan(row).any() else descend(forest, tree, row)
            assert forest.leaf_of[tree, slot] == leaf
        for row, answer in zip(values, answers[:, tree], strict=True):
            expected = forest.nodes[tree, descend(forest, tree, row)]["cut"]
            np.testing.assert_equal(answer, np.float32(np.nan if np.isnan(row).any() else expected))


def test_a_frame_is_answered_by_the_trees_as_the_examples_before_it_left_them():
    rng = np.random.default_rng(5)
    values, targets = rng.random((SLOTS, FEATURES), np.float32), rng.integers(3, size=SLOTS)
    slots = np.arange(SLOTS)
    _, answers = learn(values, targets, slots, 3, after=slots)
    for frame in 1, 50, 199:
        forest, _ = learn(values[:frame], targets[:frame], slots[:frame], 3)
        leaves = [descend(forest, tree, values[frame]) for tree in range(2)]
        assert answers[frame].tolist() == forest.nodes[[0, 1], leaves]["cut"].tolist()


def test_trees_fit_every_frame_that_they_hold():
    rng = np.random.default_rng(2)
    values, targets = rng.random((SLOTS, FEATURES), np.float32), rng.integers(4, size=SLOTS)
    _, answers = learn(values, targets, np.arange(SLOTS), 4)
    assert (answers == targets[:, None]).all()


@pytest.mark.parametrize("features", [3, 11])
def test_each_slot_is_answered_by_the_one_tree_that_was_planted_without_it(features):
    rng = np.random.default_rng(6)
    values, targets = rng.random((900, features), np.float32), rng.integers(3, size=900)
    forest, folds, held_out = planted(values, targets, True)
    assert forest.used[1, 1] > 1  # some cuts are slanted
    for slot, row in enumerate(values):
        for tree in range(2):
            leaf = descend(forest, tree, row)
            answer, left_out = forest.nodes[tree, leaf]["cut"], folds[slot] == tree
            assert answer == (held_out if left_out else targets)[slot]
            assert forest.leaf_of[tree, slot] == (NOWHERE if left_out else leaf)
    assert np.count_nonzero(np.diff(folds[targets == 0])) == 3  # four blocks in time


def test_frames_that_cannot_be_told_apart_give_their_commonest_class():
    targets = np.array([1] * 160 + [0] * 40)
    forest, answers = learn(np.ones((SLOTS, FEATURES), np.float32), targets, np.arange(SLOTS), 2)
    assert (answers == 1).all()
    assert (forest.used == 1).all()


def test_a_slanted_cut_follows_the_least_squares_direction():
    rng = np.random.default_rng(3)
    values = (rng.standard_normal((100, 3)) * [1, 10, 0] + 1000).astype(np.float32)
    targets = 2 * values[:, 0] - 0.3 * values[:, 1]
    forest, _, _ = planted(values, targets, False, np.array([(0, 3)] * 2))
    assert forest.nodes[0, 0]["axis"] == SLANTED
    assert forest.slants[0, 1, :3] == pytest.approx([2, -0.3, 0], rel=0.03)


def counted(answers, weights, unseen, boosts):
    shares, out = np.zeros((answers.shape[1] + 1, len(boosts))), np.empty((2, answers.shape[1]))
    vote.count_votes(answers, weights, unseen, unseen.sum(axis=1), boosts, shares, out)
    return out


def test_the_vote_is_a_weighted_average_of_the_members_that_answered():
    rng = np.random.default_rng(4)
    answers, weights = rng.integers(3, size=(6, 20, 5)).astype(np.float32), rng.random(6)
    answers[1:][rng.random((5, 20)) < 0.3] = np.nan
    say = weights[:, None, None] * ~np.isnan(answers)
    say /= say.sum(axis=(0, 2), keepdims=True)
    shares = np.column_stack([(say * (answers == name)).sum(axis=(0, 2)) for name in range(3)])
    boosts = np.array([1, 1.3, 1.1])
    winners = (shares * boosts).argmax(axis=1)
    np.testing.assert_allclose(
        counted(answers, weights, np.zeros((6, 3), bool), boosts),
        [winners, shares[np.arange(20), winners]],
    )

    mean = np.nansum(say * answers, axis=(0, 2))
    variance = np.nansum(say * (answers - mean[:, None]) ** 2, axis=(0, 2))
    vote.mean_and_spread(answers, weights, out := np.empty((2, 20)))
    np.testing.assert_allclose(out, [mean, np.sqrt(variance)])


def test_members_have_no_say_on_a_class_that_they_never_saw():
    answers = np.array([[[2, 0]], [[1, 1]], [[1, 1]], [[1, 1]]], np.float32)
    unseen = np.array([[False] * 3, *[[False, False, True]] * 3])
    assert counted(answers, np.ones(4), unseen, np.ones(3)).ravel().tolist() == [2, 0.5]


def test_skill_is_balanced_accuracy_less_what_guessing_gives():
    targets = np.array([0, 0, 0, 0, 2, 2, 1], np.float32)
    answers = np.array([0, 0, 0, 2, 2, 2, np.nan], np.float32)
    assert vote.balanced_skill(answers, targets, np.zeros((2, 3), np.int64)) == (0.75, 6)
