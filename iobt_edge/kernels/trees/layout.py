"""A few trees in flat arrays, and finding the leaves that frames fall in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.rng import RngState, new_rng_state
from iobt_edge.kernels.simd import LANES, dot8
from iobt_edge.kernels.trees.split import Bench, new_bench, padded

# A leaf has no `child` and keeps its answer in `cut`. A node's children are adjacent. `axis` is a
# feature, or else SLANTED times the number of one of the tree's weighted sums of them.
NODE = np.dtype([("cut", np.float32), ("child", np.uint16), ("axis", np.uint16)], align=True)
SLANTED = 32
NOWHERE = 2**16 - 1  # in place of a leaf
STRETCH, ABREAST = 256, 8  # frames whose leaves are found at one time, and side by side
Places = NDArray[np.uint16]


class Tree(NamedTuple):
    nodes: NDArray[Any]
    slants: Readings
    leaf_of: Places  # by slot
    first_answers: Readings  # by leaf: what the tree said there when it was planted
    used: Indices  # nodes, and slants
    cuts: int  # that a split tries
    slanted_cuts: int


class Forest(NamedTuple):
    values: Readings  # its own copy of its few features, slot for slot with memory; padded with 0
    targets: Readings
    nodes: NDArray[Any]  # these six by tree
    slants: Readings
    leaf_of: Places
    first_answers: Readings
    used: Indices
    styles: Indices
    dice: RngState
    bench: Bench  # the rest is scratch
    slots: Indices
    stack: Indices
    rows: Readings
    places: Places


def new_forest(
    targets: Readings, features: int, styles: Indices, rng: np.random.Generator
) -> Forest:
    """Trees that are one leaf each, with no answer. Most of their room is never touched."""
    trees, slots, width = len(styles), len(targets), padded(features)
    nodes = np.empty((trees, min(2 * slots, NOWHERE)), NODE)
    slants = np.empty((trees, min(2 + slots // 4, 2**16 // SLANTED), width), np.float32)
    first_answers = np.empty(nodes.shape, np.float32)
    nodes[:, 0], slants[:, 0], first_answers[:, 0] = (np.nan, 0, 0), 0, np.nan
    return Forest(
        np.empty((slots, width), np.float32),
        targets.copy(),
        nodes,
        slants,
        np.full((trees, -(-slots // LANES) * LANES), NOWHERE, np.uint16),
        first_answers,
        np.ones((trees, 2), np.int64),
        styles,
        new_rng_state(rng),
        new_bench(features),
        np.empty(slots, np.int64),
        np.empty((2 * LANES, 3), np.int64),
        np.zeros((STRETCH, width), np.float32),
        np.empty((trees, STRETCH), np.uint16),
    )


@inlined_kernel
def tree_of(forest: Forest, tree: int) -> Tree:
    return Tree(
        forest.nodes[tree],
        forest.slants[tree],
        forest.leaf_of[tree],
        forest.first_answers[tree],
        forest.used[tree],
        forest.styles[tree, 0],
        forest.styles[tree, 1],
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
def slanted(slant: Readings, row: Readings) -> float:
    position = dot8(slant, row, 0)
    for start in range(8, len(row), 8):
        position += dot8(slant, row, start)
    return position


@inlined_kernel
def find_leaf(nodes: NDArray[Any], slants: Readings, row: Readings, at: Any) -> Any:
    """From the node `at` down."""
    while nodes[at]["child"]:
        node = nodes[at]
        axis = node["axis"]
        position = row[axis] if axis < SLANTED else slanted(slants[axis // SLANTED], row)
        at = np.uint16(node["child"] + (position > node["cut"]))
    return at


@inner_kernel
def find_leaves(tree: Tree, rows: Readings, size: int, leaves: Places) -> None:
    """The same for the first `size` rows, and for up to ABREAST more, whatever they hold.

    One frame's steps wait for each other, and its way cannot be foretold. Frames that go down
    abreast wait for nothing and take no branch, which makes a step several times cheaper.
    """
    for start in range(0, size, ABREAST):
        own, moving = leaves[start : start + ABREAST], True
        own[:] = 0
        while moving:
            moving = False
            for place in range(ABREAST):
                at, row = own[place], rows[np.uint64(start + place)]
                cut, child, axis = (
                    tree.nodes[at]["cut"],
                    tree.nodes[at]["child"],
                    tree.nodes[at]["axis"],
                )
                position = row[np.uint64(axis % SLANTED)]
                if tree.slanted_cuts:  # the first slant is all zeros
                    leaning = slanted(tree.slants[np.uint64(axis // SLANTED)], row)
                    position = position * np.float32(axis < SLANTED) + leaning
                inner = child != 0
                own[place] = child + inner * (position > cut) + (not inner) * at
                moving |= inner
