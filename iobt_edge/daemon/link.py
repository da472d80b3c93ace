"""One MQTT 3.1.1 connection, driven by the asyncio loop.

    async with connect(Broker.parse("mqtt://localhost"), on_message=print) as link:
        await link.subscribe({"sensors/#": 0})
        await link.publish("sensors/door", b"1", qos=1)
        await link.drain()

A link does not reconnect: once it is lost, whatever waits on it raises `LinkError`. Each link has
a paho client of its own, so nothing queued for one connection is ever sent on a later one.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from secrets import token_hex
from typing import Any, NamedTuple, NoReturn, cast

from paho.mqtt.client import Client, MQTTMessage, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from iobt_edge.daemon.broker import Broker as Broker
from iobt_edge.daemon.threads import in_thread

KEEPALIVE = 15  # seconds; a silent broker is given up after twice this
REPLY_TIMEOUT = 10.0  # seconds for the broker to answer a connect or a subscribe
GOODBYE_TIMEOUT = 2.0  # seconds that leaving may wait for the last messages to go out
MAX_QUEUED = 1000  # outbound messages; paho's own limit does not cover QoS 0
WINDOW = 100  # `publish` waits at this depth, which leaves room for `publish_nowait`
READ_BATCH = 256  # messages read before the loop gets a turn, so a flood cannot stop timers


class LinkError(ConnectionError):
    """The broker cannot be reached, turned us down, or is gone."""


class Will(NamedTuple):
    """A retained message that is published when a link ends, however it ends."""

    topic: str
    payload: bytes


class Link:
    """A live connection, as `connect` yields it. Use it from the loop's thread only."""

    def __init__(self, client: Client, on_message: Callable[[MQTTMessage], None] | None) -> None:
        self.queued = 0  # outbound messages not yet written (QoS 0) or acknowledged (QoS 1)
        self._client = client
        self._deliver = on_message
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._accepted = False
        self._failure: str | None = None
        self._grants: dict[int | None, list[ReasonCode]] = {}
        self._received = 0

        self._socket = sock = cast(socket.socket, client.socket())
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_publish = self._on_publish
        client.on_socket_close = lambda *_: self._end("the connection was lost")
        client.on_socket_register_write = lambda *_: self._loop.add_writer(sock, client.loop_write)
        client.on_socket_unregister_write = self._on_written
        self._loop.add_reader(sock, self._read)
        self._timer = self._loop.call_soon(self._keep_alive)

    async def subscribe(self, filters: Mapping[str, int]) -> None:
        """Subscribe to each topic filter at its QoS, and check that the broker agrees."""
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
        return True

    async def drain(self) -> None:
        """Wait until every queued message has gone out."""
        await self._until(lambda: self.queued == 0)

    async def watch(self) -> NoReturn:
        """Raise `LinkError` as soon as the connection is lost."""
        while True:
            await self._until(lambda: False)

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

    def _end(self, why: str) -> None:
        if self._failure:
            return
        self._failure = why
        self._client.on_socket_register_write = self._client.on_socket_unregister_write = None
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._timer.cancel()
        self._changed.set()

    def _read(self) -> None:
        # paho reads one packet a call, and does not say whether there was one. Stopping at any
        # other packet also lets `connect` yield before the messages behind the CONNACK are read.
        try:
            for _ in range(READ_BATCH):
                before = self._received
                self._client.loop_read()
                if self._received == before:
                    break
        except Exception as error:  # paho is left half-way through a packet, and cannot go on
            self._end(f"a packet could not be handled: {error!r}")

    def _keep_alive(self) -> None:
        self._timer = self._loop.call_later(1.0, self._keep_alive)
        self._client.loop_misc()

    def _on_connect(
        self, _client: Client, _data: Any, _flags: Any, code: ReasonCode, _: Any
    ) -> None:
        if code.is_failure:
            self._end(f"the broker refused the connection: {code}")
        else:
            self._accepted = True
            self._changed.set()

    def _on_subscribe(
        self, _client: Client, _data: Any, mid: int, grants: list[ReasonCode], _: Any
    ) -> None:
        self._grants[mid] = grants
        self._changed.set()

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        self._received += 1
        if self._deliver:
            self._deliver(message)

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
    session: str | None = None,
    will: Will | None = None,
) -> AsyncIterator[Link]:
    """Connect, or raise `LinkError`. `on_message` is called on the loop, in order of arrival.

    With `session`, a client id, the broker keeps our subscriptions and their QoS 1 messages
    while we are away.
    """
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id=session or f"iobt{token_hex(8)}",
        clean_session=session is None,
        protocol=MQTTv311,
        reconnect_on_failure=False,  # or paho would fall back to MQTT 3.1, blocking the loop
    )
    client.max_inflight_messages = 0  # no second queue inside paho: the link bounds its own
    client.username_pw_set(*broker.login())
    if broker.tls:
        client.tls_set_context(broker.tls.context())
    if will:
        client.will_set(*will, qos=1, retain=True)
    try:
        await in_thread(lambda: client.connect(broker.host, broker.port, KEEPALIVE))
    except OSError as error:
        raise LinkError(f"cannot reach {broker}: {error.strerror or error}") from None
    if client.socket() is None:
        raise LinkError(f"{broker} closed the connection")

    link = Link(client, on_message)
    try:
        await link._reply(lambda: link._accepted)
        yield link
    finally:
        await link._leave(will)
