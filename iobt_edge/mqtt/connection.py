"""One MQTT connection, driven by the asyncio loop.

    async with connect(Broker.parse("mqtt://localhost"), on_message=print) as link:
        await link.subscribe({"sensors/#": 0})
        await link.publish("sensors/door", b"1", qos=1)
        await link.drain()

A link does not reconnect: once it is lost, whatever waits on it raises `LinkError`. Each link has
a paho client of its own, so nothing queued for one connection is ever sent on a later one.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NoReturn, cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from iobt_edge.mqtt.broker import Broker as Broker
from iobt_edge.mqtt.paho_compat import LinkError as LinkError
from iobt_edge.mqtt.paho_compat import Will as Will
from iobt_edge.mqtt.paho_compat import WiredClient, dial, explain, unwelcome
from iobt_edge.mqtt.publish_parser import Message
from iobt_edge.threads import in_thread

REPLY_TIMEOUT = 10.0  # seconds for the broker to answer a connect or a subscribe
GOODBYE_TIMEOUT = 2.0  # seconds that leaving may wait for the last messages to go out
MAX_QUEUED = 1000  # outbound messages; paho's own limit does not cover QoS 0
WINDOW = 100  # `publish` waits at this depth, which leaves room for `publish_nowait`
BLOCK = 2**16  # bytes asked of the socket at once
TURN = 2**18  # bytes read before the loop gets a turn, so a flood cannot stop timers
REST = 0.005  # seconds for messages to gather: waking the loop costs more than reading one

Hearer = Callable[[list[Message]], None]


class Connection:
    """A live connection, as `connect` yields it. Use it from the loop's thread only."""

    def __init__(self, client: WiredClient, broker: Broker, hear: Hearer) -> None:
        self.queued = 0  # outbound messages not yet written (QoS 0) or acknowledged (QoS 1)
        self.unanswered_since: float | None = None  # we asked then, and no byte has come since
        self._client = client
        self._broker = broker
        self._hear = hear
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._accepted = self._leaving = False
        self._failure: str | None = None
        self._grants: dict[int | None, list[ReasonCode]] = {}
        self._next_read: asyncio.Handle | None = None  # None: whenever the socket has something

        self._socket = sock = cast(socket.socket, client.socket())
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        client.on_publish = self._on_publish
        client.on_socket_close = lambda *_: self._lose()
        client.on_socket_register_write = lambda *_: self._loop.add_writer(sock, client.loop_write)
        client.on_socket_unregister_write = self._on_written
        self._loop.add_reader(sock, self.read)
        self._timer = self._loop.call_soon(self._keep_alive)

    async def subscribe(self, filters: Mapping[str, int]) -> None:
        """Subscribe to each topic filter at its QoS, 0 or 1, and check that the broker agrees."""
        _, mid = self._client.subscribe(list(filters.items()))
        await self._reply(lambda: mid in self._grants)
        for topic, grant in zip(filters, self._grants.pop(mid), strict=False):
            if grant.is_failure:
                raise LinkError(f"the broker refused a subscription to {topic}: check its ACL")

    def unsubscribe(self, filters: list[str]) -> None:
        self._client.unsubscribe(filters)

    async def publish(
        self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False
    ) -> None:
        """Queue a message, first waiting for room if the broker is slower than we are."""
        await self._until(lambda: self.queued < WINDOW)
        self.publish_nowait(topic, payload, qos=qos, retain=retain)

    def publish_nowait(
        self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False
    ) -> bool:
        """Queue a message. False means it was dropped: the queue is full or the link is lost."""
        if self._failure or self.queued >= MAX_QUEUED:
            return False
        self._client.publish(topic, payload, qos, retain)
        self.queued += 1
        if qos and self.unanswered_since is None:
            self.unanswered_since = time.monotonic()
        return True

    def write(self) -> None:
        """Send what is queued now, and not after all else that the loop has to do."""
        if not self._failure:
            self._client.loop_write()

    async def drain(self) -> None:
        """Wait until every queued message has gone out."""
        await self._until(lambda: self.queued == 0)

    async def watch(self) -> NoReturn:
        """Raise `LinkError` as soon as the connection is lost."""
        while True:
            await self._until(lambda: False)

    def read(self) -> None:
        """Deliver what has come. The link does this by itself, within `REST` seconds."""
        if self._failure:
            return
        client, wire = self._client, self._client.wire
        block, ending = self._receive()
        if block:
            self.unanswered_since = None
        try:
            messages = wire.split(block)
            while wire.others and not self._failure:
                client.loop_read()
            if self._leaving:  # unacknowledged, they stay with the broker
                wire.unacknowledged = []
            elif messages:
                self._hear(messages)
        except Exception as error:
            self._end(f"a packet could not be handled: {error!r}")
            return
        if ending is not None:
            self._lose(ending)
        if self._failure:
            return
        # The broker sends only a few messages at QoS 1 before it waits to hear from us.
        hurried = len(block) >= TURN or wire.unacknowledged or self.queued >= WINDOW
        for mid in wire.unacknowledged:
            client.ack(mid, 1)
        wire.unacknowledged = []
        self._read_after(0 if hurried and block else REST if messages else None)

    def _receive(self) -> tuple[bytes, str | None]:
        """What the socket holds and, if it has ended, what is known of why.

        It is asked until it has no more, since TLS may hold bytes that the loop cannot see.
        """
        block = b""
        try:
            while len(block) < TURN:
                if not (more := self._socket.recv(BLOCK)):
                    return block, ""
                block += more
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            return block, explain(error)
        return block, None

    def _read_after(self, seconds: float | None) -> None:
        if self._next_read:
            self._next_read.cancel()
            if seconds is None:
                self._loop.add_reader(self._socket, self.read)
        elif seconds is not None:
            self._loop.remove_reader(self._socket)
        self._next_read = None if seconds is None else self._loop.call_later(seconds, self.read)

    async def _until(self, done: Callable[[], bool]) -> None:
        while not self._failure:
            if done():
                return
            self._changed.clear()
            await self._changed.wait()
        raise LinkError(self._failure)

    async def _reply(self, arrived: Callable[[], bool]) -> None:
        try:
            async with asyncio.timeout(REPLY_TIMEOUT):
                await self._until(arrived)
        except TimeoutError:
            raise LinkError(f"the broker did not answer within {REPLY_TIMEOUT:g} s") from None

    async def _leave(self, will: Will | None) -> None:
        """Part politely if the broker keeps up. If not, it publishes the will itself."""
        self._leaving = True
        try:
            with suppress(LinkError, TimeoutError):
                async with asyncio.timeout(GOODBYE_TIMEOUT):
                    if self._accepted:
                        if will:
                            await self.publish(*will, qos=1, retain=True)
                        await self.drain()
                        self._client.disconnect()
                        await self.watch()
        finally:
            self._end("the link is closed")
            self._socket.close()

    def _lose(self, detail: str = "") -> None:
        what = "the connection was lost" if self._accepted else unwelcome(self._broker)
        self._end(f"{what} ({detail})" if detail else what)

    def _end(self, why: str) -> None:
        if self._failure:
            return
        self._failure = why
        self._client.on_socket_register_write = self._client.on_socket_unregister_write = None
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._timer.cancel()
        self._changed.set()

    def _keep_alive(self) -> None:
        self._timer = self._loop.call_later(1.0, self._keep_alive)
        self._client.loop_misc()

    def _on_connect(self, _: Client, _data: Any, _flags: Any, code: ReasonCode, terms: Any) -> None:
        if code.is_failure:
            self._end(f"the broker refused the connection: {code}")
        else:
            self._client.limit_in_flight(getattr(terms, "ReceiveMaximum", 0))
            self._accepted = True
            self._changed.set()

    def _on_disconnect(self, _: Client, _data: Any, _flags: Any, code: ReasonCode, __: Any) -> None:
        """paho closes the socket first, and only then says why."""
        if self._accepted and code.is_failure and code != "Unspecified error":
            self._failure = f"the connection was lost ({code})"

    def _on_subscribe(
        self, _client: Client, _data: Any, mid: int, grants: list[ReasonCode], _: Any
    ) -> None:
        self._grants[mid] = grants
        self._changed.set()

    def _on_publish(self, *_: Any) -> None:
        self.queued -= 1
        self._changed.set()

    def _on_written(self, *_: Any) -> None:
        self._loop.remove_writer(self._socket)


@asynccontextmanager
async def connect(
    broker: Broker,
    *,
    on_message: Callable[[MQTTMessage], None] | None = None,
    on_messages: Hearer | None = None,
    client_id: str | None = None,
    lasting: bool = False,
    will: Will | None = None,
) -> AsyncIterator[Connection]:
    """Connect, or raise `LinkError`.

    Messages go, on the loop and in order, to `on_message` singly or to `on_messages` in batches.
    If `lasting`, the broker keeps the subscriptions of `client_id`, and their QoS 1 messages,
    while we are away.
    """
    client = await in_thread(lambda: dial(broker, client_id, lasting, will))
    link = Connection(client, broker, on_messages or partial(_singly, on_message))
    try:
        await link._reply(lambda: link._accepted)
        yield link
    finally:
        await link._leave(will)


def _singly(on_message: Callable[[MQTTMessage], None] | None, messages: list[Message]) -> None:
    if on_message:
        for topic, payload, retained in messages:
            message = MQTTMessage(topic=topic.encode())
            message.payload, message.retain = payload, retained
            on_message(message)
