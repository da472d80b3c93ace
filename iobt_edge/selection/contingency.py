"""Contingency tables that are updated as frames enter and leave memory."""

import numpy as np

from iobt_edge.kernels import Counts, Indices, Mask, Readings, Reals, information
from iobt_edge.kernels.information import BINS, EMPTY, MISSING, N_LOG_N
from iobt_edge.memory.reservoir import Memory

SHORTLIST_SIZE = 64  # features with pair tables, so that cost is linear in the number of features
EDGE_SAMPLE = 512  # frames from which bin edges are estimated
CHANCE_SAMPLE = 1024  # frames in the permutation test of relevance
CHANCE_TRIALS = 16  # permutations in it
CHANCE_PIECES = 8  # stretches of labels that each permutation shifts separately


def edges_of(values: Readings, slots: Indices) -> Readings:
    """Quantile bin edges, by edge and column, from an even sample of `slots`."""
    slots = np.ascontiguousarray(slots[:: 1 + len(slots) // (EDGE_SAMPLE + 1)])
    sample = np.empty((values.shape[1], len(slots)), np.float32)
    information.by_column(values, slots, sample)
    sample.sort(axis=1)
    return information.quantile_edges(sample)


def entropies(singles: Counts) -> tuple[Reals, float]:
    """The entropy of each column's bins, and that of the classes."""

    def entropy(counts: Indices) -> Reals:
        totals = counts.sum(axis=-1)
        return np.asarray((N_LOG_N[totals] - N_LOG_N[counts].sum(axis=-1)) / totals.clip(1))

    by_bin = singles.sum(axis=0, dtype=np.int64)[:, :BINS]
    return entropy(by_bin), float(entropy(singles[:, :1].sum(axis=(1, 2), dtype=np.int64)))


class ContingencyTables:
    """Class-by-bin counts for every column, and joint counts for each pair on a shortlist.

    Bin edges are fixed for the life of the tables: moving one would invalidate the counts.
    """

    def __init__(self, edges: Readings, slots: int, classes: int) -> None:
        columns = edges.shape[1]
        self.edges = edges
        self.shortlist = np.full(min(SHORTLIST_SIZE, columns), EMPTY)  # columns
        self.singles = np.zeros((classes, columns, BINS + 1), np.uint16)
        self._pair_slots = np.array(np.tril_indices(len(self.shortlist), -1))
        self.pairs = np.zeros((self._pair_slots.shape[1], classes, BINS + 1, BINS + 1), np.uint16)
        self._codes = np.zeros((slots, columns), np.uint8)
        self._classes = np.full(slots, EMPTY)

    def update(self, slots: Indices, values: Readings, classes: Indices) -> None:
        """Take out the frames that were in `slots`, and count those that are there now."""
        self._count(slots, -1)
        information.encode(values, slots, self.edges, self._codes)
        self._classes[slots] = classes
        self._count(slots, +1)

    def set_shortlist(self, columns: Indices) -> None:
        """Put `columns` on the shortlist. Only pairs with a newcomer are counted afresh."""
        matches = self.shortlist[:, None] == columns
        newcomers = columns[~matches.any(axis=0)]
        if len(newcomers):
            taken = np.zeros(len(self.shortlist), np.bool_)
            taken[np.flatnonzero(~matches.any(axis=1))[: len(newcomers)]] = True
            self.shortlist[taken] = newcomers
            self.pairs[taken[self._pair_slots].any(axis=0)] = 0
            self._count_pairs(np.flatnonzero(self._classes != EMPTY), taken, +1)

    def relevance(self, corrected: bool = True) -> Reals:
        return information.relevances(self.singles, N_LOG_N, corrected)

    def dependences(self, corrected: bool = True) -> Reals:
        """Two matrices over the shortlist: I(f;g), and I(f;g) - I(f;g|C)."""
        size = len(self.shortlist)
        return information.shortlist_dependences(self.pairs, size, N_LOG_N, corrected)

    def presence(self) -> Indices:
        """By class and column, the frames that hold a reading."""
        frames = np.bincount(self._classes[self._classes != EMPTY], minlength=len(self.singles))
        return frames[:, None] - self.singles[:, :, MISSING]

    def chance(self, slots: Indices, rng: np.random.Generator) -> tuple[Reals, Reals]:
        """The mean and deviation of each column's relevance under a block permutation test.

        Slow signals and long runs of labels look related by accident, which a test that assumes
        independent samples misses. Shifting whole stretches of labels in time keeps their
        autocorrelation. Each stretch gets its own shift, or periodic labels could line up again.
        `slots` are in time order.
        """
        slots = slots[:: 1 + len(slots) // (CHANCE_SAMPLE + 1)]
        shifts = rng.integers(len(slots), size=(CHANCE_TRIALS, CHANCE_PIECES))
        labelled = self._codes, self._classes, np.ascontiguousarray(slots)
        trials = information.shifted_relevances(*labelled, shifts, len(self.singles), N_LOG_N)
        return trials.mean(axis=0), trials.std(axis=0)

    def _count(self, slots: Indices, step: int) -> None:
        slots = slots[self._classes[slots] != EMPTY]
        information.count_singles(self._codes, self._classes, slots, step, self.singles)
        self._count_pairs(slots, self.shortlist != EMPTY, step)

    def _count_pairs(self, slots: Indices, wanted: Mask, step: int) -> None:
        if len(slots) and wanted.any():
            listed = self._codes.take(slots, axis=0).take(self.shortlist, axis=1)
            flat = self.pairs.reshape(len(self.pairs), len(self.singles) * (BINS + 1) ** 2)
            information.count_pairs(listed, self._classes[slots], wanted, step, flat)


class MemoryTables(ContingencyTables):
    """Tables that count all of a memory once, and from then on only what changes in it."""

    def __init__(self, memory: Memory, rng: np.random.Generator) -> None:
        slots = memory.slots()
        self._memory, self._revision = memory, memory.revision
        self._class_sizes = memory.class_sizes()
        self._y_edges = edges_of(memory.targets.reshape(-1, 1), slots)[:, 0]
        classes = len(self._class_sizes) if memory.classification else BINS
        super().__init__(edges_of(memory.values, slots), len(memory.targets), classes)
        self.update(slots, memory.values, self.classes_of(slots))
        self.chance_mean, self.chance_deviation = self.chance(slots, rng)
        self._expiry = memory.revision + len(slots)
        self._readings = self.presence().sum(axis=0)

    def catch_up(self) -> bool:
        """Count the frames that entered and left memory. False means that new bins are needed.

        They are once memory has turned over, or a class or a column has doubled its frames. So
        the cost of all recounts together stays proportional to the number of examples.
        """
        memory, sizes = self._memory, self._memory.class_sizes()
        if (
            memory.revision >= self._expiry
            or memory.values.shape[1] != len(self._readings)
            or len(sizes) != len(self._class_sizes)
            or (sizes > 2 * self._class_sizes).any()
        ):
            return False
        changed = memory.changed_since(self._revision)
        self.update(changed, memory.values, self.classes_of(changed))
        self._revision = memory.revision
        readings = self.presence().sum(axis=0)
        np.minimum(self._readings, readings, out=self._readings)  # a column may have been reused
        return bool((readings <= 2 * self._readings).all())

    def classes_of(self, slots: Indices) -> Indices:
        """Each frame's class, or the bin of its number."""
        targets = self._memory.targets[slots]
        classes = targets if self._memory.classification else self._y_edges.searchsorted(targets)
        return np.where(np.isnan(targets), EMPTY, classes).astype(np.int64)
