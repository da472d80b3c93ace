"""The relevance of every column of a memory, and how much of it chance would give."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.simd import LANES
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import evenly
from iobt_edge.selection.contingency import EMPTY, ContingencyTables, bin_sets, edges_of, words_for

CHANCE_SAMPLE = 1024  # frames in the permutation test of relevance
CHANCE_TRIALS = 16  # permutations in it


class ColumnRelevance:
    """Keeps the bin of every reading in a memory, in a byte, and bins anew only what changes.

    Bin edges and the permutation test are kept until memory has turned over, or a class or a column
    has doubled its frames. So their cost stays proportional to the number of examples.
    """

    def __init__(self, memory: Memory, rng: np.random.Generator) -> None:
        self._memory, self._rng = memory, rng
        self._revision = self._expiry = 0  # of the memory

    def update(self, slots: Indices) -> bool:
        """`slots` are all those in use, in time order. Says whether the bins are new."""
        if anew := self._is_outdated() or not self._catch_up():
            self._start_again(slots)
        self._revision = self._memory.revision
        return anew

    def tables(self, columns: Indices) -> ContingencyTables:
        sets = self._sets[: words_for(len(self.classes))]
        return ContingencyTables(sets.take(columns, axis=1), self.classes)

    def _is_outdated(self) -> bool:
        memory, sizes = self._memory, self._memory.class_sizes()
        return bool(
            memory.revision >= self._expiry
            or memory.values.shape[1] != len(self._edges)
            or len(sizes) != len(self._class_sizes)
            or (sizes > 2 * self._class_sizes).any()
        )

    def _start_again(self, slots: Indices) -> None:
        memory, columns = self._memory, np.arange(self._memory.values.shape[1])
        self._expiry = memory.revision + len(slots)
        self._class_sizes: Indices = memory.class_sizes()
        if not memory.classification:
            self._target_edges = edges_of(memory.targets.reshape(-1, 1), slots, columns[:1])[0]
        self._edges: Readings = edges_of(memory.values, slots, columns)
        most = min(memory.extent + len(slots), len(memory.targets))  # slots, before these expire
        spare = words_for(most) - words_for(memory.extent)
        self._sets = bin_sets(memory.values, np.arange(memory.extent), columns, self._edges, spare)
        sample = evenly(slots, CHANCE_SAMPLE)
        trials = self._count().shifted_relevances(sample, CHANCE_TRIALS, self._rng)
        self.chance_mean: Reals = trials.mean(axis=0)
        self.chance_deviation: Reals = trials.std(axis=0)
        self._readings = self.presence.sum(axis=0)  # by column, when its edges were placed

    def _catch_up(self) -> bool:
        """Bin the frames that have changed. False means that new bins are needed."""
        memory, columns = self._memory, np.arange(len(self._edges))
        every_slot = np.arange(memory.extent)
        changed = np.zeros(len(self._sets), np.bool_)  # by word
        changed[memory.changed_since(self._revision) // LANES] = True
        in_changed = every_slot[changed[every_slot // LANES]]
        self._sets[changed] = bin_sets(memory.values, in_changed, columns, self._edges)
        self._count()

        readings = self.presence.sum(axis=0)
        np.minimum(self._readings, readings, out=self._readings)  # a column may have been reused
        return bool((readings <= 2 * self._readings).all())

    def _count(self) -> ContingencyTables:
        memory = self._memory
        targets = memory.targets[: memory.extent]
        classes = targets if memory.classification else self._target_edges.searchsorted(targets)
        # By slot, the frame's class or the bin of its number.
        self.classes: Indices = np.where(np.isnan(targets), EMPTY, classes).astype(np.int64)
        tables = ContingencyTables(self._sets, self.classes)
        self.relevance: Reals = tables.relevance()
        # By class and column, the frames that hold a reading.
        self.presence: Indices = np.einsum("ijk->ij", tables.singles()).astype(np.int64)
        return tables
