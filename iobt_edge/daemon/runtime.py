"""The interpreter and the allocator, set for a process that keeps time and runs for a year."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A frame lets go of the GIL dozens of times, and a job that takes it keeps it for this long.
SWITCH_INTERVAL = 0.0002  # seconds; Python's own is 5 ms

M_ARENA_MAX = -8  # from malloc.h

_libc = ctypes.CDLL(None)  # glibc, as Numba's wheels require


def share_one_heap() -> None:
    """Call it before any thread starts: glibc never gives back the top of a thread's own heap."""
    _libc.mallopt(M_ARENA_MAX, 1)


@contextmanager
def lasting() -> Iterator[None]:
    """For making what is never freed, such as modules: the collector need never look at it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def settle() -> None:
    """End start-up. A full collection over all that it made would hold up a whole frame."""
    gc.collect()
    gc.freeze()
    release_memory()
    sys.setswitchinterval(SWITCH_INTERVAL)


def release_memory() -> None:
    """Give freed pages back to the system. Unasked, glibc keeps all that lie below one in use."""
    _libc.malloc_trim(0)
