"""How a member's trees are stored in flat arrays, and how a frame finds its leaf."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.references import follower
from iobt_edge.kernels.rng import RngState
from iobt_edge.kernels.simd import LANES, dot8
from iobt_edge.kernels.trees.split import Scratch, new_scratch, padded

# A leaf has `child` 0 and keeps its answer in `cut`. A node's children are adjacent. `axis` is a
# feature or, for an oblique split, OBLIQUE times the index of its row in the tree's `directions`.
NODE = np.dtype([("cut", np.float32), ("child", np.uint16), ("axis", np.uint16)], align=True)
OBLIQUE = MAX_FEATURES = 32
NO_LEAF = 2**16 - 1  # for a slot that the tree has not learned
CHUNK = 256  # frames whose leaves are found in one pass
LOCKSTEP = 8  # frames that descend a tree together
NodeIndices = NDArray[np.uint16]


class Tree(NamedTuple):
    nodes: NDArray[Any]
    directions: Readings  # by oblique split, a weight for each feature
    leaf_of: NodeIndices  # by memory slot
    fitted_answers: Readings  # by leaf: the answer there before any online update
    used: Indices  # how many nodes, and how many directions
    cuts: int  # axis-aligned cuts to try at each split
    oblique_cuts: int


class Forest(NamedTuple):
    columns: Indices  # of a frame, that are its features
    values: Readings  # a copy of the member's columns of memory, padded with 0
    targets: Readings
    nodes: NDArray[Any]  # these six by tree
    directions: Readings
    leaf_of: NodeIndices
    fitted_answers: Readings
    used: Indices
    split_settings: Indices
    rng: RngState
    scratch: Scratch  # this and the rest are working space
    slots: Indices
    stack: Indices
    rows: Readings
    places: NodeIndices
    leaves: NodeIndices
    answered: Indices  # the one place in `rows` whose `leaves` those are, or -1
    answers: Readings


def new_forest(
    targets: Readings,
    columns: Indices,
    split_settings: Indices,
    seed: int,
    allocate: Callable[..., NDArray[Any]] = np.empty,
) -> Forest:
    """Trees of one leaf with no answer. They have room for the slots of `targets`."""
    trees, slots, width = len(split_settings), len(targets), padded(len(columns))
    nodes = allocate((trees, min(2 * slots, NO_LEAF)), NODE)
    directions = allocate((trees, min(2 + slots // 4, 2**16 // OBLIQUE), width), np.float32)
    fitted_answers = allocate(nodes.shape, np.float32)
    nodes[:, 0], directions[:, 0], fitted_answers[:, 0] = (np.nan, 0, 0), 0, np.nan
    return Forest(
        np.array(columns, np.int64),
        allocate((slots, width), np.float32),
        targets.copy(),
        nodes,
        directions,
        np.full((trees, -(-slots // LANES) * LANES), NO_LEAF, np.uint16),
        fitted_answers,
        np.ones((trees, 2), np.int64),
        np.array(split_settings, np.int64),
        np.array([seed], np.uint64),
        new_scratch(len(columns)),
        allocate(slots, np.int64),
        np.zeros((2 * LANES, 3), np.int64),
        np.zeros((CHUNK, width), np.float32),
        np.zeros((trees, CHUNK), np.uint16),
        np.zeros(trees, np.uint16),
        np.array([-1]),
        np.zeros(trees, np.float32),
    )


def resized(forest: Forest, slots: int, allocate: Callable[..., NDArray[Any]] = np.empty) -> Forest:
    """A copy with room for so many slots, which is no fewer. It takes nothing from unused space."""
    held, targets = len(forest.targets), np.full(slots, np.nan, np.float32)
    targets[:held] = forest.targets
    copy = new_forest(targets, forest.columns, forest.split_settings, forest.rng[0], allocate)
    learned = np.flatnonzero((forest.leaf_of[:, :held] != NO_LEAF).any(axis=0))
    copy.values[learned], copy.used[:] = forest.values[learned], forest.used
    copy.leaf_of[:, :held] = forest.leaf_of[:, :held]
    for tree, (nodes, directions) in enumerate(forest.used.tolist()):
        leaves = np.flatnonzero(forest.nodes[tree, :nodes]["child"] == 0)
        copy.nodes[tree, :nodes] = forest.nodes[tree, :nodes]
        copy.fitted_answers[tree, leaves] = forest.fitted_answers[tree, leaves]
        copy.directions[tree, :directions] = forest.directions[tree, :directions]
    return copy


forest_at = follower(new_forest(np.zeros(1, np.float32), np.arange(1), np.array([(1, 0)]), 0))


@inlined_kernel
def tree_of(forest: Forest, tree: int) -> Tree:
    return Tree(
        forest.nodes[tree],
        forest.directions[tree],
        forest.leaf_of[tree],
        forest.fitted_answers[tree],
        forest.used[tree],
        forest.split_settings[tree, 0],
        forest.split_settings[tree, 1],
    )


@inlined_kernel
def pick(frame: Readings, columns: Indices, row: Readings) -> bool:
    """Copy a frame's `columns` to `row`, and say whether all are there."""
    whole = True
    for place in range(len(row)):
        value = frame[np.uint64(columns[place])] if place < len(columns) else np.float32(0)
        row[place], whole = value, whole & (not np.isnan(value))
    return whole


@inner_kernel
def project(direction: Readings, row: Readings) -> float:
    position = dot8(direction, row, 0)
    for start in range(8, len(row), 8):
        position += dot8(direction, row, start)
    return position


@inlined_kernel
def _child(node: Any, at: Any, directions: Readings, is_oblique: bool, row: Readings) -> Any:
    """The node that `row` goes to from the one `at`, or that one if it is a leaf. No branch."""
    child, axis = node["child"], node["axis"]
    position = row[np.uint64(axis % OBLIQUE)]
    if is_oblique:  # the first direction is all zeros
        projected = project(directions[np.uint64(axis // OBLIQUE)], row)
        position = position * np.float32(axis < OBLIQUE) + projected
    return child + (child != 0) * (position > node["cut"]) + (child == 0) * at


@inlined_kernel
def find_leaf_in_each(forest: Forest, row: Readings, leaves: NodeIndices) -> None:
    """Move each tree's entry in `leaves` down to a leaf. The trees descend in lockstep."""
    moving = True
    while moving:
        moving = False
        for tree, at in enumerate(leaves):
            node, is_oblique = forest.nodes[tree, at], forest.split_settings[tree, 1] > 0
            leaves[tree] = _child(node, at, forest.directions[tree], is_oblique, row)
            moving |= node["child"] != 0


@inner_kernel
def find_leaves(tree: Tree, rows: Readings, size: int, leaves: NodeIndices) -> None:
    """The leaves of the first `size` rows. Up to LOCKSTEP further entries get junk.

    One frame's descent is a chain of dependent loads and unpredictable branches. Frames that
    descend in lockstep need no branch and overlap their loads, which is several times faster.
    """
    for start in range(0, size, LOCKSTEP):
        batch, moving = leaves[start : start + LOCKSTEP], True
        batch[:] = 0
        while moving:
            moving = False
            for place in range(LOCKSTEP):
                at, row = batch[place], rows[np.uint64(start + place)]
                node = tree.nodes[at]
                batch[place] = _child(node, at, tree.directions, tree.oblique_cuts > 0, row)
                moving |= node["child"] != 0
