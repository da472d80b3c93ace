"""Error counts by cause, with rate-limited logging."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import structlog

from iobt_edge.protocol import Refusal

LOG_BURST = 10  # lines for one cause before its rate is limited
LOG_INTERVAL = 60.0  # seconds between lines after that: a broken sensor must not wear out a disk

log = structlog.get_logger()


class RateLimiter:
    """A token bucket that allows `burst` actions at once, and then one every `interval` seconds."""

    def __init__(self, burst: int, interval: float) -> None:
        self._tolerance, self._interval = (burst - 1) * interval, interval
        self._full_at = -math.inf

    def allow(self, now: float) -> bool:
        full_at = max(self._full_at, now)
        if allowed := full_at - now <= self._tolerance:
            self._full_at = full_at + self._interval
        return allowed


class ErrorCounter:
    """Counts and logs one kind of error. Causes come from a fixed set, which bounds its size."""

    def __init__(self, event: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.counts: Counter[str] = Counter()
        self._event, self._clock = event, clock
        self._limits = defaultdict[str, RateLimiter](lambda: RateLimiter(LOG_BURST, LOG_INTERVAL))

    def add(self, cause: str, **details: Any) -> None:
        self.counts[cause] += 1
        if self._limits[cause].allow(self._clock()):
            log.warning(self._event, cause=cause, count=self.counts[cause], **details)

    def add_refusal(self, error: Exception, what: str, **details: Any) -> Refusal:
        """Count a failed input, and return what to tell its sender. Any other error is a bug."""
        if isinstance(error, Refusal):
            self.add(error.cause, **details, reason=str(error))
            return Refusal(error.cause, str(error))  # a traceback would keep the payload alive
        self.add("internal_error", **details, exc_info=error)
        message = f"the daemon failed on this {what}; its log has the details"
        return Refusal("internal_error", message)

    @contextmanager
    def catching(self, step: str) -> Iterator[None]:
        """Count an exception instead of raising it, since the next attempt may well succeed."""
        try:
            yield
        except Exception as error:
            self.add(step, exc_info=error)
