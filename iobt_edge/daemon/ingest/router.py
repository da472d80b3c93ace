"""What the daemon subscribes to, and where each message goes."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from paho.mqtt.client import topic_matches_sub

from iobt_edge.daemon.ingest.devices import MAX_ROUTES
from iobt_edge.daemon.ingest.handler import MessageHandler
from iobt_edge.daemon.ingest.queue import MAX_LABELS, IngestQueue
from iobt_edge.daemon.ingest.shedding import WaitingLabel
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.formats.devices.decoder import MAX_TOPIC_LENGTH
from iobt_edge.formats.payloads import MAX_LABEL_BYTES
from iobt_edge.mqtt.connection import REST
from iobt_edge.mqtt.filters import Copies, Filters
from iobt_edge.mqtt.publish_parser import Message
from iobt_edge.protocol import Refusal

UNSIGNED = Refusal("unsigned", 'this site takes labels only as the signed command "label"')
BUSY = Refusal("busy", f"{MAX_LABELS} labels are already waiting; send them more slowly")


class Guest(Protocol):
    """A part of the daemon with topics of its own."""

    @property
    def subscriptions(self) -> Mapping[str, int]:
        """Each filter's QoS. They are read once."""

    def take(self, topic: str, payload: bytes, retained: bool) -> bool:
        """Offered each message that those match. False leaves it to be routed as any other."""


class Router:
    """Sorts messages as they come. It reads no payload, and so keeps up with any flood."""

    def __init__(
        self,
        topics: Topics,
        filters: Sequence[str],
        contexts: Collection[str],
        backlog: IngestQueue,
        inbox: MessageHandler,
        outbox: Outbox,
        take_request: Callable[[str, bytes, bool, bool], None],
        guest: Guest | None = None,
    ) -> None:
        invited = dict(guest.subscriptions if guest else {})
        self.filters = filters  # of readings
        self.subscriptions = invited | topics.subscriptions(filters, contexts)
        self.silent = [*filters, *contexts]  # those that have never delivered
        self.signed_labels = False
        self.readings_waited = self.labels_waited = True  # what comes now may be old
        self.on_echo: Callable[[bytes], None] = lambda _: None
        self._topics = topics
        self._contexts = contexts
        self._backlog = backlog
        self._inbox = inbox
        self._outbox = outbox
        self._take_request = take_request
        self._guest, self._guest_filters = guest, Filters(invited)
        self._copies = Copies(self.subscriptions)
        self._familiar: set[str] = set()  # topics known to be the backlog's alone
        self._last_batch = 0.0

    def route(self, messages: list[Message]) -> None:
        # The batch gathered while the link rested. Samples need times that are spread over that.
        now = time.monotonic()
        arrival, self._last_batch = max(self._last_batch, now - REST), now
        step = (now - arrival) / len(messages)
        is_copy, add_readings = self._copies.is_copy, self._backlog.add_readings
        for topic, payload, retained in messages:
            arrival += step
            if is_copy(topic, payload, now):
                continue
            if topic in self._familiar or not self._divert(topic, payload, retained):
                add_readings(topic, payload, arrival, retained or self.readings_waited)
        self._backlog.stir()

    def _divert(self, topic: str, payload: bytes, retained: bool) -> bool:
        """Deliver a message, unless it is for the backlog."""
        offered = self._guest_filters.matches(topic)
        if offered and self._guest and self._guest.take(topic, payload, retained):
            return True
        if topic.startswith(self._topics.own_prefix) and topic not in self._contexts:
            self._route_own(topic, payload, retained)
            return True
        if len(topic) > MAX_TOPIC_LENGTH:  # not worth keeping: it is about to be refused
            return False
        self.silent = [each for each in self.silent if not topic_matches_sub(each, topic)]
        if not offered:
            if len(self._familiar) >= MAX_ROUTES:
                self._familiar.clear()
            self._familiar.add(topic)
        return False

    def _route_own(self, topic: str, payload: bytes, retained: bool) -> None:
        topics = self._topics
        if f"{topic}/".startswith(topics.label_prefix):  # also one that names no task
            kept = topic[:MAX_TOPIC_LENGTH], payload[: MAX_LABEL_BYTES + 1]  # enough to refuse it
            label = WaitingLabel(*kept, retained, self.labels_waited)
            if self.signed_labels:
                self._inbox.refuse_label(label, UNSIGNED)
            elif not self._backlog.add_label(label):
                self._inbox.refuse_label(label, BUSY)
        elif f"{topic}/".startswith(topics.request_prefix):
            self._take_request(
                topic[len(topics.request_prefix) :], payload, retained, self.labels_waited
            )
        elif topic == topics.echo:
            self.on_echo(payload)
        elif retained and topics.holds_state(topic):  # perhaps an earlier run's
            self._outbox.correct(topic)
