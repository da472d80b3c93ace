"""What the daemon subscribes to, and where each message goes."""

import time
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

from paho.mqtt.client import topic_matches_sub

from iobt_edge.daemon.backlog import MAX_LABELS, Backlog
from iobt_edge.daemon.feeds import MAX_ROUTES
from iobt_edge.daemon.filters import Copies
from iobt_edge.daemon.inbox import Inbox
from iobt_edge.daemon.link import REST
from iobt_edge.daemon.outbox import Outbox
from iobt_edge.daemon.shedding import WaitingLabel
from iobt_edge.daemon.topics import Topics
from iobt_edge.daemon.wire import Message
from iobt_edge.formats.devices.decoder import MAX_TOPIC_LENGTH
from iobt_edge.formats.payloads import MAX_LABEL_BYTES
from iobt_edge.protocol import Refusal

UNSIGNED = Refusal("unsigned", 'this site takes labels only as the signed command "label"')
BUSY = Refusal("busy", f"{MAX_LABELS} labels are already waiting; send them more slowly")


class Router:
    """Sorts messages as they come. It reads no payload, and so keeps up with any flood."""

    def __init__(
        self,
        topics: Topics,
        filters: Sequence[str],
        contexts: Collection[str],
        backlog: Backlog,
        inbox: Inbox,
        outbox: Outbox,
        take_request: Callable[[str, bytes, bool, bool], None],
    ) -> None:
        self.filters = filters  # of readings
        self.subscriptions = topics.subscriptions(filters, contexts)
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
        self._copies = Copies(self.subscriptions)
        self._note = lru_cache(MAX_ROUTES)(self._note_delivery)
        self._last_batch = 0.0

    def route(self, messages: list[Message]) -> None:
        # The batch gathered while the link rested. Samples need times that are spread over that.
        now = time.monotonic()
        arrival, self._last_batch = max(self._last_batch, now - REST), now
        step = (now - arrival) / len(messages)
        is_copy, add_readings = self._copies.is_copy, self._backlog.add_readings
        own_prefix = self._topics.own_prefix
        for topic, payload, retained in messages:
            arrival += step
            if is_copy(topic, payload, now):
                continue
            if self.silent and len(topic) <= MAX_TOPIC_LENGTH:
                self._note(topic)
            if not topic.startswith(own_prefix) or topic in self._contexts:
                add_readings(topic, payload, arrival, retained or self.readings_waited)
            else:
                self._route_own(topic, payload, retained)
        self._backlog.stir()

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

    def _note_delivery(self, topic: str) -> None:
        if not topic.startswith(self._topics.own_prefix) or topic in self._contexts:
            self.silent = [each for each in self.silent if not topic_matches_sub(each, topic)]
