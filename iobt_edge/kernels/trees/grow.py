"""Growing a leaf into a subtree, from the remembered frames that lie in it."""

from typing import Any

import numpy as np

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.simd import LANES, equal, first_of, size_of, sum_of
from iobt_edge.kernels.trees.layout import OBLIQUE, Forest, Tree, project
from iobt_edge.kernels.trees.split import ONE, PROJECTION, TARGET, FrameSet, choose_split, gather

MIN_REGRESSION_SPLIT = 8  # frames; numbers are noisy, so a leaf averages a few


@inner_kernel
def _consensus(targets: Readings, frames: FrameSet, classify: bool) -> float:
    """The commonest class, or the mean, of a set of frames in scratch space."""
    if not classify:
        return float(sum_of(targets, frames) / size_of(frames))
    commonest, most = np.float32(0), 0
    while size_of(frames) > most:
        name = targets[first_of(frames)]
        alike = frames & equal(targets, 0, name)
        commonest, most = name if size_of(alike) > most else commonest, max(size_of(alike), most)
        frames &= ~alike
    return float(commonest)


@inlined_kernel
def _make_leaf(tree: Tree, at: int, answer: float, first: float) -> None:
    node = tree.nodes[at]
    node["cut"], node["child"], node["axis"] = answer, 0, 0
    tree.fitted_answers[at] = answer if np.isnan(first) else first


@inlined_kernel
def _split(forest: Forest, tree: Tree, at: int, frames: FrameSet, classify: bool) -> FrameSet:
    """Give a node two children, if a cut can be found. Returns the frames of the second."""
    child, direction = tree.used[0], tree.used[1]
    if child + 2 > len(tree.nodes) or not (classify or size_of(frames) >= MIN_REGRESSION_SPLIT):
        return np.uint64(0)
    oblique_cuts = tree.oblique_cuts if direction + 1 < len(tree.directions) else 0
    rng, scratch, weights = forest.rng, forest.scratch, tree.directions[direction]
    row, cut, high = choose_split(frames, classify, tree.cuts, oblique_cuts, rng, scratch, weights)
    if high:
        node = tree.nodes[at]
        node["child"], node["cut"] = child, cut
        node["axis"] = OBLIQUE * direction if row == PROJECTION else row
        tree.used[0] += 2
        tree.used[1] += row == PROJECTION
    return high


@inlined_kernel
def _grow_in_scratch(
    forest: Forest, tree: Tree, leaf: int, slots: Indices, classify: bool, first: float
) -> None:
    """Grow a whole subtree from `slots` that all fit in scratch space, so none has to be moved."""
    targets, stack = forest.scratch.values[TARGET], forest.stack[LANES:]
    frames = gather(forest.values, forest.targets, slots, len(slots), forest.rng, forest.scratch)
    stack[0, 0], stack[0, 1], depth = leaf, frames, 1
    while depth:
        depth -= 1
        at, frames = stack[depth, 0], np.uint64(stack[depth, 1])
        mixed = frames & ~equal(targets, 0, targets[first_of(frames)])
        high = _split(forest, tree, at, frames, classify) if mixed else mixed
        if high:
            stack[depth, 0], stack[depth, 1] = tree.nodes[at]["child"], frames & ~high
            stack[depth + 1, 0], stack[depth + 1, 1] = tree.nodes[at]["child"] + 1, high
            depth += 2
            continue
        answer = _consensus(targets, frames, classify) if mixed else targets[first_of(frames)]
        _make_leaf(tree, at, answer, first)
        while frames:
            tree.leaf_of[slots[first_of(frames)]] = at
            frames &= frames - ONE


@inner_kernel
def _partition(values: Readings, slots: Indices, node: Any, directions: Readings) -> int:
    """Bring the slots that go to a node's first child to the front, and say how many they are."""
    lower, axis, cut = np.uint64(0), node["axis"], node["cut"]
    for start in range(0, len(slots), LANES):
        batch, low = slots[start : start + LANES], np.uint64(0)
        for place, slot in enumerate(batch):  # test all before moving any, so loads can overlap
            row = values[np.uint64(slot)]
            position = row[axis] if axis < OBLIQUE else project(directions[axis // OBLIQUE], row)
            low |= np.uint64(not position > cut) << np.uint64(place)
        while low:
            lane = np.uint64(first_of(low))
            batch[lane], slots[lower] = slots[lower], batch[lane]
            low, lower = low & (low - ONE), lower + ONE
    return int(np.int64(lower))


@inner_kernel
def grow(forest: Forest, tree: Tree, leaf: Any, size: int, classify: bool) -> None:
    """Grow `leaf` from the first `size` of `forest.slots`."""
    targets, stack = forest.targets, forest.stack
    stack[0, 0], stack[0, 1], stack[0, 2] = leaf, 0, size
    depth, first = 1, tree.fitted_answers[leaf]
    while depth:
        depth -= 1
        at, start, end = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        slots = forest.slots[start:end]
        if len(slots) <= LANES:
            _grow_in_scratch(forest, tree, at, slots, classify, first)
            continue
        unlike, answer = len(slots) - 1, targets[slots[0]]
        while unlike and targets[np.uint64(slots[np.uint64(unlike)])] == answer:
            unlike -= 1
        if unlike:  # the targets differ, so the sample must include one that does
            frames = gather(forest.values, targets, slots, unlike, forest.rng, forest.scratch)
            if _split(forest, tree, at, frames, classify):
                middle = start + _partition(forest.values, slots, tree.nodes[at], tree.directions)
                if start < middle < end:  # rounding may undo an oblique cut
                    # The smaller half is taken first, which bounds the stack.
                    low = depth + (2 * middle < start + end)
                    high, child = 2 * depth + 1 - low, tree.nodes[at]["child"]
                    stack[low, 0], stack[low, 1], stack[low, 2] = child, start, middle
                    stack[high, 0], stack[high, 1], stack[high, 2] = child + 1, middle, end
                    depth += 2
                    continue
                tree.used[0] -= 2  # the children were never written
            answer = _consensus(forest.scratch.values[TARGET], frames, classify)
        _make_leaf(tree, at, answer, first)
        for slot in slots:
            tree.leaf_of[np.uint64(slot)] = at
