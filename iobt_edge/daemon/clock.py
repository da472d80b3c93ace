"""The engine runs on the monotonic clock, while messages and the store carry Unix time."""

import time
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.payloads import EARLIEST


def clock_offset() -> float:
    """Unix time minus monotonic time. Do not cache it, since NTP may step the clock."""
    return time.time() - time.monotonic()


def local_time(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Present monotonic times as seconds since 1970 on the local clock; NaN while it is unset."""
    if (now := time.time()) < EARLIEST:
        return np.full(len(times), np.nan)
    return times + (clock_offset() + _zone_offset(int(now)))


@lru_cache(maxsize=1)  # since reading the zone takes as long as a fifth of a frame
def _zone_offset(second: int) -> int:
    time.tzset()  # the system's zone may have been changed
    return time.localtime(second).tm_gmtoff
