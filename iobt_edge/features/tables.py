"""Values that follow the registry, and that cost only an attribute lookup while it is unchanged."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iobt_edge.kernels import Indices

_Value = TypeVar("_Value")


class Cache:
    """Knows which cached properties have a value, so that all can be expired at once."""

    def __init__(self) -> None:
        self._filled: list[tuple[object, str]] = []

    def add(self, owner: object, name: str) -> None:
        self._filled.append((owner, name))

    def expire(self) -> None:
        while self._filled:
            delattr(*self._filled.pop())


class Cached(Generic[_Value]):
    def __init__(self, make: Callable[[], _Value], cache: Cache) -> None:
        self._make, self._cache = make, cache

    @cached_property
    def value(self) -> _Value:
        value = self._make()
        self._cache.add(self, "value")
        return value


class Table:
    """An array with an entry for each of some names. New entries are `blank`."""

    def __init__(self, names: Sequence[str], blank: ArrayLike, cache: Cache) -> None:
        """The `cache` must be expired whenever there are more names."""
        self._names, self._blank, self._cache = names, np.asarray(blank), cache
        self._storage, self._size = np.empty((0, *self._blank.shape), self._blank.dtype), 0

    @cached_property
    def array(self) -> NDArray[Any]:
        """Ask again after the registry has grown, since the array may have moved."""
        old, self._size = self._size, len(self._names)
        if self._size > len(self._storage):
            kept, shape = self._storage[:old], (self._size + old // 4, *self._blank.shape)
            self._storage = np.empty(shape, self._blank.dtype)
            self._storage[:old] = kept
        self._storage[old : self._size] = self._blank
        self._cache.add(self, "array")
        return self._storage[: self._size]

    def reset(self, places: Indices | int) -> None:
        self.array[places] = self._blank
