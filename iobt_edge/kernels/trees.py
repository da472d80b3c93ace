"""Randomised trees that grow from remembered frames, in one go or one frame at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, inner_kernel, kernel, lean_kernel
from iobt_edge.kernels.dice import Dice, new_dice
from iobt_edge.kernels.splits import SAMPLE, Bench, choose_split, project

# A leaf has no `child` and keeps its answer in `cut`. A node's children are adjacent.
NODE = np.dtype([("cut", np.float64), ("child", np.int32), ("feature", np.int32)], align=True)
NOWHERE = -1
MIN_REGRESSION_SPLIT = 8  # frames; numbers are noisy, so a leaf averages a few
SCAN = 64  # slots compared at once, in a loop that vectorises


class Forest(NamedTuple):
    values: Readings  # its own copy of its few features, slot for slot with memory
    targets: Readings
    leaf_of: NDArray[np.int32]  # by tree and slot
    nodes: NDArray[Any]  # by tree
    slants: Readings  # by tree and node
    first_answers: Readings  # by tree and leaf: what the tree said there when it was planted
    used: Indices  # nodes, by tree
    styles: Indices  # by tree: how many straight and how many slanted cuts a split tries
    dice: Dice
    slots: Indices  # scratch
    stack: Indices  # scratch
    row: Readings  # scratch


def new_forest(
    targets: Readings, features: int, styles: Indices, rng: np.random.Generator
) -> Forest:
    """Trees that are one leaf each, with no answer."""
    trees, slots = len(styles), len(targets)
    nodes = np.empty((trees, 2 * slots), NODE)  # room for the largest tree, seldom touched
    first_answers = np.empty((trees, 2 * slots), np.float32)
    nodes[:, 0], first_answers[:, 0] = (np.nan, 0, 0), np.nan
    return Forest(
        np.empty((slots, features), np.float32),
        targets.copy(),
        np.full((trees, -(-slots // SCAN) * SCAN), NOWHERE, np.int32),
        nodes,
        np.empty((trees, 2 * slots, features), np.float32),
        first_answers,
        np.ones(trees, np.int64),
        styles,
        new_dice(rng),
        np.empty(slots, np.int64),
        np.empty((slots, 3), np.int64),
        np.empty(features, np.float32),
    )


@inner_kernel
def _find_leaf(nodes: NDArray[Any], slants: Readings, row: Readings) -> int:
    at = 0
    while nodes[at]["child"]:
        node = nodes[at]
        at = node["child"] + (project(row, node["feature"], slants[at]) > node["cut"])
    return at


@inner_kernel
def _consensus(targets: Readings, slots: Indices, classes: int, bench: Bench) -> float:
    """The commonest class, or the mean, of an even sample of the slots."""
    counts = bench.counts
    counts[:classes] = 0
    commonest, total, size = 0, 0.0, 0
    for place in range(0, len(slots), 1 + len(slots) // (4 * SAMPLE)):
        target = targets[slots[place]]
        total, size = total + target, size + 1
        if classes:
            counts[int(target)] += 1
            if counts[int(target)] > counts[commonest]:
                commonest = int(target)
    return commonest if classes else total / size


@lean_kernel
def grow(forest: Forest, tree: int, leaf: int, size: int, classes: int, bench: Bench) -> None:
    """Grow a subtree at `leaf` from the first `size` of `forest.slots`. No classes: numbers."""
    nodes, slants, stack = forest.nodes[tree], forest.slants[tree], forest.stack
    cuts, slanted_cuts = forest.styles[tree, 0], forest.styles[tree, 1]
    stack[0, 0], stack[0, 1], stack[0, 2] = leaf, 0, size
    depth, first = 1, forest.first_answers[tree, leaf]
    while depth:
        depth -= 1
        at, start, end = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        slots = forest.slots[start:end]
        feature, cut = 0, np.nan
        if forest.used[tree] + 2 <= len(nodes) and (classes or len(slots) >= MIN_REGRESSION_SPLIT):
            feature, cut = choose_split(
                forest.values,
                forest.targets,
                slots,
                classes,
                cuts,
                slanted_cuts,
                forest.dice,
                bench,
                slants[at],
            )
        if np.isnan(cut):
            nodes[at]["child"] = 0
            nodes[at]["cut"] = _consensus(forest.targets, slots, classes, bench)
            forest.first_answers[tree, at] = nodes[at]["cut"] if np.isnan(first) else first
            for slot in slots:
                forest.leaf_of[tree, slot] = at
            continue

        lower = 0
        for place in range(len(slots)):
            slot = slots[place]
            slots[place], slots[lower] = slots[lower], slot
            lower += project(forest.values[slot], feature, slants[at]) <= cut
        child = forest.used[tree]
        forest.used[tree] += 2
        nodes[at]["child"], nodes[at]["feature"], nodes[at]["cut"] = child, feature, cut
        stack[depth, 0], stack[depth, 1], stack[depth, 2] = child, start, start + lower
        stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2] = (
            child + 1,
            start + lower,
            end,
        )
        depth += 2


@inner_kernel
def _gather(leaf_of: NDArray[np.int32], leaf: np.int32, slots: Indices) -> int:
    """List the slots that are in a leaf, and return how many there are."""
    size = 0
    for start in range(0, len(leaf_of), SCAN):
        stretch = leaf_of[start : start + SCAN]
        found = False
        for place in range(SCAN):
            found |= stretch[place] == leaf
        if found:
            for place in range(SCAN):
                if stretch[place] == leaf:
                    slots[size] = start + place
                    size += 1
    return size


@inner_kernel
def _pick(frame: Readings, columns: Indices, row: Readings) -> bool:
    """Copy a frame's `columns` to `row`, and say whether all are there."""
    whole = True
    for place in range(len(columns)):
        row[place] = frame[columns[place]]
        whole &= not np.isnan(row[place])
    return whole


@lean_kernel
def copy_in(forest: Forest, values: Readings, columns: Indices, slots: Indices) -> int:
    """Copy the frames in `slots`. List the whole ones in `forest.slots`, and say how many."""
    size = 0
    for slot in slots:
        forest.slots[size] = slot
        size += _pick(values[slot], columns, forest.values[slot])
    return size


@lean_kernel
def predict_and_learn(
    forest: Forest,
    bench: Bench,
    columns: Indices,
    classes: int,
    frames: Readings,
    lessons: Readings,
    targets: Readings,
    slots: Indices,
    after: Indices,
    answers: Readings,
    guesses: Readings,
) -> None:
    """Answer each frame, and learn each lesson once the frame that it comes `after` is answered.

    Each tree's answer goes to `answers`, and to `guesses` what it would have made of a lesson when
    it was planted. Both are left alone where a feature is missing.
    """
    row, lesson = forest.row, 0
    for frame in range(-1, len(frames)):
        if frame >= 0 and _pick(frames[frame], columns, row):
            for tree in range(len(forest.nodes)):
                leaf = _find_leaf(forest.nodes[tree], forest.slants[tree], row)
                answers[frame, tree] = forest.nodes[tree, leaf]["cut"]
        while lesson < len(lessons) and after[lesson] == frame:
            slot = slots[lesson]
            forest.leaf_of[:, slot] = NOWHERE
            forest.targets[slot] = targets[lesson]
            if _pick(lessons[lesson], columns, forest.values[slot]):
                for tree in range(len(forest.nodes)):
                    leaf = _find_leaf(forest.nodes[tree], forest.slants[tree], forest.values[slot])
                    forest.leaf_of[tree, slot] = leaf
                    guesses[lesson, tree] = forest.first_answers[tree, leaf]
                    if forest.nodes[tree, leaf]["cut"] != targets[lesson]:
                        size = _gather(forest.leaf_of[tree], np.int32(leaf), forest.slots)
                        grow(forest, tree, leaf, size, classes, bench)
            lesson += 1


@kernel
def deal_folds(
    slots: Indices, groups: Indices, sizes: Indices, trees: int, first: int, folds: Indices
) -> None:
    """Cut each group of two or more `slots` into blocks, and deal each tree two to leave out."""
    seen = np.zeros(len(sizes), np.int64)
    for place, group in enumerate(groups):
        if sizes[group] > 1:
            block = seen[group] * min(2 * trees, sizes[group]) // sizes[group]
            folds[slots[place]] = (first + group + block) % trees
        seen[group] += 1


@lean_kernel
def answer_held_out(forest: Forest, folds: Indices, answers: Readings) -> None:
    """For each slot, the answer of the tree that `folds` names for it, if it names one."""
    for slot, tree in enumerate(folds):
        if tree >= 0:
            leaf = _find_leaf(forest.nodes[tree], forest.slants[tree], forest.values[slot])
            answers[slot] = forest.nodes[tree, leaf]["cut"]
