"""The daemon's persistent MQTT session: connecting, subscribing, and detecting outages."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex
from typing import NoReturn

import orjson
import structlog

from iobt_edge.daemon.bus import BrokerState, Connected, ControlMessage, EventBus
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.ingest.devices import DeviceTracker
from iobt_edge.daemon.ingest.router import Router
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import STATUS_INTERVAL, Topics
from iobt_edge.mqtt.connection import REPLY_TIMEOUT, Broker, Connection, LoginRefused, Will, connect
from iobt_edge.mqtt.paho_compat import ConnectionLost, LinkError, SessionTakenOver

LAST_WILL = orjson.dumps({"state": "offline"})  # it has no time, since it is fixed on connecting

MIN_RETRY, MAX_RETRY = 0.25, 10.0  # seconds between attempts to connect
BRIEF = 1.5 * MAX_RETRY  # seconds within which another daemon with our client id would reconnect
MAX_BRIEF_CONNECTIONS = 3  # in a row, at which such a daemon is suspected

log = structlog.get_logger()


class Backoff:
    """Exponential backoff, with jitter so that gateways do not all reconnect at once."""

    def __init__(self) -> None:
        self._ceiling = MIN_RETRY

    def after(self, lasted: float) -> float:
        """Seconds to wait after a connection that lasted so many seconds.

        Only a long connection resets it, so daemons that share a node name take turns slowly.
        """
        if lasted > 2 * MAX_RETRY:
            self._ceiling = MIN_RETRY
        wait = random.uniform(self._ceiling / 2, self._ceiling)
        self._ceiling = min(2 * self._ceiling, MAX_RETRY)
        return wait


class Session:
    def __init__(
        self,
        broker: Broker,
        topics: Topics,
        bus: EventBus,
        router: Router,
        outbox: Outbox,
        devices: DeviceTracker,
        is_alive: Callable[[], bool],
    ) -> None:
        self.online_since: float | None = None
        self.outages = ErrorCounter("no broker; will try again")
        self.refused = ErrorCounter("the broker refused a message")
        self._broker, self._topics, self._bus, self._is_alive = broker, topics, bus, is_alive
        self._router, self._outbox, self._devices = router, outbox, devices
        self._connection: Connection | None = None
        self._accepted_at: float | None = None
        self._awaited_echo: bytes | None = None
        self._echoed = asyncio.Event()
        bus.subscribe(ControlMessage, self._on_message)

    def read(self) -> None:
        if self._connection:
            self._connection.read()

    def in_outage_since(self, since: float) -> bool:
        """Whether a lack of readings since that time may be due to our connection.

        The keepalive takes long to notice a broker that is frozen or cut off. But the broker
        acknowledges each prediction, so one frame without a byte from it is enough to tell.
        """
        if not self._connection or self._router.readings_waited:
            return True
        unanswered_since = self._connection.unanswered_since
        return unanswered_since is not None and unanswered_since <= since

    async def run(self) -> NoReturn:
        backoff, brief = Backoff(), 0
        while True:
            try:
                await self._use_one_connection()
            except LinkError as error:
                lasted = 0.0 if self._accepted_at is None else time.monotonic() - self._accepted_at
                brief = brief + 1 if 0 < lasted < BRIEF and isinstance(error, ConnectionLost) else 0
                cause, reason = "unreachable" if self.online_since is None else "lost", str(error)
                if isinstance(error, LoginRefused):
                    cause = "login_refused"
                elif brief >= MAX_BRIEF_CONNECTIONS or isinstance(error, SessionTakenOver):
                    cause = "displaced"
                    reason += (
                        f"; another client seems to be using the client id {self._topics.client_id}"
                        ". Give each daemon on a broker its own node name"
                    )
                self._note_outage(cause, reason)
            self._connection = self._accepted_at = self.online_since = None
            self._router.readings_waited = self._router.labels_waited = True
            self._outbox.attach(None)
            await asyncio.sleep(backoff.after(lasted))

    async def _use_one_connection(self) -> NoReturn:
        topics, router = self._topics, self._router
        async with connect(
            self._broker,
            on_messages=router.route,
            on_refused=self._on_refused,
            client_id=topics.client_id,
            persistent=True,
            will=Will(topics.status, LAST_WILL),
        ) as connection:
            self._connection, self._accepted_at = connection, time.monotonic()
            self._outbox.attach(connection)
            self._devices.reconnect(time.monotonic())
            # The state topics are read only to find retained messages that an earlier run left.
            state_filters = dict.fromkeys(topics.state_filters, 0)
            await connection.subscribe(router.subscriptions | state_filters)
            for topic_filter in router.optional_filters:
                with suppress(LinkError):  # an ACL may deny it; a lost connection shows below
                    await connection.subscribe({topic_filter: 0})
            try:
                async with asyncio.timeout(REPLY_TIMEOUT):
                    await self._catch_up(connection)
            except TimeoutError:
                raise LinkError(topics.undelivered) from None
            connection.unsubscribe(topics.state_filters)
            await self._outbox.flush(connection)
            await self._publish_status(connection)
            self.online_since = time.monotonic()
            self._bus.publish(Connected(), BrokerState(outage=None))
            log.info("online", broker=str(self._broker), node=topics.node, on=self._devices.filters)
            # A TaskGroup would swallow a cancellation that coincides with a lost connection.
            loops = self._outbox.keep_flushing, self._watch_for_freezes, self._keep_status_fresh
            tasks = [asyncio.create_task(loop(connection)) for loop in loops]
            try:
                await connection.watch()
            finally:
                for task in tasks:
                    task.cancel()

    async def _publish_status(self, connection: Connection) -> None:
        status = {"state": "online" if self._is_alive() else "offline", "time": time.time()}
        await connection.publish(self._topics.status, orjson.dumps(status), qos=1, retain=True)

    async def _keep_status_fresh(self, connection: Connection) -> None:
        """A broker that loses power with us sends no will, so only a recent status proves much."""
        with suppress(LinkError):
            while True:
                await asyncio.sleep(STATUS_INTERVAL)
                await self._publish_status(connection)

    async def _catch_up(self, connection: Connection) -> None:
        """Wait until the broker has delivered all that it queued for us during an outage.

        MQTT does not mark such messages, and they may come after the SUBACK. So we publish an
        echo to ourselves, and whatever follows it is live. A full queue drops it, so we repeat it.
        """
        self._awaited_echo = echo = orjson.dumps(token_hex(8))
        self._echoed.clear()
        while not self._echoed.is_set():
            await connection.publish(self._topics.echo, echo, qos=1)
            with suppress(TimeoutError):
                async with asyncio.timeout(1.0):
                    await self._echoed.wait()

    async def _watch_for_freezes(self, connection: Connection) -> None:
        """Treat a pause of the broker as an outage, since the labels that it held are now old."""
        max_silence = self._broker.keepalive / 3
        with suppress(LinkError):
            while True:
                since = connection.unanswered_since
                await asyncio.sleep(max_silence / 2)
                connection.read()
                unanswered = since == connection.unanswered_since
                if since and unanswered and time.monotonic() - since > max_silence:
                    self._note_outage("frozen", "it is silent")
                    self._router.labels_waited = True
                    while connection.unanswered_since == since:  # an echo could overtake the labels
                        await asyncio.sleep(0.1)
                    await self._catch_up(connection)
                    log.info("the broker answers again")
                    self._bus.publish(BrokerState(outage=None))

    def _note_outage(self, cause: str, reason: str) -> None:
        self.outages.add(cause, broker=str(self._broker), reason=reason)
        self._bus.publish(BrokerState(cause, reason))

    def _on_refused(self, topic: str, reason: str) -> None:
        self.refused.add(reason.lower().replace(" ", "_"), topic=topic)

    def _on_message(self, message: ControlMessage) -> None:
        if message.topic == self._topics.echo and message.payload == self._awaited_echo:
            self._awaited_echo = None  # so that a repeat of it is ignored
            self._router.readings_waited = self._router.labels_waited = False
            self._echoed.set()
