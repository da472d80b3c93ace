"""Choose 20 features from scratch, beside fast-select's mRMR on the same bins."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from fast_select import mRMR

from bench.recordings import Rows, read
from bench.run import Run
from bench.table import Faster, Row
from iobt_edge.kernels import Indices
from iobt_edge.memory.reservoir import Memory
from iobt_edge.planning.dataset import Dataset
from iobt_edge.selection.contingency import edges_of
from iobt_edge.selection.shortlist import Shortlister
from iobt_edge.settings import TaskSettings

SIZE = 20
SETTINGS = TaskSettings(features_per_member=SIZE, sensors_per_member=SIZE)


def choose(run: Run) -> Iterator[Row]:
    rows = read(run, "fs_madelon")
    memory, width = _remembered(rows), len(rows.features)
    slots = memory.slots()
    edges = edges_of(memory.values, slots)
    codes = (memory.values[slots, :, None] > edges).sum(axis=2, dtype=np.uint8)
    classes = memory.targets[slots].astype(int)

    def ours() -> Indices:
        """This includes the binning, which the peer is spared."""
        shortlister, columns = Shortlister(memory, np.random.default_rng(0)), np.arange(width)
        candidates = shortlister.candidates(
            np.ones(width, bool), columns, columns[:0], np.zeros(width, bool)
        )
        return candidates.columns[candidates.choose(np.ones(len(candidates.columns)), SETTINGS)]

    def theirs() -> Indices:
        return mRMR(SIZE, backend="cpu").fit(codes, classes).top_features_

    chosen, other = set(ours()), set(theirs())  # and both are warm
    yield Row(
        f"Choosing {SIZE} features of {rows.title}",
        "mRMR in `fast-select`",
        "ms",
        *run.in_turns(lambda: _milliseconds(ours), lambda: _milliseconds(theirs)),
        Faster(3),
        f"{len(chosen & other)} of the {len(chosen)} chosen are the peer's too",
        valid=len(chosen) == SIZE,
    )


def _remembered(rows: Rows) -> Memory:
    values = np.concatenate([block.values for block in rows.blocks], dtype=np.float32)
    labels = [label for block in rows.blocks for label in block.labels]
    classes, targets = np.unique(labels, return_inverse=True)
    data = Dataset(rows.features, values, targets.astype(np.float32), classes.tolist())
    return data.remembered(SETTINGS.memory, seed=0)


def _milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)
