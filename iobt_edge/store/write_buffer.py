"""What waits for the disk, and what the disk can afford. No I/O, and no clock."""

from collections.abc import Iterable
from dataclasses import replace

from iobt_edge.journal import Contradicted, Entry, Erased, Examples
from iobt_edge.store.sampler import Sampler, weight
from iobt_edge.store.snapshots import DAY

MAX_WAITING = 64 << 20  # bytes, at which labels are refused
MAX_MARKS = 65_536  # entries of every kind; beyond this, only labels that were sent are kept
FIRST_BATCH, BATCH = 60.0, 900.0  # seconds between batches, which double from the one to the other
# Shares of a day's budget. The last quarter is for the write that overdraws it.
BURST, STEADY = 1 / 4, 1 / 2
SUPPLIED = STEADY / 4  # in examples: each byte is written twice, and thinning costs as much again


class WriteBudget:
    """Bytes that may be written unasked. A write may overdraw it, and then the next must wait."""

    def __init__(self, daily: float, now: float) -> None:
        self.spent = 0
        self._most, self._rate = BURST * daily, STEADY * daily / DAY
        self._left, self._then = self._most, now

    def left(self, now: float) -> float:
        self._left = min(self._left + self._rate * (now - self._then), self._most)
        self._then = now
        return self._left

    def spend(self, size: int) -> None:
        self._left -= size
        self.spent += size


class WriteBuffer:
    def __init__(self, daily_budget: float, now: float) -> None:
        self.entries: list[Entry] = []  # in order; the writer deletes those that it has saved
        self.lost = 0  # examples for which there was no room
        self._bytes = 0
        self._sampler = Sampler(daily_budget * SUPPLIED * BATCH / DAY)
        self._pause, self.batch_due = FIRST_BATCH, now + FIRST_BATCH

    def take(self, entries: Iterable[Entry], offset: float) -> None:
        """`offset` turns the engine's times into Unix times."""
        for entry in entries:
            if isinstance(entry, Examples):
                entry.examples["time"] += offset
                if entry.source:
                    self._sampler.offer(entry)
                else:
                    self._hold(entry)
                continue
            if isinstance(entry, Contradicted):
                entry = replace(entry, time=entry.time + offset)
            if isinstance(entry, Contradicted | Erased):
                self._sampler.amend(entry)
            if len(self.entries) < MAX_MARKS:
                self.entries.append(entry)

    def close_batch(self, now: float) -> None:
        """Queue the sample of what sensors have supplied."""
        for taught in self._sampler.take():
            self._hold(taught)
        self._pause = min(2 * self._pause, BATCH)
        self.batch_due = now + self._pause

    def done(self, count: int) -> None:
        self._bytes -= sum(weight(e) for e in self.entries[:count] if isinstance(e, Examples))
        del self.entries[:count]

    def examples(self) -> list[Examples]:
        return [entry for entry in self.entries if isinstance(entry, Examples)]

    @property
    def is_full(self) -> bool:
        return self._bytes >= MAX_WAITING

    def _hold(self, taught: Examples) -> None:
        if self._bytes >= 2 * MAX_WAITING:  # a running label cannot be refused any more
            self.lost += len(taught)
        else:
            self._bytes += weight(taught)
            self.entries.append(taught)
