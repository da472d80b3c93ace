"""Readings, labels and contexts, from the backlog to the engine."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from iobt_edge.daemon.counters import ErrorCounter, RateLimiter
from iobt_edge.daemon.ingest.devices import MAX_ROUTES, DeviceTracker
from iobt_edge.daemon.ingest.shedding import WaitingLabel
from iobt_edge.daemon.publish.events import clock_offset
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.engine import Engine
from iobt_edge.events import Event
from iobt_edge.formats.devices import Ignored, Reply, Report
from iobt_edge.formats.payloads import decode_label
from iobt_edge.protocol import MAX_NAME_LENGTH, Label, Refusal, class_name

ROUTINE = ("retained", "duplicate", "out_of_order")  # counted, but not worth a line in the log
REFUSAL_BURST = 1000  # refusals published at once: as many labels as Mosquitto keeps for us
REFUSAL_INTERVAL = 0.05  # seconds between refusals after that

RESEND = 'send it again with "start" and "end"'
WAITED = f"the label waited in the broker during an outage, so its frames are unknown; {RESEND}"


class MessageHandler:
    """Takes each message or refuses it. Only `teach` raises."""

    def __init__(
        self,
        engine: Engine,
        feeds: DeviceTracker,
        outbox: Outbox,
        topics: Topics,
        contexts: Mapping[str, list[str]],
        report: Callable[[Iterable[Event]], None],
        check_room: Callable[[], None],
    ) -> None:
        """`contexts` has each context topic's tasks. `check_room` may refuse a label."""
        self.taken = Counter(readings=0, labels=0)
        self.ignored = 0
        self.unpublished_refusals = 0
        self.sensors: dict[str, str] = {}  # by topic, the last that spoke on it
        self.refused_readings = ErrorCounter("reading refused")
        self.refused_labels = ErrorCounter("label refused")
        self.refused_contexts = ErrorCounter("context refused")
        self._engine = engine
        self._feeds = feeds
        self._outbox = outbox
        self._topics = topics
        self._contexts = contexts
        self._report = report
        self._check_room = check_room
        self._refusals = RateLimiter(REFUSAL_BURST, REFUSAL_INTERVAL)

    def take_readings(
        self, topic: str, payload: bytes, now: float, unix_now: float, old: bool
    ) -> None:
        """`old` is for a message that was retained or may have waited, and has no known age."""
        if topic in self._contexts:
            self._take_context(topic, payload)
        try:
            outcomes = self._feeds.take(topic, payload, now, unix_now, old)
        except Exception as error:
            _count(self.refused_readings, topic, error)
            return
        for said, refusal in outcomes:
            if refusal is not None:
                if refusal.cause in ROUTINE:
                    self.refused_readings.counts[refusal.cause] += 1
                else:
                    _count(self.refused_readings, topic, refusal)
            elif isinstance(said, Report):
                self.taken["readings"] += 1
                if topic not in self.sensors:
                    self._meet(topic, said.sensor)
            elif isinstance(said, Reply):
                self._outbox.send_bytes(said.topic, said.payload, qos=0)
            elif isinstance(said, Ignored):
                self.ignored += 1
            else:
                self._meet(topic, said.sensor)

    def take_label(self, waiting: WaitingLabel) -> None:
        task = waiting.topic[len(self._topics.label_prefix) :]
        try:
            label = decode_label(waiting.payload)
            if waiting.retained:
                raise Refusal("retained", "a retained label has no known age; send it unretained")
            if label.start is None and label.value is not None and (doubt := _doubt(waiting)):
                self._apply(task, Label(None))  # in time, it would have ended a running label
                raise doubt
            self.teach(task, label)
        except Exception as error:
            self.refuse_label(waiting, error)

    def teach(self, task: str, label: Label) -> None:
        """Apply a label whose times are Unix times, or raise a Refusal."""
        if label.value is not None:
            self._check_room()
        self._apply(task, label)
        self.taken["labels"] += 1

    def refuse_label(self, waiting: WaitingLabel, error: Exception) -> None:
        refusal = _count(self.refused_labels, waiting.topic, error)
        if not self._refusals.spend(time.monotonic()):
            self.unpublished_refusals += 1
            return
        label_id = None
        with suppress(Refusal):
            label_id = decode_label(waiting.payload).id
        self._outbox.answer(
            self._topics.refusal,
            {
                "time": time.time(),
                "task": waiting.topic[len(self._topics.label_prefix) :][:MAX_NAME_LENGTH],
                "id": label_id,
                "cause": refusal.cause,
                "reason": str(refusal),
            },
        )

    def _take_context(self, topic: str, payload: bytes) -> None:
        """A context is a state, so one that was retained or waited counts."""
        self._meet(topic, topic)
        for task in self._contexts[topic]:
            try:
                value = decode_label(payload).value
                if value is None:
                    raise Refusal("unknown_context", "a context cannot be null")
                self._engine.set_context(task, class_name(value))
                self._report([])  # it may have made a job
            except Exception as error:
                _count(self.refused_contexts, topic, error)

    def _meet(self, topic: str, sensor: str) -> None:
        if len(self.sensors) >= MAX_ROUTES:
            self.sensors.clear()
        self.sensors[topic] = sensor

    def _apply(self, task: str, label: Label) -> None:
        if label.start is not None and label.end is not None:
            offset = clock_offset()
            label = replace(label, start=label.start - offset, end=label.end - offset)
        self._report(self._engine.label(task, label, time.monotonic()))


def _doubt(label: WaitingLabel) -> Refusal | None:
    """Why the latest readings may not be those that a label is about."""
    if label.waited:
        return Refusal("waited", WAITED)
    if label.orphaned:
        return Refusal("busy", f"the readings before the label were shed under overload; {RESEND}")
    return None


def _count(tally: ErrorCounter, topic: str, error: Exception) -> Refusal:
    """Count a message that was not taken. Anything but a `Refusal` is a defect of ours."""
    topic = topic[:MAX_NAME_LENGTH]
    if isinstance(error, Refusal):
        tally.add(error.cause, topic=topic, reason=str(error))
        return error
    tally.add("internal_error", topic=topic, exc_info=error)
    return Refusal("internal_error", "the daemon failed on this message; its log has the details")
