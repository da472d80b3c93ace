"""Numba kernels: arrays in, arrays out, no objects."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels.cache import ForgivingCache

Readings = NDArray[np.float32]  # NaN where missing
Reals = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Codes = NDArray[np.uint8]  # a reading's bin
Counts = NDArray[np.uint16]  # of remembered frames, which the settings keep below 2**16

_Function = TypeVar("_Function", bound=Callable[..., Any])
_compile = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and release the GIL.

    No fastmath: it makes `isnan` false, and NaN is how a missing reading is written.
    """
    return cast(_Function, _cached(_compile(function)))


def lean_kernel(function: _Function) -> _Function:
    """A kernel that can neither make nor return an array, and so need not count references.

    Counting is atomic and is done for every view, which costs more than walking a tree.
    """
    return cast(_Function, _cached(_compile(function, _nrt=False)))


def inner_kernel(function: _Function) -> _Function:
    """A lean kernel that only other kernels call. A way in from Python is slow to compile."""
    return cast(_Function, _compile(function, _nrt=False, no_cpython_wrapper=True))


def inlined_kernel(function: _Function) -> _Function:
    """An inner kernel that is too large for LLVM to inline unasked, and too hot to be called."""
    return cast(
        _Function, _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)
    )


def _cached(dispatcher: Any) -> Any:
    """What `cache=True` does, but with our cache."""
    dispatcher._cache = ForgivingCache(dispatcher.py_func)
    return dispatcher
