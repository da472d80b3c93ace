"""Trouble, counted by cause and logged sparingly."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import structlog

LOG_BURST = 10  # lines for one cause before its rate is limited
LOG_INTERVAL = 60.0  # seconds between lines after that: a broken sensor must not wear out a disk

log = structlog.get_logger()


class RateLimiter:
    """A burst of log lines, and then one each `interval` seconds."""

    def __init__(self, burst: int, interval: float) -> None:
        self._credit, self._interval = (burst - 1) * interval, interval
        self._paid_until = -math.inf

    def spend(self, now: float) -> bool:
        paid_until = max(self._paid_until, now)
        if allowed := paid_until - now <= self._credit:
            self._paid_until = paid_until + self._interval
        return allowed


class ErrorCounter:
    """Counts one kind of trouble. Causes come from a fixed set of words, which bounds it."""

    def __init__(self, event: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.counts: Counter[str] = Counter()
        self._event = event
        self._clock = clock
        self._lines = defaultdict[str, RateLimiter](lambda: RateLimiter(LOG_BURST, LOG_INTERVAL))

    def add(self, cause: str, **details: Any) -> None:
        self.counts[cause] += 1
        if self._lines[cause].spend(self._clock()):
            log.warning(self._event, cause=cause, count=self.counts[cause], **details)
