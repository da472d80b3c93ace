"""Outgoing messages, across connections."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from iobt_edge.mqtt.connection import MAX_QUEUED, Connection, LinkError

MAX_PENDING = 100_000  # retained topics awaiting the broker; above any settings' sensors and tasks
MAX_FOR_RESPONSES = MAX_QUEUED * 4 // 5  # the rest of the queue is kept for predictions
MAX_UNDELIVERED = 1000  # messages kept for `deliver`; beyond that, the oldest are dropped


class Outbox:
    """Offers three guarantees.

    `send` sends a message at once or drops it. `deliver` keeps it until the broker acknowledges it.
    `retain` sends a topic's latest value eventually.
    """

    def __init__(self) -> None:
        self.dropped = 0
        self._connection: Connection | None = None
        self._retained: dict[str, bytes] = {}
        self._pending: OrderedDict[str, None] = OrderedDict()  # topics, oldest first
        self._undelivered: deque[tuple[str, bytes]] = deque(maxlen=MAX_UNDELIVERED)
        self._changed = asyncio.Event()

    @property
    def queued(self) -> int:
        waiting = len(self._pending) + len(self._undelivered)
        return waiting + (self._connection.queued if self._connection else 0)

    def send(self, topic: str, fields: Mapping[str, Any]) -> None:
        """Write a message, such as a prediction, to the socket without waiting for the loop."""
        self.send_bytes(topic, orjson.dumps(fields), qos=1)
        if self._connection:
            self._connection.write()

    def deliver(self, topic: str, fields: Mapping[str, Any]) -> None:
        """Send a message in order and at least once, on this connection or a later one."""
        self.dropped += len(self._undelivered) == MAX_UNDELIVERED
        self._undelivered.append((topic, _to_keep(fields)))
        self._changed.set()

    def respond(self, topic: str, fields: Mapping[str, Any]) -> None:
        """Send a refusal or a response. Anyone can provoke these, so they cannot fill the queue."""
        if self._connection and self._connection.queued < MAX_FOR_RESPONSES:
            self.send_bytes(topic, orjson.dumps(fields), qos=1)
        else:
            self.dropped += 1

    def send_bytes(self, topic: str, payload: bytes, qos: int) -> None:
        if not (self._connection and self._connection.publish_nowait(topic, payload, qos=qos)):
            self.dropped += 1

    def retain(self, topic: str, fields: Mapping[str, Any]) -> None:
        self._retained[topic] = _to_keep(fields)
        self.republish(topic)

    def clear(self, topic: str) -> None:
        self._retained.pop(topic, None)
        self.republish(topic)

    def republish(self, topic: str) -> None:
        """Overwrite what the broker retains on `topic` with our value, or with nothing."""
        if topic in self._retained or len(self._pending) < MAX_PENDING:
            self._pending[topic] = None
            self._changed.set()

    def attach(self, connection: Connection | None) -> None:
        """Use another connection, or none. The broker may have lost all that it retained."""
        self._connection = connection
        self._pending = OrderedDict.fromkeys(self._retained)

    async def flush(self, connection: Connection) -> None:
        """Publish the pending retained topics, at the broker's pace."""
        while self._pending:
            topic, _ = self._pending.popitem(last=False)
            await connection.publish(topic, self._retained.get(topic, b""), qos=1, retain=True)

    async def keep_flushing(self, connection: Connection) -> None:
        with suppress(LinkError):
            while True:
                self._changed.clear()
                await self.flush(connection)
                await (self._deliver_one(connection) if self._undelivered else self._changed.wait())

    async def _deliver_one(self, connection: Connection) -> None:
        """One at a time, so that a lost connection can repeat only the last."""
        message = self._undelivered[0]
        await connection.publish_acknowledged(*message)
        if self._undelivered[0] is message:  # or else newer ones have pushed it out
            self._undelivered.popleft()


def _to_keep(fields: Mapping[str, Any]) -> bytes:
    """A copy, since orjson's result holds on to a buffer of several KB, however short it is."""
    return memoryview(orjson.dumps(fields)).tobytes()
