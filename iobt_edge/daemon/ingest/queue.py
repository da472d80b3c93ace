"""The queue of readings and labels that wait for the engine, and load shedding."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

import structlog

from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.daemon.ingest.handler import MessageHandler, QueuedLabel
from iobt_edge.protocol import MAX_NAME_LENGTH

MAX_LABELS = 1000
OVERHEAD = 256  # bytes added to a message's weight, for its fixed cost in memory and in time
MAX_WEIGHT = 2**25  # of the queued readings, in bytes
MAX_DELAY = 0.25  # seconds of work that may be queued; the excess is shed
SLICE = 0.001  # seconds of work before yielding to the loop; a due frame waits for three slices
FINAL_SLICE = 0.005  # seconds of work just before a frame or a command
THROTTLE_PAUSE = 0.01  # seconds to sleep once `max_rate` is reached
BATCH_WEIGHT = 64 * OVERHEAD  # handled between two readings of the clock

Reading = tuple[str, bytes, float, bool]  # topic, payload, arrival, and whether its age is unknown
Item = Reading | QueuedLabel

log = structlog.get_logger()


def weight(topic: str, payload: bytes) -> int:
    return OVERHEAD + len(topic) + len(payload)


class IngestQueue:
    """Readings and labels share one queue, so a label applies to the readings that preceded it.

    They have separate bounds, so a flood of one cannot crowd out the other.
    """

    def __init__(
        self, handler: MessageHandler, max_rate: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.max_rate = max_rate
        self.labels = 0  # in the queue
        self.shed = 0  # readings, since the start
        self._handler, self._clock = handler, clock
        self._items: deque[Item] = deque()
        self._weight = 0
        self._tokens, self._refilled_at = float(max_rate), clock()  # a token bucket for max_rate
        self._left_off: float | None = None  # when the last slice ended, if it left any queued
        self._behind = 0.0  # seconds for which the queue has not been empty
        self._handled = 0  # the weight handled in that time
        self._label_seconds = 0.0  # of the current slice
        self._warnings = RateLimiter(burst=3, interval=600.0)
        self._arrived = asyncio.Event()

    @property
    def readings(self) -> int:
        return len(self._items) - self.labels

    def add_readings(self, topic: str, payload: bytes, arrival: float, old: bool) -> None:
        self._items.append((topic, payload, arrival, old))
        self._weight += weight(topic, payload)
        if self._weight > MAX_WEIGHT:
            self._shed(MAX_WEIGHT // 2)

    def add_label(self, label: QueuedLabel) -> bool:
        """Returns False if there is no room for it."""
        if has_room := self.labels < MAX_LABELS:
            self._items.append(label)
            self.labels += 1
        return has_room

    def wake(self) -> None:
        """Tell `run` that messages were added."""
        self._arrived.set()

    async def run(self) -> NoReturn:
        while True:
            await self._arrived.wait()
            self.work(SLICE)
            if self._items:
                await asyncio.sleep(0 if self._tokens >= 1 else THROTTLE_PAUSE)
            else:
                self._arrived.clear()

    def work(self, seconds: float = FINAL_SLICE) -> None:
        """Handle as much as the time and `max_rate` allow, and shed if that does not keep up."""
        now = began = self._clock()
        refill = (now - self._refilled_at) * self.max_rate
        self._tokens, self._refilled_at = min(self._tokens + refill, self.max_rate), now
        offset, self._label_seconds = time.time() - now, 0.0
        while self._items and self._tokens >= 1 and now - began < seconds:
            self._handle_batch(offset)
            now = self._clock()

        if self._items and self._left_off is not None:
            # Time spent on labels does not count, since shedding readings would not win it back.
            share = 1 - self._label_seconds / (now - began) if now > began else 1
            self._behind += share * (now - self._left_off)
        else:
            self._behind, self._handled = 0.0, 0
        self._left_off = now if self._items else None
        if self._behind >= MAX_DELAY:
            # Keep as much as was handled in that time, and at least a small message per sensor.
            sensors = len(set(self._handler.sensors.values()))
            self._shed(max(self._handled, 2 * OVERHEAD * (sensors + 1)))
            self._behind, self._handled = 0.0, 0

    def finish(self) -> None:
        """Handle the queued labels before stopping, since they have been acknowledged."""
        self._shed(MAX_WEIGHT // 8)
        while self.labels:
            self._tokens = self.max_rate
            self._handle_batch(time.time() - self._clock())

    def _handle_batch(self, offset: float) -> None:
        items, take_readings, handled = self._items, self._handler.take_readings, 0
        for _ in range(min(len(items), int(self._tokens))):
            if isinstance(item := items.popleft(), QueuedLabel):
                began = self._clock()
                self.labels -= 1
                self._handler.take_label(item)
                self._label_seconds += self._clock() - began
                break
            topic, payload, arrival, old = item
            take_readings(topic, payload, arrival, arrival + offset, old)
            self._tokens -= 1
            if (handled := handled + weight(topic, payload)) >= BATCH_WEIGHT:
                break
        self._weight -= handled
        self._handled += handled

    def _shed(self, room: int) -> None:
        if self._weight > room:
            kept = _fair_share(list(self._items), room, self._handler.sensors)
            self.shed += len(self._items) - len(kept)
            if len(kept) < len(self._items) and self._warnings.allow(self._clock()):
                topics = Counter(item[0] for item in self._items if isinstance(item, tuple))
                busiest = topics.most_common(1)[0][0][:MAX_NAME_LENGTH]
                details = {"count": self.shed, "busiest": busiest, "max_rate": self.max_rate}
                log.warning("overloaded; old readings are shed", **details)
            self._items = deque(kept)
            self._weight = sum(weight(*item[:2]) for item in kept if isinstance(item, tuple))


def _fair_share(items: Sequence[Item], room: int, sensors: Mapping[str, str]) -> list[Item]:
    """Every label, and the most useful readings up to a weight of `room`, in their order.

    Sensors get equal shares of the room (max-min fairness), so a flood costs only its sender.
    `sensors` has each topic's sensor. All the topics that it lacks count as one sensor.
    """
    claims: list[tuple[int, int, int]] = []
    claimed = Counter[str | None]()
    for index, topic, size in _most_useful_first(items):
        sensor = sensors.get(topic)
        claims.append((claimed[sensor], -index, size))
        claimed[sensor] += size

    keep = [isinstance(item, QueuedLabel) for item in items]
    for _, negated_index, size in sorted(claims):
        if room <= 0:
            break
        keep[-negated_index] = True
        room -= size

    # If most sensors lost their last reading before a label, it would be applied to older ones.
    outdated, known_sensors = set[str](), len(claimed.keys() - {None})
    for item, kept in zip(items, keep, strict=True):
        if isinstance(item, QueuedLabel):
            item.readings_shed |= 2 * len(outdated) > known_sensors
        elif (sensor := sensors.get(item[0])) is not None:
            (outdated.discard if kept else outdated.add)(sensor)
    return [item for item, kept in zip(items, keep, strict=True) if kept]


def _most_useful_first(items: Sequence[Item]) -> list[tuple[int, str, int]]:
    """Each reading's index, topic and weight, newest first.

    Each topic's latest reading, and its latest before each label, come before all the rest.
    """
    latest: list[tuple[int, str, int]] = []
    superseded: list[tuple[int, str, int]] = []
    has_newer: set[str] = set()
    for index in reversed(range(len(items))):
        if isinstance(item := items[index], QueuedLabel):
            has_newer.clear()
        else:
            group = superseded if item[0] in has_newer else latest
            group.append((index, item[0], weight(*item[:2])))
            has_newer.add(item[0])
    return latest + superseded
