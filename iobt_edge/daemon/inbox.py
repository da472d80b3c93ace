"""Readings, labels and contexts, from the broker to the engine."""

import time
from collections import Counter
from dataclasses import replace

from paho.mqtt.client import MQTTMessage

from iobt_edge.daemon.feeds import Feeds
from iobt_edge.daemon.outbox import Outbox
from iobt_edge.daemon.reporter import Reporter, clock_offset
from iobt_edge.daemon.tally import Tally
from iobt_edge.daemon.topics import Topics
from iobt_edge.engine import Engine
from iobt_edge.formats.devices import Ignored, Reply, Report
from iobt_edge.formats.payloads import decode_label
from iobt_edge.protocol import MAX_NAME_LENGTH, Label, Refusal, class_name

ROUTINE = ("retained", "duplicate", "out_of_order")  # counted, but not worth a line in the log


class Inbox:
    """Takes each message or refuses it. Neither raises.

    `live` is False for a message that may have waited in the broker, and so has no known age.
    """

    def __init__(
        self, engine: Engine, feeds: Feeds, reporter: Reporter, outbox: Outbox, topics: Topics
    ) -> None:
        self.taken = Counter(readings=0, labels=0)
        self.ignored = 0
        self.refused_readings = Tally("reading refused")
        self.refused_labels = Tally("label refused")
        self.refused_contexts = Tally("context refused")
        self._engine = engine
        self._feeds = feeds
        self._reporter = reporter
        self._outbox = outbox
        self._topics = topics

    def take_readings(self, topic: str, message: MQTTMessage, live: bool) -> None:
        payload, old = bytes(message.payload), message.retain or not live
        try:
            outcomes = self._feeds.take(topic, payload, time.monotonic(), time.time(), old)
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
            elif isinstance(said, Reply):
                self._outbox.send_bytes(said.topic, said.payload, qos=0)
            elif isinstance(said, Ignored):
                self.ignored += 1

    def take_context(self, topic: str, message: MQTTMessage, task: str) -> None:
        """A context is a state, so one that was retained or waited counts."""
        try:
            value = decode_label(message.payload).value
            if value is None:
                raise Refusal("unknown_context", "a context cannot be null")
            self._engine.set_context(task, class_name(value))
        except Exception as error:
            _count(self.refused_contexts, topic, error)

    def take_label(self, topic: str, message: MQTTMessage, live: bool) -> None:
        task = topic[len(self._topics.label_prefix) :]
        label_id = None
        try:
            label = decode_label(message.payload)
            label_id = label.id
            if message.retain:
                raise Refusal("retained", "a retained label has no known age; send it unretained")
            if not live and label.start is None and label.value is not None:
                self._apply(task, Label(None))  # in time, it would have ended a running label
                raise Refusal(
                    "waited",
                    "the label waited in the broker while the daemon was offline, so its frames "
                    'are unknown; send it again with "start" and "end"',
                )
            self._apply(task, label)
            self.taken["labels"] += 1
        except Exception as error:
            refusal = _count(self.refused_labels, topic, error)
            self._outbox.send(
                self._topics.refusal,
                {
                    "time": time.time(),
                    "task": task[:MAX_NAME_LENGTH],
                    "id": label_id,
                    "cause": refusal.cause,
                    "reason": str(refusal),
                },
            )

    def _apply(self, task: str, label: Label) -> None:
        if label.start is not None and label.end is not None:
            offset = clock_offset()
            label = replace(label, start=label.start - offset, end=label.end - offset)
        self._reporter.report(self._engine.label(task, label, time.monotonic()))


def _count(tally: Tally, topic: str, error: Exception) -> Refusal:
    """Count a message that was not taken. Anything but a `Refusal` is a defect of ours."""
    topic = topic[:MAX_NAME_LENGTH]
    if isinstance(error, Refusal):
        tally.add(error.cause, topic=topic, reason=str(error))
        return error
    tally.add("internal_error", topic=topic, exc_info=error)
    return Refusal("internal_error", "the daemon failed on this message; its log has the details")
