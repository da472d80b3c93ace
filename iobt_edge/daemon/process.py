"""Settings of the interpreter and the allocator for a long-running process, and sd_notify(3)."""

import ctypes
import gc
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# A frame releases the GIL many times, and each time a job may hold it for this long.
SWITCH_INTERVAL = 0.0002  # seconds; Python's default is 5 ms
MAX_WATCHDOG_INTERVAL = 1.0  # seconds
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h
# By default glibc raises these as it goes, until a refit's large arrays leave holes in the heap.
# A mapped block also takes RAM only where it is used, and trees use little of their room.
MMAP_BYTES = 128 << 10  # from which a block is returned to the system as soon as it is freed
TRIM_BYTES = 1 << 20  # that may stay free at the top of the heap

_libc = ctypes.CDLL(None)  # glibc, as Numba's wheels require


def keep_heap_small() -> None:
    """Call this before any thread starts, because glibc never trims a per-thread heap."""
    _libc.mallopt(M_ARENA_MAX, 1)
    _libc.mallopt(M_MMAP_THRESHOLD, MMAP_BYTES)
    _libc.mallopt(M_TRIM_THRESHOLD, TRIM_BYTES)


@contextmanager
def long_lived() -> Iterator[None]:
    """Exempt the objects made inside, such as modules, from garbage collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def finish_startup() -> None:
    """Exempt all existing objects from garbage collection, which would delay a frame."""
    gc.collect()
    gc.freeze()
    release_memory()
    sys.setswitchinterval(SWITCH_INTERVAL)


def release_memory() -> None:
    """Return freed pages to the system. By default glibc keeps all that lie below one in use."""
    _libc.malloc_trim(0)


def notify_systemd(state: str) -> None:
    """Send a state such as READY=1, if running under systemd. This neither blocks nor fails."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        abstract = address.startswith("@")
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(state.encode(), f"\0{address[1:]}" if abstract else address)


def watchdog_interval() -> float:
    """The seconds between heartbeats: at most a quarter of the watchdog's timeout."""
    timeout = os.environ.get("WATCHDOG_USEC", "")
    return min(int(timeout) / 4e6 if timeout.isdecimal() else float("inf"), MAX_WATCHDOG_INTERVAL)
