"""Fitting a member's trees to remembered frames, and updating them one example at a time."""

from typing import Any

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals, inlined_kernel, inner_kernel, lean_kernel
from iobt_edge.kernels.references import refer_to
from iobt_edge.kernels.simd import LANES, equal, first_of
from iobt_edge.kernels.trees.grow import grow
from iobt_edge.kernels.trees.layout import (
    CHUNK,
    LOCKSTEP,
    NO_LEAF,
    Forest,
    NodeIndices,
    find_leaf_in_each,
    find_leaves,
    forest_at,
    pick,
    tree_of,
)
from iobt_edge.kernels.vote import summarise_row


@lean_kernel
def fit_forest(
    forest: Forest,
    values: Readings,
    slots: Indices,
    folds: Indices,
    classify: bool,
    held_out: Readings,
) -> None:
    """Grow each tree from `slots` without one fold, and write its answers there to `held_out`.

    `folds` has the fold of each of `slots`, and there are as many folds as trees.
    """
    for slot in slots:
        pick(values[slot], forest.columns, forest.values[slot])
    trees = len(forest.nodes)
    rotation = int(forest.rng[0] % np.uint64(trees))  # so members differ in which tree has a fold
    for number in range(trees):
        tree, trained, tested = tree_of(forest, number), 0, 0
        omitted = (number + trees - rotation) % trees
        for place, fold in enumerate(folds):
            forest.slots[trained] = slots[place]
            trained += fold != omitted
        if trained:
            grow(forest, tree, np.int64(0), trained, classify)
        for place, fold in enumerate(folds):
            forest.slots[tested] = slots[place]
            tested += fold == omitted
        for start in range(0, tested, CHUNK):
            batch, rows = forest.slots[start : min(start + CHUNK, tested)], forest.rows
            for row, slot in enumerate(batch):
                for feature in range(rows.shape[1]):
                    rows[row, feature] = forest.values[slot, feature]
            find_leaves(tree, rows, len(batch), forest.places[0])
            for row, slot in enumerate(batch):
                held_out[slot] = tree.nodes[forest.places[0, row]]["cut"]


@inner_kernel
def _slots_in(leaf_of: NodeIndices, leaf: int, slots: Indices) -> int:
    """List the slots that are in a leaf, and return how many there are."""
    size = 0
    for start in range(0, len(leaf_of), LANES):
        found = equal(leaf_of, start, leaf)
        while found:
            slots[np.uint64(size)] = start + first_of(found)
            found, size = found & (found - np.uint64(1)), size + 1
    return size


@inlined_kernel
def _look_ahead(forest: Forest, frames: Readings) -> None:
    """Find these frames' leaves in one pass. If a leaf is split later, descent resumes from it."""
    for frame in range(len(frames)):
        if not pick(frames[frame], forest.columns, forest.rows[frame]):
            forest.rows[frame, 0] = np.nan
    for tree in range(len(forest.nodes)):
        if len(frames) > LOCKSTEP // 2:
            find_leaves(tree_of(forest, tree), forest.rows, len(frames), forest.places[tree])
        else:  # too few to gain from it, so each starts at the root
            for frame in range(LOCKSTEP // 2):
                forest.places[tree, frame] = 0


@inlined_kernel
def _answer(forest: Forest, ahead: Any) -> None:
    """Write each tree's answer for one of the frames that were looked ahead at."""
    leaves, inner, forest.answers[0] = forest.leaves, False, np.nan
    forest.answered[0] = ahead
    if np.isnan(forest.rows[ahead, 0]):
        return
    for tree in range(len(leaves)):
        leaves[tree] = forest.places[tree, ahead]
        inner |= forest.nodes[tree, leaves[tree]]["child"] != 0
    if inner:
        find_leaf_in_each(forest, forest.rows[ahead], leaves)
    for tree, leaf in enumerate(leaves):
        forest.answers[tree] = forest.nodes[tree, leaf]["cut"]


@inlined_kernel
def _learn(forest: Forest, example: Readings, target: float, slot: Any, classify: bool) -> None:
    """Learn an example, and write each tree's answer for it as of before any online update.

    If it is the frame that was answered last, as it usually is, its leaves are known.
    """
    row, forest.targets[slot], forest.answers[0] = forest.values[slot], target, np.nan
    if not pick(example, forest.columns, row):
        forest.leaf_of[:, slot] = NO_LEAF
        return
    ahead, forest.answered[0] = forest.answered[0], -1  # since the trees may grow
    same = ahead >= 0
    for feature in range(len(row)):
        same &= row[feature] == forest.rows[ahead, feature]
    if not same:
        forest.leaves[:] = 0
        find_leaf_in_each(forest, row, forest.leaves)
    for tree, leaf in enumerate(forest.leaves):
        forest.leaf_of[tree, slot], forest.answers[tree] = leaf, forest.fitted_answers[tree, leaf]
        if forest.nodes[tree, leaf]["cut"] != target:
            size = _slots_in(forest.leaf_of[tree], leaf, forest.slots)
            grow(forest, tree_of(forest, tree), np.int64(leaf), size, classify)


@lean_kernel
def refer_to_forest(forest: Forest, reference: Indices) -> None:
    refer_to(forest, reference)


@lean_kernel
def predict_and_learn(
    forests: Indices,
    classify: bool,
    frames: Readings,
    examples: Readings,
    targets: Readings,
    slots: Indices,
    after: Indices,
    outputs: Reals,
) -> None:
    """Answer each frame, and learn each example once the frame that it comes `after` is answered.

    `forests` are references. See `MemberGroup.predict_and_learn` for `outputs`.
    """
    for member, reference in enumerate(forests):
        forest, example = forest_at(reference), 0
        for frame in range(-1, len(frames)):
            if frame >= 0:
                if not frame % CHUNK:
                    _look_ahead(forest, frames[frame : frame + CHUNK])
                _answer(forest, np.uint64(frame % CHUNK))
                summarise_row(forest.answers, classify, outputs[frame, member])
            while example < len(examples) and after[example] == frame:
                slot = np.uint64(slots[example])
                _learn(forest, examples[example], targets[example], slot, classify)
                summarise_row(forest.answers, classify, outputs[len(frames) + example, member])
                example += 1
