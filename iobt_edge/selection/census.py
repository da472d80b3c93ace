"""Tables that keep in step with memory, for as long as their bins suit it."""

import numpy as np

from iobt_edge.kernels import Indices
from iobt_edge.kernels.information import BINS, EMPTY
from iobt_edge.memory.reservoir import Memory
from iobt_edge.selection.contingency import Tables, edges_of


class Census:
    """Places the bins, counts all of memory once, and from then on only what changes."""

    def __init__(self, memory: Memory, rng: np.random.Generator) -> None:
        slots = memory.slots()
        self._memory, self._revision = memory, memory.revision
        self._class_sizes = memory.class_sizes()
        self._strata = edges_of(memory.targets.reshape(-1, 1), slots)[:, 0]
        classes = len(self._class_sizes) if memory.classification else BINS
        self.tables = Tables(edges_of(memory.values, slots), len(memory.targets), classes)
        self.tables.update(slots, memory.values, self._classes(slots))
        self.chance, self.deviation = self.tables.chance(slots, rng)
        self._expiry = memory.revision + len(slots)
        self._presence = self.tables.presence().sum(axis=0)

    def follow(self) -> bool:
        """Count the frames that have entered and left memory; or say False: it needs new bins.

        That is when it has turned over, or a class or a column has twice the frames it had. So
        the cost of all recounts together stays in proportion to the number of examples.
        """
        memory, sizes = self._memory, self._memory.class_sizes()
        if (
            memory.revision >= self._expiry
            or memory.values.shape[1] != len(self._presence)
            or len(sizes) != len(self._class_sizes)
            or (sizes > 2 * self._class_sizes).any()
        ):
            return False
        changed = memory.changed_since(self._revision)
        self.tables.update(changed, memory.values, self._classes(changed))
        self._revision = memory.revision
        return bool((self.tables.presence().sum(axis=0) <= 2 * self._presence).all())

    def _classes(self, slots: Indices) -> Indices:
        """What the tables count each frame as: its class, or the bin of its number."""
        targets = self._memory.targets[slots]
        classes = targets if self._memory.classification else np.searchsorted(self._strata, targets)
        return np.where(np.isnan(targets), EMPTY, classes).astype(np.int64)
