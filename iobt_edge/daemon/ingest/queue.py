"""Readings and labels that have come, and wait for their turn at the engine."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import NoReturn, Protocol

from iobt_edge.daemon.ingest.shedding import OVERHEAD, Entry, WaitingLabel, shed, weight
from iobt_edge.protocol import MAX_NAME_LENGTH

MAX_LABELS = 1000
MAX_WEIGHT = 2**25  # of the waiting readings, in bytes
PATIENCE = 0.25  # seconds of work that may wait; what is beyond that is shed
SLICE = 0.001  # seconds of work before the loop gets a turn; a frame that is due waits for three
LAST_CALL = 0.005  # seconds of work on what has come, before a frame or a command
THROTTLED = 0.01  # seconds of rest once the rate is used up
STRIDE = 64 * OVERHEAD  # weight taken between looks at the clock


class Taker(Protocol):
    """The inbox. Its methods do not raise."""

    @property
    def sensors(self) -> Mapping[str, str]: ...

    def take_readings(
        self, topic: str, payload: bytes, now: float, unix_now: float, old: bool
    ) -> None: ...

    def take_label(self, label: WaitingLabel) -> None: ...


class IngestQueue:
    """Both kinds wait in one line, so that a label meets the readings that came before it.

    Each has a bound of its own, and so neither can take the other's room.
    """

    def __init__(
        self, taker: Taker, max_rate: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.max_rate = max_rate
        self.labels = 0
        self.shed = 0
        self.busiest: str | None = None  # the topic with the most waiting, at the last shed
        self._taker = taker
        self._clock = clock
        self._entries: deque[Entry] = deque()
        self._weight = 0
        self._credit, self._credited = float(max_rate), clock()  # readings that the rate allows
        self._left_off: float | None = None  # when the last slice ended, if it left any waiting
        self._behind = 0.0  # seconds for which readings have been waiting
        self._worked = 0  # the weight taken in that time
        self._teaching = 0.0  # seconds of this slice that labels took
        self._stirred = asyncio.Event()

    @property
    def readings(self) -> int:
        return len(self._entries) - self.labels

    def add_readings(self, topic: str, payload: bytes, arrival: float, old: bool) -> None:
        self._entries.append((topic, payload, arrival, old))
        self._weight += weight(topic, payload)
        if self._weight > MAX_WEIGHT:
            self._shed(MAX_WEIGHT // 2)

    def add_label(self, label: WaitingLabel) -> bool:
        """False means that there is no room for it."""
        if self.labels >= MAX_LABELS:
            return False
        self._entries.append(label)
        self.labels += 1
        return True

    def stir(self) -> None:
        """Have `run` see to what was added."""
        self._stirred.set()

    async def run(self) -> NoReturn:
        while True:
            await self._stirred.wait()
            self.work(SLICE)
            if self._entries:
                await asyncio.sleep(0 if self._credit >= 1 else THROTTLED)
            else:
                self._stirred.clear()

    def work(self, seconds: float = LAST_CALL) -> None:
        """Take what so much time and the rate allow, and shed if that does not keep up."""
        now = began = self._clock()
        earned = (now - self._credited) * self.max_rate
        self._credit, self._credited = min(self._credit + earned, self.max_rate), now
        offset, self._teaching = time.time() - now, 0.0
        while self._entries and self._credit >= 1 and now - began < seconds:
            self._take_stride(offset)
            now = self._clock()

        if self._entries and self._left_off is not None:
            # Shedding readings would not win back the share of the time that labels take.
            share = 1 - self._teaching / (now - began) if now > began else 1
            self._behind += share * (now - self._left_off)
        else:
            self._behind, self._worked = 0.0, 0
        self._left_off = now if self._entries else None
        if self._behind >= PATIENCE:
            # What was done in that time is the best guess at what can be done in the next.
            # And however little that is, there is room for a small message from each sensor.
            sensors = len(set(self._taker.sensors.values()))
            self._shed(max(self._worked, 2 * OVERHEAD * (sensors + 1)))
            self._behind, self._worked = 0.0, 0

    def finish(self) -> None:
        """Before stopping, take the labels that wait: the broker has been told that we did."""
        self._shed(MAX_WEIGHT // 8)
        while self.labels:
            self._credit = self.max_rate
            self._take_stride(time.time() - self._clock())

    def _take_stride(self, offset: float) -> None:
        entries, take = self._entries, self._taker.take_readings
        taken = 0
        for _ in range(min(len(entries), int(self._credit))):
            entry = entries.popleft()
            if isinstance(entry, WaitingLabel):
                self._take_label(entry)
                break
            topic, payload, arrival, old = entry
            take(topic, payload, arrival, arrival + offset, old)
            self._credit -= 1
            if (taken := taken + weight(topic, payload)) >= STRIDE:
                break
        self._weight -= taken
        self._worked += taken

    def _take_label(self, label: WaitingLabel) -> None:
        began = self._clock()
        self.labels -= 1
        self._taker.take_label(label)
        self._teaching += self._clock() - began

    def _shed(self, room: int) -> None:
        if self._weight > room:
            topics = Counter(each[0] for each in self._entries if isinstance(each, tuple))
            self.busiest = topics.most_common(1)[0][0][:MAX_NAME_LENGTH]
            kept = shed(list(self._entries), room, self._taker.sensors)
            self.shed += len(self._entries) - len(kept)
            self._entries = deque(kept)
            self._weight = sum(weight(*each[:2]) for each in kept if isinstance(each, tuple))
