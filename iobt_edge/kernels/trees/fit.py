"""Randomised trees that are planted from remembered frames, and then learn one frame at a time."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, inner_kernel, lean_kernel
from iobt_edge.kernels.simd import LANES, equal, first_of
from iobt_edge.kernels.trees.grow import grow
from iobt_edge.kernels.trees.layout import (
    NOWHERE,
    STRETCH,
    Forest,
    Places,
    find_leaf,
    find_leaves,
    pick,
    tree_of,
)


@lean_kernel
def plant(
    forest: Forest,
    values: Readings,
    columns: Indices,
    slots: Indices,
    classification: bool,
    sizes: Indices,
    folds: Indices,
    held_out: Readings,
) -> None:
    """Grow each tree from the `slots` that hold all `columns`, less two blocks of each class.

    Writes the frames of each class to the first row of `sizes`, which starts as zeros, and to
    `held_out` the answer of the tree that lacks each slot. `folds` is scratch.
    """
    trees, targets, classes = len(forest.nodes), forest.targets, 0
    for place, slot in enumerate(slots):
        group = int(targets[slot]) if classification else 0
        whole = pick(values[slot], columns, forest.values[slot])
        folds[place] = group if whole else -1
        sizes[0, group] += whole
        classes = max(classes, classification * (group + 1))
    turn = int(forest.dice[0] % np.uint64(trees))
    for place, group in enumerate(folds):
        if group >= 0:
            size, seen = np.uint32(sizes[0, group]), np.uint32(sizes[1, group])
            block = np.uint32(seen * min(np.uint32(2 * trees), size)) // size
            folds[place] = np.uint32(turn + group + block) % np.uint32(trees) if size > 1 else trees
            sizes[1, group] += 1

    for number in range(trees):
        tree, taught, tested = tree_of(forest, number), 0, 0
        for place, fold in enumerate(folds):
            forest.slots[taught] = slots[place]
            taught += fold >= 0 and fold != number
        if taught:
            grow(forest, tree, np.int64(0), taught, classes)
        for place, fold in enumerate(folds):
            forest.slots[tested] = slots[place]
            tested += fold == number
        for start in range(0, tested, STRETCH):
            own, rows = forest.slots[start : min(start + STRETCH, tested)], forest.rows
            for row, slot in enumerate(own):
                for feature in range(rows.shape[1]):
                    rows[row, feature] = forest.values[slot, feature]
            find_leaves(tree, rows, len(own), forest.places[0])
            for row, slot in enumerate(own):
                held_out[slot] = tree.nodes[forest.places[0, row]]["cut"]


@inner_kernel
def _gather(leaf_of: Places, leaf: int, slots: Indices) -> int:
    """List the slots that are in a leaf, and return how many there are."""
    size = 0
    for start in range(0, len(leaf_of), LANES):
        found = equal(leaf_of, start, leaf)
        while found:
            slots[np.uint64(size)] = start + first_of(found)
            found, size = found & (found - np.uint64(1)), size + 1
    return size


@inner_kernel
def _look_ahead(forest: Forest, frames: Readings, columns: Indices) -> None:
    """Find the leaves that these frames fall in now. A leaf can only grow, so that is no waste."""
    for frame in range(len(frames)):
        if not pick(frames[frame], columns, forest.rows[frame]):
            forest.rows[frame, 0] = np.nan
    for tree in range(len(forest.nodes)):
        find_leaves(tree_of(forest, tree), forest.rows, len(frames), forest.places[tree])


@lean_kernel
def predict_and_learn(
    forest: Forest,
    columns: Indices,
    classes: int,
    frames: Readings,
    examples: Readings,
    targets: Readings,
    slots: Indices,
    after: Indices,
    answers: Readings,
) -> None:
    """Answer each frame, and learn each example once the frame that it comes `after` is answered.

    `answers` gets each tree's for the frames, and then what it would have made of each example when
    it was planted. It is left alone where a feature is missing.
    """
    nodes, slants, places, example = forest.nodes, forest.slants, forest.places, 0
    for frame in range(-1, len(frames)):
        ahead = np.uint64(frame) % np.uint64(STRETCH)
        if not ahead:
            _look_ahead(forest, frames[frame : frame + STRETCH], columns)
        shown = forest.rows[ahead]
        for tree in range(0 if frame < 0 or np.isnan(shown[0]) else len(nodes)):
            leaf = find_leaf(nodes[tree], slants[tree], shown, places[tree, ahead])
            answers[np.uint64(frame), tree], places[tree, ahead] = nodes[tree, leaf]["cut"], leaf

        while example < len(examples) and after[example] == frame:
            slot, target, guesses = (
                np.uint64(slots[example]),
                targets[example],
                answers[len(frames) + example],
            )
            row, forest.targets[slot], same = forest.values[slot], target, frame >= 0
            whole = pick(examples[example], columns, row)
            for feature in range(len(row)):
                same &= row[feature] == shown[feature]
            if not whole:
                forest.leaf_of[:, slot] = NOWHERE
            for tree in range(len(nodes) if whole else 0):
                leaf = find_leaf(
                    nodes[tree], slants[tree], row, np.uint16(places[tree, ahead] * same)
                )
                forest.leaf_of[tree, slot], guesses[tree] = leaf, forest.first_answers[tree, leaf]
                if nodes[tree, leaf]["cut"] != target:
                    size = _gather(forest.leaf_of[tree], leaf, forest.slots)
                    grow(forest, tree_of(forest, tree), np.int64(leaf), size, classes)
            example += 1
