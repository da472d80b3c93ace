"""Growing a leaf into a subtree, from the remembered frames that lie in it."""

from typing import Any

import numpy as np

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.simd import LANES, equal, first_of, size_of, sum_of
from iobt_edge.kernels.trees.layout import SLANTED, Forest, Tree, slanted
from iobt_edge.kernels.trees.split import ONE, SLANT, TARGET, Frames, choose_split, lay_out

MIN_REGRESSION_SPLIT = 8  # frames; numbers are noisy, so a leaf averages a few


@inner_kernel
def _consensus(targets: Readings, frames: Frames, classes: int) -> float:
    """The commonest class, or the mean, of frames on the bench."""
    if not classes:
        return float(sum_of(targets, frames) / size_of(frames))
    commonest, most = np.float32(0), 0
    while size_of(frames) > most:
        name = targets[first_of(frames)]
        own = frames & equal(targets, 0, name)
        commonest, most = name if size_of(own) > most else commonest, max(size_of(own), most)
        frames &= ~own
    return float(commonest)


@inlined_kernel
def _make_leaf(tree: Tree, at: int, answer: float, first: float) -> None:
    node = tree.nodes[at]
    node["cut"], node["child"], node["axis"] = answer, 0, 0
    tree.first_answers[at] = answer if np.isnan(first) else first


@inlined_kernel
def _split(forest: Forest, tree: Tree, at: int, frames: Frames, classes: int) -> Frames:
    """Give a node two children, if a cut can be found. Returns the frames of the second."""
    child, slant = tree.used[0], tree.used[1]
    if child + 2 > len(tree.nodes) or not (classes or size_of(frames) >= MIN_REGRESSION_SPLIT):
        return np.uint64(0)
    slanted_cuts = tree.slanted_cuts if slant + 1 < len(tree.slants) else 0
    row, cut, high = choose_split(
        frames, classes, tree.cuts, slanted_cuts, forest.dice, forest.bench, tree.slants[slant]
    )
    if high:
        node = tree.nodes[at]
        node["child"], node["cut"] = child, cut
        node["axis"] = SLANTED * slant if row == SLANT else row
        tree.used[0] += 2
        tree.used[1] += row == SLANT
    return high


@inlined_kernel
def _grow_on_bench(
    forest: Forest, tree: Tree, leaf: int, slots: Indices, classes: int, first: float
) -> None:
    """All of the `slots` fit on the bench, so the whole subtree is grown without moving any."""
    targets, stack = forest.bench.values[TARGET], forest.stack[LANES:]
    frames = lay_out(forest.values, forest.targets, slots, len(slots), forest.dice, forest.bench)
    stack[0, 0], stack[0, 1], depth = leaf, frames, 1
    while depth:
        depth -= 1
        at, frames = stack[depth, 0], np.uint64(stack[depth, 1])
        mixed = frames & ~equal(targets, 0, targets[first_of(frames)])
        high = _split(forest, tree, at, frames, classes) if mixed else mixed
        if high:
            stack[depth, 0], stack[depth, 1] = tree.nodes[at]["child"], frames & ~high
            stack[depth + 1, 0], stack[depth + 1, 1] = tree.nodes[at]["child"] + 1, high
            depth += 2
            continue
        answer = _consensus(targets, frames, classes) if mixed else targets[first_of(frames)]
        _make_leaf(tree, at, answer, first)
        while frames:
            tree.leaf_of[slots[first_of(frames)]] = at
            frames &= frames - ONE


@inner_kernel
def _partition(values: Readings, slots: Indices, node: Any, slants: Readings) -> int:
    """Bring the slots that go to a node's first child to the front, and say how many they are."""
    lower, axis, cut = np.uint64(0), node["axis"], node["cut"]
    for start in range(0, len(slots), LANES):
        own, low = slots[start : start + LANES], np.uint64(0)
        for place, slot in enumerate(own):  # first, so that no load waits to learn where we store
            row = values[np.uint64(slot)]
            position = row[axis] if axis < SLANTED else slanted(slants[axis // SLANTED], row)
            low |= np.uint64(not position > cut) << np.uint64(place)
        while low:
            lane = np.uint64(first_of(low))
            own[lane], slots[lower] = slots[lower], own[lane]
            low, lower = low & (low - ONE), lower + ONE
    return int(np.int64(lower))


@inner_kernel
def grow(forest: Forest, tree: Tree, leaf: Any, size: int, classes: int) -> None:
    """From the first `size` of `forest.slots`. With no classes, the targets are numbers."""
    targets, stack = forest.targets, forest.stack
    stack[0, 0], stack[0, 1], stack[0, 2] = leaf, 0, size
    depth, first = 1, tree.first_answers[leaf]
    while depth:
        depth -= 1
        at, start, end = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        slots = forest.slots[start:end]
        if len(slots) <= LANES:
            _grow_on_bench(forest, tree, at, slots, classes, first)
            continue
        odd, answer = len(slots) - 1, targets[slots[0]]
        while odd and targets[np.uint64(slots[np.uint64(odd)])] == answer:
            odd -= 1
        if odd:  # a lone dissenter must not be missed
            frames = lay_out(forest.values, targets, slots, odd, forest.dice, forest.bench)
            if _split(forest, tree, at, frames, classes):
                middle = start + _partition(forest.values, slots, tree.nodes[at], tree.slants)
                if start < middle < end:  # rounding may undo a slanted cut
                    # The smaller half is taken first, which bounds the stack.
                    low = depth + (2 * middle < start + end)
                    high, child = 2 * depth + 1 - low, tree.nodes[at]["child"]
                    stack[low, 0], stack[low, 1], stack[low, 2] = child, start, middle
                    stack[high, 0], stack[high, 1], stack[high, 2] = child + 1, middle, end
                    depth += 2
                    continue
            answer = _consensus(forest.bench.values[TARGET], frames, classes)
        _make_leaf(tree, at, answer, first)
        for slot in slots:
            tree.leaf_of[np.uint64(slot)] = at
