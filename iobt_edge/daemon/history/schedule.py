"""When history is written, and how many bytes each write may take."""

from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.durations import DAY
from iobt_edge.store.write_buffer import WriteBudget

# Shares of the daily budget. The store's unasked writes average the other half at most.
BURST, STEADY = 1 / 10, 1 / 2
INTERVAL = 600.0  # seconds between writes, and so the most that a power cut can cost
# A young run writes once it is older by half, so that one that keeps crashing still leaves a trace.
MIN_INTERVAL, YOUTH_SHARE = 2.0, 1 / 2
URGENT_BURST, URGENT_INTERVAL = 16, 1800.0  # early writes; then one in so many seconds


class WriteSchedule:
    def __init__(self, daily_budget: float, now: float) -> None:
        self._daily, self._budget = daily_budget, WriteBudget(daily_budget, now, BURST, STEADY)
        self._early_writes = RateLimiter(URGENT_BURST, URGENT_INTERVAL)
        self._started = self._written_at = now
        self._urgent = False

    def most_written_in(self, span: float) -> float:
        return self._daily * (BURST + STEADY * span / DAY)

    def hurry(self) -> None:
        self._urgent = True

    def is_due(self, now: float) -> bool:
        waited, age = now - self._written_at, self._written_at - self._started
        if waited < MIN_INTERVAL or self._budget.left(now) <= 0:
            return False
        on_time = waited >= min(YOUTH_SHARE * age, INTERVAL)
        return on_time or (self._urgent and self._early_writes.allow(now))

    def begin_write(self, now: float) -> float:
        """The bytes that it may take. Half of the burst is kept for early writes.

        One that comes early gets its time's share all the same, so that frames are thinned evenly.
        """
        earned = STEADY * self._daily * (now - self._written_at) / DAY
        self._written_at, self._urgent = now, False
        return max(self._budget.left(now) - BURST / 2 * self._daily, earned)

    def spend(self, size: int) -> None:
        self._budget.spend(size)
