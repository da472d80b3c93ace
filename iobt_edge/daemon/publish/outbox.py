"""What the daemon publishes, across connections."""

import asyncio
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from iobt_edge.mqtt.connection import MAX_QUEUED, Connection, LinkError

MAX_PENDING = 100_000  # retained topics awaiting the broker; above any settings' sensors and tasks
MAX_FOR_ANSWERS = MAX_QUEUED * 4 // 5  # the rest of the link's queue is kept for predictions


class Outbox:
    """News goes out now or never. Retained state goes out in the end, in its latest form."""

    def __init__(self) -> None:
        self.dropped = 0
        self._link: Connection | None = None
        self._state: dict[str, bytes] = {}
        self._pending: OrderedDict[str, None] = OrderedDict()  # topics, oldest first
        self._wake = asyncio.Event()

    @property
    def queued(self) -> int:
        return len(self._pending) + (self._link.queued if self._link else 0)

    def send(self, topic: str, fields: Mapping[str, Any]) -> None:
        """Send news, such as a prediction, without delay."""
        self.send_bytes(topic, orjson.dumps(fields), qos=1)
        if self._link:
            self._link.write()

    def answer(self, topic: str, fields: Mapping[str, Any]) -> None:
        """Send a refusal or a response, of which anyone can provoke a flood."""
        if self._link and self._link.queued < MAX_FOR_ANSWERS:
            self.send_bytes(topic, orjson.dumps(fields), qos=1)
        else:
            self.dropped += 1

    def send_bytes(self, topic: str, payload: bytes, qos: int) -> None:
        if not (self._link and self._link.publish_nowait(topic, payload, qos=qos)):
            self.dropped += 1

    def retain(self, topic: str, fields: Mapping[str, Any]) -> None:
        self._state[topic] = orjson.dumps(fields)
        self._mark(topic)

    def clear(self, topic: str) -> None:
        self._state.pop(topic, None)
        self.correct(topic)

    def correct(self, topic: str) -> None:
        """Overwrite what the broker retains on `topic` with our state, or with nothing."""
        if len(self._pending) < MAX_PENDING:
            self._mark(topic)

    def attach(self, link: Connection | None) -> None:
        """Use another link, or none. Its broker may have lost our state, so all of it is due."""
        self._link = link
        self._pending = OrderedDict.fromkeys(self._state)

    async def flush(self, link: Connection) -> None:
        """Publish the retained state that is due, at the broker's pace."""
        while self._pending:
            topic, _ = self._pending.popitem(last=False)
            await link.publish(topic, self._state.get(topic, b""), qos=1, retain=True)

    async def keep_flushing(self, link: Connection) -> None:
        with suppress(LinkError):
            while True:
                self._wake.clear()
                await self.flush(link)
                await self._wake.wait()

    def _mark(self, topic: str) -> None:
        self._pending[topic] = None
        self._wake.set()
