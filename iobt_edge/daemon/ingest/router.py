"""Sorts incoming messages by topic. It decodes no payload, so it keeps up with any flood."""

import time
from collections.abc import Sequence

from paho.mqtt.client import topic_matches_sub

from iobt_edge.daemon.bus import ControlMessage, EventBus, SettingsReloaded
from iobt_edge.daemon.ingest.handler import MessageHandler, QueuedLabel
from iobt_edge.daemon.ingest.queue import MAX_LABELS, IngestQueue
from iobt_edge.daemon.ingest.source_table import MAX_ROUTES
from iobt_edge.daemon.topics import Topics
from iobt_edge.formats.devices.decoder import MAX_TOPIC_LENGTH
from iobt_edge.formats.payloads import MAX_LABEL_BYTES
from iobt_edge.mqtt.connection import BATCH_INTERVAL
from iobt_edge.mqtt.filters import Copies, FilterSet
from iobt_edge.mqtt.publish_parser import Message
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.sources import HOME_ASSISTANT_STATUS

UNSIGNED = Refusal("unsigned", 'this site takes labels only as the signed command "label"')
BUSY = Refusal("busy", f"{MAX_LABELS} labels are already waiting; send them more slowly")


class Router:
    """Queues readings, contexts and labels, and puts every other message on the bus."""

    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        readings: Sequence[str],
        reserved: Sequence[str],
        bus: EventBus,
        queue: IngestQueue,
        handler: MessageHandler,
    ) -> None:
        """A topic that matches a `reserved` filter is never a reading, whatever else it matches."""
        self._contexts = contexts = settings.context_topics()
        self.subscriptions = dict.fromkeys(reserved, 0) | topics.subscriptions(readings, contexts)
        # Useful, but not worth failing for if the broker refuses them.
        follows = any(each.preset in ("zigbee2mqtt", "home-assistant") for each in settings.sources)
        wanted = follows and not FilterSet(self.subscriptions).matches(HOME_ASSISTANT_STATUS)
        self.optional_filters = [HOME_ASSISTANT_STATUS] if wanted else []
        self.silent = [*readings, *contexts]  # the filters that have never delivered
        # Set by the session while the broker may be delivering what it held during an outage.
        self.readings_waited = self.labels_waited = True
        self._topics, self._bus, self._queue, self._handler = topics, bus, queue, handler
        self._signed_labels = settings.signed_labels
        self._reserved, self._copies = FilterSet(reserved), Copies(self.subscriptions)
        self._reading_topics: set[str] = set()  # a cache
        self._last_batch = 0.0
        bus.subscribe(SettingsReloaded, self._on_reload)

    def route(self, messages: list[Message]) -> None:
        # Samples need distinct times, so arrivals are spread over the time that the batch took.
        now = time.monotonic()
        arrival, self._last_batch = max(self._last_batch, now - BATCH_INTERVAL), now
        step = (now - arrival) / len(messages)
        is_copy, add_readings = self._copies.is_copy, self._queue.add_readings
        for topic, payload, retained in messages:
            arrival += step
            if is_copy(topic, payload, now):
                continue
            if topic in self._reading_topics or self._is_reading(topic):
                add_readings(topic, payload, arrival, retained or self.readings_waited)
            elif f"{topic}/".startswith(self._topics.label_prefix):  # even if it names no task
                self._route_label(topic, payload, retained)
            else:
                self._bus.publish(ControlMessage(topic, payload, retained, self.labels_waited))
                if topic == HOME_ASSISTANT_STATUS:  # reserved, but it concerns devices too
                    add_readings(topic, payload, arrival, retained or self.readings_waited)
        self._queue.wake()

    def _is_reading(self, topic: str) -> bool:
        """Whether the topic carries readings or a context. If so, that is cached."""
        under_node = topic.startswith(self._topics.node_prefix) and topic not in self._contexts
        if under_node or self._reserved.matches(topic):
            return False
        if len(topic) <= MAX_TOPIC_LENGTH:  # a longer one is about to be refused
            self.silent = [each for each in self.silent if not topic_matches_sub(each, topic)]
            if len(self._reading_topics) >= MAX_ROUTES:
                self._reading_topics.clear()
            self._reading_topics.add(topic)
        return True

    def _route_label(self, topic: str, payload: bytes, retained: bool) -> None:
        kept = topic[:MAX_TOPIC_LENGTH], payload[: MAX_LABEL_BYTES + 1]  # enough to refuse it
        label = QueuedLabel(*kept, retained, self.labels_waited)
        if self._signed_labels:
            self._handler.refuse_label(label, UNSIGNED)
        elif not self._queue.add_label(label):
            self._handler.refuse_label(label, BUSY)

    def _on_reload(self, reloaded: SettingsReloaded) -> None:
        self._signed_labels = reloaded.settings.signed_labels
        self._queue.max_rate = reloaded.settings.max_rate
