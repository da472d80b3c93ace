"""One MQTT connection, driven by the asyncio loop.

    async with connect(Broker.parse("mqtt://localhost"), on_message=print) as connection:
        await connection.subscribe({"sensors/#": 0})
        await connection.publish("sensors/door", b"1", qos=1)
        await connection.drain()

It does not reconnect: once it is lost, whatever waits on it raises `LinkError`. Each connection
has a new paho client, so nothing queued for one is ever sent on a later one.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, cast

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from iobt_edge.mqtt import paho_compat as compat
from iobt_edge.mqtt.broker import Broker as Broker
from iobt_edge.mqtt.paho_compat import LinkError as LinkError
from iobt_edge.mqtt.paho_compat import Will as Will
from iobt_edge.mqtt.publish_parser import Message
from iobt_edge.threads import in_thread

REPLY_TIMEOUT = 10.0  # seconds for the broker to answer a connect or a subscribe
CLOSE_TIMEOUT = 2.0  # seconds that closing may wait for the last messages to go out
MAX_QUEUED = 1000  # outbound messages; paho's own limit does not cover QoS 0
WINDOW = 100  # `publish` waits at this depth, which leaves room for `publish_nowait`
BLOCK = 2**16  # bytes asked of the socket at once
MAX_READ = 2**18  # bytes read before yielding to the loop, so a flood cannot stop timers
BATCH_INTERVAL = 0.005  # seconds between reads: waking the loop costs more than a message
MAX_FILTERS = 8  # in one SUBSCRIBE packet, which is the most that AWS IoT accepts
BAD_LOGIN, NOT_AUTHORIZED = 0x86, 0x87  # reason codes, as paho gives them for either version

BatchCallback = Callable[[list[Message]], None]
RefusalCallback = Callable[[str, str], None]  # takes a topic, and the name of a reason code
Grants = list[ReasonCode]  # the broker's answer for each filter of a subscription


class LoginRefused(LinkError):
    """The broker is there, and refused our user name, password or certificate."""


class Connection:
    """A live connection, as `connect` yields it. Use it from the loop's thread only."""

    def __init__(
        self,
        client: compat.PahoClient,
        broker: Broker,
        on_messages: BatchCallback,
        on_refused: RefusalCallback | None,
    ) -> None:
        self.queued = 0  # outbound messages not yet written (QoS 0) or acknowledged (QoS 1)
        self.unanswered_since: float | None = None  # a QoS 1 publish with no byte read since
        self._client, self._broker, self._on_messages = client, broker, on_messages
        self._on_refused = on_refused or self._end_on_refusal
        self._unacknowledged: dict[int, str] = {}  # topics of our QoS 1 messages, by packet id
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._accepted = self._closing = False
        self._failure: LinkError | None = None
        self._grants: dict[int | None, Grants] = {}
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
        wanted = list(filters.items())
        for start in range(0, len(wanted), MAX_FILTERS):
            await self._subscribe_at_once(wanted[start : start + MAX_FILTERS])

    def unsubscribe(self, filters: list[str]) -> None:
        self._client.unsubscribe(filters)

    async def publish(
        self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False
    ) -> None:
        """Queue a message, first waiting for room if the broker is slower than we are."""
        await self._until(lambda: self.queued < WINDOW)
        self.publish_nowait(topic, payload, qos=qos, retain=retain)

    async def publish_acknowledged(self, topic: str, payload: bytes) -> None:
        """Publish at QoS 1, and wait until the broker has acknowledged this very message."""
        await self.publish(topic, payload, qos=1)
        mid = next(reversed(self._unacknowledged))
        await self._until(lambda: mid not in self._unacknowledged)

    def publish_nowait(
        self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False
    ) -> bool:
        """Queue a message. Returns False if the queue is full or the connection is lost."""
        if self._failure or self.queued >= MAX_QUEUED:
            return False
        mid = self._client.publish(topic, payload, qos, retain).mid
        self.queued += 1
        if qos:
            self._unacknowledged[mid] = topic
            self.unanswered_since = self.unanswered_since or time.monotonic()
        return True

    def write(self) -> None:
        """Write what is queued at once, instead of on the loop's next iteration."""
        if not self._failure:
            self._client.loop_write()

    async def drain(self) -> None:
        """Wait until every queued message has gone out."""
        await self._until(lambda: self.queued == 0)

    async def watch(self) -> NoReturn:
        """Raise `LinkError` as soon as the connection is lost."""
        while True:
            await self._until(lambda: False)

    async def watch_until(self, deadline: float) -> None:
        """Sleep, but raise at once if the connection is lost. Yields to the loop even when late."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self.watch()

    def read(self) -> None:
        """Deliver the messages that have arrived. This happens anyway within `BATCH_INTERVAL`."""
        if self._failure:
            return
        client, parser = self._client, self._client.parser
        block, ending = self._receive()
        if block:
            self.unanswered_since = None
        try:
            messages = parser.split(block)
            while parser.others and not self._failure:
                client.loop_read()
            if self._closing:  # unacknowledged, they stay with the broker
                parser.unacknowledged = []
            elif messages:
                self._on_messages(messages)
        except Exception as error:
            self._end(LinkError(f"a packet could not be handled: {error!r}"))
            return
        if ending is not None:
            self._lose(ending)
        if self._failure:
            return
        # The broker sends only a few messages at QoS 1 before it waits for acknowledgements.
        urgent = len(block) >= MAX_READ or parser.unacknowledged or self.queued >= WINDOW
        for mid in parser.unacknowledged:
            client.ack(mid, 1)
        parser.unacknowledged = []
        self._read_after(0 if urgent and block else BATCH_INTERVAL if messages else None)

    def _receive(self) -> tuple[bytes, str | None]:
        """The bytes that the socket holds and, if it has closed, the reason or an empty string.

        It reads until the socket would block, since TLS may hold bytes that epoll cannot see.
        """
        block = b""
        try:
            while len(block) < MAX_READ:
                if not (more := self._socket.recv(BLOCK)):
                    return block, ""
                block += more
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            return block, compat.explain(error)
        return block, None

    def _read_after(self, seconds: float | None) -> None:
        if self._next_read:
            self._next_read.cancel()
            if seconds is None:
                self._loop.add_reader(self._socket, self.read)
        elif seconds is not None:
            self._loop.remove_reader(self._socket)
        self._next_read = None if seconds is None else self._loop.call_later(seconds, self.read)

    async def _subscribe_at_once(self, filters: list[tuple[str, int]]) -> None:
        _, mid = self._client.subscribe(filters)
        await self._reply(lambda: mid in self._grants)
        for (topic, qos), grant in zip(filters, self._grants.pop(mid), strict=False):
            compat.check_grant(topic, qos, grant)

    async def _until(self, done: Callable[[], bool]) -> None:
        while not self._failure:
            if done():
                return
            self._changed.clear()
            await self._changed.wait()
        raise self._failure

    async def _reply(self, arrived: Callable[[], bool]) -> None:
        try:
            async with asyncio.timeout(REPLY_TIMEOUT):
                await self._until(arrived)
        except TimeoutError:
            raise LinkError(f"the broker did not answer within {REPLY_TIMEOUT:g} s") from None

    async def _close(self, will: Will | None) -> None:
        """Publish the will and disconnect. If that times out, the broker publishes the will."""
        self._closing = True
        try:
            with suppress(LinkError, TimeoutError):
                async with asyncio.timeout(CLOSE_TIMEOUT):
                    if self._accepted:
                        if will:
                            await self.publish(*will, qos=1, retain=True)
                        await self.drain()
                        self._client.disconnect()
                        await self.watch()
        finally:
            self._end(LinkError("the link is closed"))
            self._socket.close()

    def _lose(self, detail: str = "") -> None:
        detail = detail and f" ({detail})"
        if self._accepted:
            self._end(compat.ConnectionLost(f"the connection was lost{detail}"))
        else:
            self._end(compat.ClosedEarly(compat.explain_early_close(self._broker) + detail))

    def _end(self, failure: LinkError) -> None:
        if self._failure:
            return
        self._failure = failure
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
            kind = LoginRefused if code.value in (BAD_LOGIN, NOT_AUTHORIZED) else LinkError
            self._end(kind(compat.explain_refused_connection(code)))
        else:
            self._client.limit_in_flight(getattr(terms, "ReceiveMaximum", 0))
            self._accepted = True
            self._changed.set()

    def _on_disconnect(self, _: Client, _data: Any, _flags: Any, code: ReasonCode, __: Any) -> None:
        """paho reports the reason after it has closed the socket, so refine the failure."""
        if self._accepted and code.is_failure and code.value != compat.UNSPECIFIED_ERROR:
            taken_over = code.value == compat.SESSION_TAKEN_OVER
            kind = compat.SessionTakenOver if taken_over else compat.ConnectionLost
            self._failure = kind(f"the connection was lost ({code})")

    def _on_subscribe(self, _: Client, _data: Any, mid: int, grants: Grants, __: Any) -> None:
        self._grants[mid] = grants
        self._changed.set()

    def _on_publish(self, _: Client, _data: Any, mid: int, code: ReasonCode, __: Any) -> None:
        self.queued -= 1
        self._changed.set()
        if (topic := self._unacknowledged.pop(mid, None)) and code.is_failure:
            self._on_refused(topic, str(code))

    def _end_on_refusal(self, topic: str, reason: str) -> None:
        self._end(LinkError(f"the broker refused a message on {topic}: {reason}"))

    def _on_written(self, *_: Any) -> None:
        self._loop.remove_writer(self._socket)


@asynccontextmanager
async def connect(
    broker: Broker,
    *,
    on_message: Callable[[str, bytes, bool], None] = lambda *_: None,
    on_messages: BatchCallback | None = None,
    on_refused: RefusalCallback | None = None,
    client_id: str | None = None,
    persistent: bool = False,
    will: Will | None = None,
) -> AsyncIterator[Connection]:
    """Connect, or raise `LinkError`.

    Messages go, on the loop and in order, to `on_message(topic, payload, retained)` or, in
    batches, to `on_messages`. If `persistent`, the broker keeps the subscriptions of `client_id`,
    and their QoS 1 messages, while we are away. When an MQTT 5 broker refuses one of our QoS 1
    messages, `on_refused` is called. Without it, that ends the connection.
    """

    def singly(messages: list[Message]) -> None:
        for message in messages:
            on_message(*message)

    client = await in_thread(lambda: compat.open_client(broker, client_id, persistent, will))
    connection = Connection(client, broker, on_messages or singly, on_refused)
    try:
        try:
            await connection._reply(lambda: connection._accepted)
        except compat.ClosedEarly:
            # MQTT 3.1.1 has no code for refusing a will, so a broker can only hang up.
            if will and await _accepts_without_will(broker):
                problem = f"{broker} refuses a retained last will at QoS 1"
                raise LinkError(f"{problem}. {compat.REQUIREMENTS}") from None
            raise
        yield connection
    finally:
        await connection._close(will)


async def _accepts_without_will(broker: Broker) -> bool:
    with suppress(LinkError):
        async with connect(broker):
            return True
    return False
