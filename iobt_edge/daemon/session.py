"""The daemon's place on the broker, kept across connections."""

import asyncio
import time
from contextlib import suppress
from secrets import token_hex
from typing import NoReturn

import orjson
import structlog

from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.ingest.devices import DeviceTracker
from iobt_edge.daemon.ingest.router import Router
from iobt_edge.daemon.pace import LAST_RETRY, Backoff
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.mqtt.connection import REPLY_TIMEOUT, Broker, Connection, LinkError, Will, connect

ONLINE = orjson.dumps({"state": "online"})
OFFLINE = orjson.dumps({"state": "offline"})

BRIEF = 1.5 * LAST_RETRY  # seconds within which a rival for our client id would be back
CLASH = 3  # brief connections in a row that point to such a rival

log = structlog.get_logger()


class Session:
    def __init__(
        self, broker: Broker, topics: Topics, router: Router, outbox: Outbox, feeds: DeviceTracker
    ) -> None:
        self.online_since: float | None = None
        self.outages = ErrorCounter("no broker; will try again")
        self._broker = broker
        self._topics = topics
        self._router = router
        self._outbox = outbox
        self._feeds = feeds
        self._link: Connection | None = None
        self._accepted_at: float | None = None
        self._nonce = b""
        self._echoed = asyncio.Event()
        router.on_echo = self._on_echo

    def read(self) -> None:
        if self._link:
            self._link.read()

    def is_deaf(self, since: float) -> bool:
        """Whether the silence since then may be ours, and not the sensors'.

        A broker that is frozen or cut off is given up only much later. But it acknowledges each
        frame's prediction, so one frame without a byte from it is enough to tell.
        """
        if not self._link or self._router.readings_waited:
            return True
        return self._link.unanswered_since is not None and self._link.unanswered_since <= since

    async def run(self) -> NoReturn:
        backoff, brief = Backoff(), 0
        while True:
            try:
                await self._use_one_connection()
            except LinkError as error:
                reason = str(error)
            lasted = 0.0 if self._accepted_at is None else time.monotonic() - self._accepted_at
            brief = brief + 1 if 0 < lasted < BRIEF and "was lost" in reason else 0
            cause = "unreachable" if self.online_since is None else "lost"
            if brief >= CLASH or "taken over" in reason:
                cause = "displaced"
                reason += (
                    f"; another client seems to be using the client id {self._topics.session}. "
                    "Give each daemon on a broker its own node name"
                )
            self.outages.add(cause, broker=str(self._broker), reason=reason)
            self._link = self._accepted_at = self.online_since = None
            self._router.readings_waited = self._router.labels_waited = True
            self._outbox.attach(None)
            await asyncio.sleep(backoff.after(lasted))

    async def _use_one_connection(self) -> None:
        topics, router = self._topics, self._router
        async with connect(
            self._broker,
            on_messages=router.route,
            client_id=topics.session,
            lasting=True,
            will=Will(topics.status, OFFLINE),
        ) as link:
            self._link, self._accepted_at = link, time.monotonic()
            self._outbox.attach(link)
            self._feeds.reconnect(time.monotonic())
            await link.subscribe(router.subscriptions | dict.fromkeys(topics.state_filters, 0))
            try:
                async with asyncio.timeout(REPLY_TIMEOUT):
                    await self._catch_up(link)
            except TimeoutError:
                raise LinkError(topics.undelivered) from None
            link.unsubscribe(topics.state_filters)
            await self._outbox.flush(link)
            await link.publish(topics.status, ONLINE, qos=1, retain=True)
            self.online_since = time.monotonic()
            log.info("online", broker=str(self._broker), node=topics.node, on=router.filters)
            # No TaskGroup: it swallows a cancellation that comes together with a lost link.
            chores = [
                asyncio.create_task(self._outbox.keep_flushing(link)),
                asyncio.create_task(self._watch_for_freezes(link)),
            ]
            try:
                await link.watch()
            finally:
                for chore in chores:
                    chore.cancel()

    async def _catch_up(self, link: Connection) -> None:
        """Wait until the broker has handed over all that it kept while we were away.

        MQTT does not mark such messages, and they may trail the SUBACK. So we join the back of
        our own queue: whatever comes after our echo is live. A full queue drops the echo, so it
        is repeated.
        """
        self._nonce = orjson.dumps(token_hex(8))
        self._echoed.clear()
        while not self._echoed.is_set():
            await link.publish(self._topics.echo, self._nonce, qos=1)
            with suppress(TimeoutError):
                async with asyncio.timeout(1.0):
                    await self._echoed.wait()

    async def _watch_for_freezes(self, link: Connection) -> None:
        """A broker that thaws in time keeps the link, and hands over labels that have aged."""
        max_silence = self._broker.keepalive / 3
        with suppress(LinkError):
            while True:
                asked = link.unanswered_since
                await asyncio.sleep(max_silence / 2)
                link.read()
                if (
                    asked
                    and asked == link.unanswered_since
                    and time.monotonic() - asked > max_silence
                ):
                    self.outages.add("frozen", broker=str(self._broker), reason="it is silent")
                    self._router.labels_waited = True
                    while link.unanswered_since == asked:  # sent now, an echo could overtake them
                        await asyncio.sleep(0.1)
                    await self._catch_up(link)
                    log.info("the broker answers again")

    def _on_echo(self, payload: bytes) -> None:
        if payload == self._nonce:
            self._nonce = orjson.dumps(token_hex(8))  # so that a repeat of it means nothing
            self._router.readings_waited = self._router.labels_waited = False
            self._echoed.set()
