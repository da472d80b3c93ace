"""The relevance of every column of a memory, and how much of it chance would give."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.standardise import count_readings
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import evenly
from iobt_edge.selection.contingency import EMPTY, ContingencyTables, bin_sets, edges_of

CHANCE_SAMPLE = 1024  # frames in the permutation test of relevance
CHANCE_TRIALS = 16  # permutations in it


class ColumnRelevance:
    """Counts all the frames of a memory at each update, so that it need keep no bins.

    Bin edges and the permutation test are slower. They are kept until memory has turned over, or a
    class or a column has doubled its frames, so their cost is proportional to the examples.
    """

    def __init__(self, memory: Memory, rng: np.random.Generator) -> None:
        self._memory, self._rng = memory, rng
        self._expiry = 0  # a revision of the memory
        self.has_new_bins = False  # since the update before

    def update(self, slots: Indices) -> ContingencyTables:
        """`slots` are all those in use, in time order. Returns the tables of every column."""
        self.has_new_bins = self._is_outdated(slots)
        if self.has_new_bins:
            return self._start_again(slots)
        tables = self._count()
        # This falls if a column is reused.
        np.minimum(self._readings, self.presence.sum(axis=0), out=self._readings)
        return tables

    def _is_outdated(self, slots: Indices) -> bool:
        memory, sizes = self._memory, self._memory.class_sizes()
        if (
            memory.revision >= self._expiry
            or memory.values.shape[1] != len(self._edges)
            or len(sizes) != len(self._class_sizes)
            or (sizes > 2 * self._class_sizes).any()
        ):
            return True
        sparse = np.flatnonzero(2 * self._readings < len(slots))  # only these can have doubled
        count_readings(memory.values, slots, sparse, readings := np.zeros_like(sparse))
        return bool((readings > 2 * self._readings[sparse]).any())

    def _start_again(self, slots: Indices) -> ContingencyTables:
        memory = self._memory
        self._expiry = memory.revision + len(slots)
        self._class_sizes: Indices = memory.class_sizes()
        if not memory.classification:
            self._target_edges = edges_of(memory.targets.reshape(-1, 1), slots)[0]
        self._edges: Readings = edges_of(memory.values, slots)
        tables, sample = self._count(), evenly(slots, CHANCE_SAMPLE)
        self._readings: Indices = self.presence.sum(axis=0)  # by column, when edges were placed
        sampled = ContingencyTables(
            bin_sets(memory.values, sample, self._edges), self.classes[sample]
        )
        trials = sampled.shifted_relevances(CHANCE_TRIALS, self._rng)
        self.chance_mean: Reals = trials.mean(axis=0)
        self.chance_deviation: Reals = trials.std(axis=0)
        return tables

    def _count(self) -> ContingencyTables:
        memory = self._memory
        every_slot, targets = np.arange(memory.extent), memory.targets[: memory.extent]
        classes = targets if memory.classification else self._target_edges.searchsorted(targets)
        # By slot, the frame's class or the bin of its number.
        self.classes: Indices = np.where(np.isnan(targets), EMPTY, classes).astype(np.int64)
        tables = ContingencyTables(bin_sets(memory.values, every_slot, self._edges), self.classes)
        self.relevance: Reals = tables.relevance()
        # By class and column, the frames that hold a reading.
        self.presence: Indices = np.einsum("ijk->ij", tables.singles()).astype(np.int64)
        return tables
