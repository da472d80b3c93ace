"""A table by column, in which only the columns that have readings take room."""

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings


class SparseTable:
    """It is read and written by column, like an array in which every other column is all NaN."""

    dtype = np.dtype(np.float32)

    def __init__(self, registry: FeatureRegistry, length: int) -> None:
        self._rows = registry.by_column(0)
        self.storage = np.full((1, length), np.nan, self.dtype)  # the first row stays NaN

    @property
    def rows(self) -> Indices:
        """By column, its row of the storage, or 0 if it has none."""
        return self._rows.array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.storage.shape[1]

    def __getitem__(self, columns: Indices | Mask | slice) -> Readings:
        """A copy."""
        return self.storage[self.rows[columns]]

    def __setitem__(self, columns: Indices, values: Readings) -> None:
        self.reserve(columns[~np.isnan(values).all(axis=1)])
        self.storage[self.rows[columns]] = values

    def reserve(self, columns: Indices) -> None:
        """Give a row to each of these columns that has none. Released columns' rows are reused."""
        if not len(new := columns[self.rows[columns] == 0]):
            return
        size, length = self.storage.shape
        free = np.setdiff1d(np.arange(1, size), self.rows)
        if len(new) > len(free):
            grown = np.full((size + len(new) - len(free) + size // 8, length), np.nan, self.dtype)
            grown[:size] = self.storage
            self.storage, free = grown, np.concatenate([free, np.arange(size, len(grown))])
        self.rows[new] = free[: len(new)]
        self.storage[self.rows[new]] = np.nan
