"""Journal entries that wait to be written, and the budget that limits disk wear. It does no I/O."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from iobt_edge.durations import DAY
from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.journal import Contradicted, Entry, Erased, Examples

MAX_WAITING = 64 << 20  # bytes of waiting examples, at which labels are refused
MAX_ENTRIES = 65_536  # waiting entries, beyond which only examples are kept
ROW_BYTES = 100  # that an example takes in addition to its readings
FIRST_BATCH, BATCH = 60.0, 900.0  # seconds between batches: it doubles from the first to the second
LONG_RUNNING = 60.0  # seconds after which a running label's frames are written in batches
RUNNING_BATCH = 120.0  # seconds between those
# Features from time make a frame many times as large, so a long label's frames are then thinned.
RUNNING_BURST = 4 << 20  # bytes of them that are kept before that begins
RUNNING_RATE = 100.0  # bytes a second that are kept afterwards
READINGS_SHARE = 1 / 2  # or this much of the readings' size: a wide row may waste half of its page
# Shares of the daily budget. The remaining quarter covers the write that overdraws it.
BURST, STEADY = 1 / 4, 1 / 2
SAMPLED = STEADY / 4  # for sampled examples: each byte is written twice, and thinning doubles that


class WriteBudget:
    """A token bucket of bytes. One write may overdraw it, and the next must then wait."""

    def __init__(
        self, daily: float, now: float, burst: float = BURST, steady: float = STEADY
    ) -> None:
        self._capacity, self._rate = burst * daily, steady * daily / DAY
        self._left, self._updated = self._capacity, now

    def left(self, now: float) -> float:
        self._left = min(self._left + self._rate * (now - self._updated), self._capacity)
        self._updated = now
        return self._left

    def spend(self, size: int) -> None:
        self._left -= size


class WriteBuffer:
    """Queues journal entries in order. Examples that a sensor labels are sampled in batches."""

    def __init__(self, daily_budget: float, now: float) -> None:
        self.entries: list[Entry] = []
        self.labels_due: dict[str, float] = {}  # by task, when its sent labels must be written
        self.lost = 0  # examples that were dropped because the buffer was full
        self._bytes = 0
        self._sample = _StratifiedSample(daily_budget * SAMPLED * BATCH / DAY)
        self._interval, self.batch_due = FIRST_BATCH, now + FIRST_BATCH
        self._thinners: dict[str, _Thinner] = defaultdict(_Thinner)  # by task

    def take(self, entry: Entry, offset: float, now: float) -> None:
        """Accept an entry from the engine. Adding `offset` turns its times into Unix times."""
        if isinstance(entry, Examples):
            message = entry.message and entry.message._replace(
                arrived=entry.message.arrived + offset
            )
            entry = replace(entry, examples=entry.examples.copy(), message=message)
            entry.examples["time"] += offset
            if entry.source:
                self._sample.add(entry)
                return
            running = entry.examples["time"][-1] - message.arrived if message else 0
            if running > LONG_RUNNING and not self._thinners[entry.task].keeps(entry):
                return
            self._queue(entry)
            due = now + RUNNING_BATCH if running > LONG_RUNNING else now
            self.labels_due[entry.task] = min(self.labels_due.get(entry.task, math.inf), due)
            return
        if isinstance(entry, Contradicted):
            entry = replace(entry, time=entry.time + offset)
        if isinstance(entry, Contradicted | Erased):
            self._sample.apply(entry)
        if len(self.entries) < MAX_ENTRIES:
            self.entries.append(entry)

    def close_batch(self, now: float) -> None:
        """Queue the current sample for writing, and start a new one."""
        for example in self._sample.drain():
            self._queue(example)
        self._interval = min(2 * self._interval, BATCH)
        self.batch_due = now + self._interval

    def done(self, count: int) -> None:
        """Drop the first `count` entries, which have been written."""
        self._bytes -= sum(_size(e) for e in self.entries[:count] if isinstance(e, Examples))
        del self.entries[:count]
        waiting = {batch.task for batch in self.examples()}
        self.labels_due = {task: due for task, due in self.labels_due.items() if task in waiting}

    def examples(self) -> list[Examples]:
        return [entry for entry in self.entries if isinstance(entry, Examples)]

    @property
    def is_full(self) -> bool:
        return self._bytes >= MAX_WAITING

    def _queue(self, batch: Examples) -> None:
        if self._bytes >= 2 * MAX_WAITING:  # a running label goes on after new ones are refused
            self.lost += len(batch)
        else:
            self._bytes += _size(batch)
            self.entries.append(batch)


class _Thinner:
    """A token bucket that picks evenly spaced frames of a task's long-running labels."""

    def __init__(self) -> None:
        self._left, self._time = float(RUNNING_BURST), math.inf
        self._features: Sequence[str] = ()
        self._from_time = 0  # how many of those are

    def keeps(self, frame: Examples) -> bool:
        if frame.features != self._features:
            self._features, names = frame.features, set(frame.features)
            self._from_time = sum(is_from_time(name, names) for name in frame.features)
        size, time = _size(frame), float(frame.examples["time"][-1])
        readings = READINGS_SHARE * frame.values[:, self._from_time :].nbytes
        earned = max(RUNNING_RATE * (time - self._time), readings if self._from_time else size)
        self._left, self._time = min(self._left + earned, RUNNING_BURST), time
        if kept := self._left >= size:
            self._left -= size
        return kept


class _StratifiedSample:
    """Reservoir sampling for each task and class. The largest reservoir shrinks to make room."""

    def __init__(self, capacity: float) -> None:
        self._capacity, self._used = capacity, 0  # bytes; but each class keeps at least one example
        self._reservoirs: dict[Hashable, list[Examples]] = defaultdict(list)
        self._seen: Counter[Hashable] = Counter()
        self._rng = random.Random(0)

    def add(self, batch: Examples) -> None:
        for row, label in enumerate(batch.examples["label"]):
            stratum = batch.task, isinstance(label, str) and label
            reservoir = self._reservoirs[stratum]
            reservoir.append(batch[np.array([row])])
            self._seen[stratum] += 1
            self._used += _size(reservoir[-1])
            while self._used > self._capacity:
                if len(largest := max(self._reservoirs.values(), key=len)) <= 1:
                    break
                index = self._rng.randrange(len(largest) - 1)
                admitted = self._rng.randrange(self._seen[stratum]) < len(reservoir) - 1
                evicted = largest.pop(-1 if largest is reservoir and not admitted else index)
                self._used -= _size(evicted)

    def apply(self, entry: Contradicted | Erased) -> None:
        """Change the sampled examples as the entry changes those in the journal."""
        for reservoir in self._reservoirs.values():
            if isinstance(entry, Erased):
                reservoir[:] = [_without(example, set(entry.features)) for example in reservoir]
            elif reservoir and reservoir[0].task == entry.task:
                reservoir[:] = [e for e in reservoir if _survives(e, entry)]
        self._used = sum(_size(e) for reservoir in self._reservoirs.values() for e in reservoir)

    def drain(self) -> list[Examples]:
        sample = [example for reservoir in self._reservoirs.values() for example in reservoir]
        self._reservoirs.clear()
        self._seen.clear()
        self._used = 0
        return sorted(sample, key=lambda example: (example.task, _seq(example)))


def _size(batch: Examples) -> int:
    return batch.values.nbytes + ROW_BYTES * len(batch)


def _seq(example: Examples) -> int:
    return int(example.examples["seq"][0])


def _survives(example: Examples, entry: Contradicted) -> bool:
    """Withdraw an example from the model in which it is contradicted. Says if any still has it."""
    (row,) = example.examples
    if (
        entry.first <= row["seq"] <= entry.last
        and (entry.classes is None or row["label"] in entry.classes)
        and row["reading_version"] not in entry.kept
    ):
        if entry.context is None:
            row["general"] = False
        elif entry.context == row["context"]:
            row["context"] = None
    return bool(row["general"]) or row["context"] is not None


def _without(example: Examples, erased: set[str]) -> Examples:
    if erased.isdisjoint(example.features):
        return example
    return replace(example, features=["" if name in erased else name for name in example.features])
