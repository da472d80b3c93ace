"""Trouble, counted by cause and logged sparingly."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import structlog

LOG_BURST = 10  # lines for one cause before its rate is limited
LOG_INTERVAL = 60.0  # seconds between lines after that: a broken sensor must not wear out a disk

log = structlog.get_logger()


class Tally:
    """Counts one kind of trouble. Causes come from a fixed set of words, which bounds it."""

    def __init__(self, event: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.counts: Counter[str] = Counter()
        self._event = event
        self._clock = clock
        self._paid_until: dict[str, float] = {}  # each line costs its cause LOG_INTERVAL

    def add(self, cause: str, **details: Any) -> None:
        self.counts[cause] += 1
        now = self._clock()
        paid_until = max(self._paid_until.get(cause, now), now)
        if paid_until - now <= (LOG_BURST - 1) * LOG_INTERVAL:
            self._paid_until[cause] = paid_until + LOG_INTERVAL
            log.warning(self._event, cause=cause, count=self.counts[cause], **details)
