"""Numba kernels: compiled functions that take and return only arrays and numbers."""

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
Counts = NDArray[np.uint16]  # of remembered frames, which the settings keep below 2**16

_Function = TypeVar("_Function", bound=Callable[..., Any])
_compile = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
_compile_inner = partial(_compile, _nrt=False, no_cpython_wrapper=True)


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and release the GIL.

    `fastmath` stays off because it makes `isnan` always false, and NaN marks a missing reading.
    """
    return cast(_Function, _cached(_compile(function)))


def lean_kernel(function: _Function) -> _Function:
    """A kernel without reference counting, which therefore cannot allocate or return an array.

    Numba updates an atomic count for every array view, which costs more than walking a tree.
    """
    return cast(_Function, _cached(_compile(function, _nrt=False)))


def brief_kernel(function: _Function) -> _Function:
    """A lean kernel that keeps the GIL, since its input is bounded to microseconds of work.

    Releasing it would cost as much, and would let a refit's thread delay the frame.
    """
    return cast(_Function, _cached(_compile(function, _nrt=False, nogil=False)))


def inner_kernel(function: _Function) -> _Function:
    """A lean kernel that only other kernels call. Omitting the Python wrapper compiles faster."""
    return cast(_Function, _compile_inner(function))


def inlined_kernel(function: _Function) -> _Function:
    """An inner kernel in a hot loop that is too large for LLVM to inline by itself."""
    return cast(_Function, _compile_inner(function, forceinline=True))


def _cached(dispatcher: Any) -> Any:
    """What `cache=True` does, but with our cache."""
    dispatcher._cache = ForgivingCache(dispatcher.py_func)
    return dispatcher
