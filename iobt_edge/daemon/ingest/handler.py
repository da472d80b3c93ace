"""Passes queued readings, contexts and labels to the engine, and counts those that are refused."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.counters import ErrorCounter, RateLimiter
from iobt_edge.daemon.history.labelling import Coverage, PastLabeller, QueuedRange
from iobt_edge.daemon.ingest.devices import DeviceTracker
from iobt_edge.daemon.ingest.source_table import MAX_ROUTES
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.engine import Engine
from iobt_edge.formats.devices.messages import Ignored, Reply, Report
from iobt_edge.formats.payloads import decode_label
from iobt_edge.protocol import MAX_NAME_LENGTH, Label, Refusal, class_name

UNLOGGED_CAUSES = ("retained", "duplicate", "out_of_order")  # routine, so they are only counted
REFUSAL_BURST = 1000  # refusals published at once: as many labels as Mosquitto keeps for us
REFUSAL_INTERVAL = 0.05  # seconds between refusals after that

RESEND = 'send it again with "start" and "end"'
WAITED = f"the label waited in the broker during an outage, so its frames are unknown; {RESEND}"
SHED = f"the readings before the label were shed under overload; {RESEND}"


@dataclass(slots=True)
class QueuedLabel:
    topic: str
    payload: bytes
    retained: bool = False
    waited: bool = False  # the broker may have held it during an outage
    readings_shed: bool = False  # the readings that it refers to were shed


class MessageHandler:
    """Takes or refuses each message. Only `teach` raises."""

    def __init__(
        self,
        engine: Engine,
        bus: EventBus,
        devices: DeviceTracker,
        outbox: Outbox,
        topics: Topics,
        contexts: Mapping[str, list[str]],
        past: PastLabeller,
        check_room: Callable[[], None],
        request_jobs: Callable[[], None],
    ) -> None:
        """`contexts` has each context topic's tasks. `check_room` may refuse a label."""
        self.taken = Counter(readings=0, labels=0)
        kinds = "reading", "label", "context"
        self.refused = {f"{kind}s": ErrorCounter(f"{kind} refused") for kind in kinds}
        self.ignored = self.unpublished_refusals = 0
        self.sensors: dict[str, str] = {}  # the sensor behind each topic, for fair shedding
        self._engine, self._bus, self._devices, self._outbox = engine, bus, devices, outbox
        self._topics, self._contexts, self._past = topics, contexts, past
        self._check_room, self._request_jobs = check_room, request_jobs
        self._refusals = RateLimiter(REFUSAL_BURST, REFUSAL_INTERVAL)

    def take_readings(
        self, topic: str, payload: bytes, now: float, unix_now: float, old: bool
    ) -> None:
        """`old` marks a message of unknown age: one that was retained, or held by the broker."""
        if topic in self._contexts:
            self._take_context(topic, payload)
        try:
            outcomes = self._devices.take(topic, payload, now, unix_now, old)
        except Exception as error:
            self._count("readings", topic, error)
            return
        for item, refusal in outcomes:
            if refusal is not None and refusal.cause in UNLOGGED_CAUSES:
                self.refused["readings"].counts[refusal.cause] += 1
            elif refusal is not None:
                self._count("readings", topic, refusal)
            elif isinstance(item, Report):
                self.taken["readings"] += 1
                if topic not in self.sensors:
                    self._note_sensor(topic, item.sensor)
            elif isinstance(item, Reply):
                self._outbox.send_bytes(item.topic, item.payload, qos=0)
            elif isinstance(item, Ignored):
                self.ignored += 1
            else:
                self._note_sensor(topic, item.sensor)

    def take_label(self, queued: QueuedLabel) -> None:
        task = queued.topic[len(self._topics.label_prefix) :]
        try:
            label = decode_label(queued.payload)
            if queued.retained:
                raise Refusal("retained", "a retained label has no known age; send it unretained")
            labels_now = label.start is None and label.value is not None
            if labels_now and (queued.waited or queued.readings_shed):
                # Had it come in time, it would have ended a running label.
                self._apply(task, Label(None), via="topic")
                raise Refusal("waited", WAITED) if queued.waited else Refusal("busy", SHED)
            if self._past.must_queue(label):
                self._past.queue(QueuedRange(task, label, partial(self.refuse_label, queued)))
            else:
                self._teach_at_once(task, label, via="topic")
        except Exception as error:
            self.refuse_label(queued, error)

    async def teach(self, task: str, label: Label, via: str) -> Coverage | None:
        """Apply a label whose times are Unix times, or raise a Refusal. `via` is how it came."""
        if label.start is None:
            self._teach_at_once(task, label, via)
            return None
        coverage = await self._past.teach(task, label, via)
        if coverage.frames or coverage.is_repeat:
            self.taken["labels"] += 1
            return coverage
        self._teach_at_once(task, label, via)  # the range may lie within the open frame
        return Coverage(label.start, frames=1)

    def refuse_label(self, queued: QueuedLabel, error: Exception) -> None:
        refusal = self._count("labels", queued.topic, error)
        if not self._refusals.allow(time.monotonic()):
            self.unpublished_refusals += 1
            return
        task = queued.topic[len(self._topics.label_prefix) :][:MAX_NAME_LENGTH]
        fields = {"time": time.time(), "task": task, "id": None}
        with suppress(Refusal):
            fields["id"] = decode_label(queued.payload).id
        why = {"cause": refusal.cause, "reason": str(refusal)}
        self._outbox.respond(self._topics.refusal, fields | why)

    def _take_context(self, topic: str, payload: bytes) -> None:
        """A context is a state, so an old message counts too."""
        self._note_sensor(topic, topic)
        for task in self._contexts[topic]:
            try:
                if (value := decode_label(payload).value) is None:
                    raise Refusal("unknown_context", "a context cannot be null")
                self._engine.set_context(task, class_name(value))
                self._request_jobs()
            except Exception as error:
                self._count("contexts", topic, error)

    def _note_sensor(self, topic: str, sensor: str) -> None:
        if len(self.sensors) >= MAX_ROUTES:
            self.sensors.clear()
        self.sensors[topic] = sensor

    def _teach_at_once(self, task: str, label: Label, via: str) -> None:
        if label.value is not None:
            self._check_room()
        self._apply(task, label, via)
        self.taken["labels"] += 1

    def _apply(self, task: str, label: Label, via: str) -> None:
        if label.start is not None and label.end is not None:
            offset = clock_offset()
            label = replace(label, start=label.start - offset, end=label.end - offset)
        self._bus.publish(*self._engine.label(task, label, time.monotonic(), via=via))
        self._request_jobs()

    def _count(self, kind: str, topic: str, error: Exception) -> Refusal:
        return self.refused[kind].add_refusal(error, "message", topic=topic[:MAX_NAME_LENGTH])
