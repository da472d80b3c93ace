"""The engine runs on the monotonic clock, while messages and the store carry Unix time."""

import time


def clock_offset() -> float:
    """Unix time minus monotonic time. Do not cache it, since NTP may step the clock."""
    return time.time() - time.monotonic()
