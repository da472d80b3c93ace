"""The daemon: one engine, kept on the broker and on the clock."""

import asyncio
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from secrets import token_hex
from typing import NoReturn

import orjson
import structlog
from paho.mqtt.client import MQTTMessage

from iobt_edge.daemon.feeds import Feeds, sources_of
from iobt_edge.daemon.filters import Copies
from iobt_edge.daemon.inbox import Inbox
from iobt_edge.daemon.link import REPLY_TIMEOUT, Broker, Link, LinkError, Will, connect
from iobt_edge.daemon.outbox import Outbox
from iobt_edge.daemon.pace import Backoff, next_beat
from iobt_edge.daemon.reporter import Reporter
from iobt_edge.daemon.tally import Tally
from iobt_edge.daemon.threads import in_thread
from iobt_edge.daemon.topics import Topics
from iobt_edge.engine import Engine, warm_up
from iobt_edge.settings import Settings

HEALTH_PERIOD = 5.0  # seconds
STALL = 1.0  # seconds late at which a frame's silence is ours, not the sensors'

ONLINE = orjson.dumps({"state": "online"})
OFFLINE = orjson.dumps({"state": "offline"})

log = structlog.get_logger()


async def serve(settings: Settings) -> None:
    """Run the daemon until cancelled."""
    broker = Broker.of(settings)
    topics = Topics(settings.node, settings.sensor_root)
    log.info("loading kernels; the first start compiles them, which takes a while")
    await in_thread(warm_up)
    log.info("kernels loaded")
    await Daemon(settings, broker, topics).run()


class Daemon:
    """Everything but the jobs runs on the loop, so the engine needs no lock."""

    def __init__(self, settings: Settings, broker: Broker, topics: Topics) -> None:
        self._broker = broker
        self._node = settings.node
        self._period = settings.period
        self._topics = topics
        self._engine = Engine(settings, background=True)
        self._outbox = Outbox()
        self._feeds = Feeds(sources_of(settings), self._engine, topics.own_prefix, settings.period)
        self._reporter = Reporter(self._outbox, topics, self._feeds.forget)
        self._inbox = Inbox(self._engine, self._feeds, self._reporter, self._outbox, topics)
        self._context_tasks: dict[str, list[str]] = {}  # by topic
        for name, task in settings.tasks.items():
            if task.context:
                self._context_tasks.setdefault(task.context, []).append(name)
        # At QoS 0 the broker keeps no readings for us, so they cannot crowd out kept labels.
        self._subscriptions = dict.fromkeys(self._feeds.filters, 0) | dict.fromkeys(
            [f"{topics.label_prefix}#", topics.echo, *self._context_tasks], 1
        )
        self._copies = Copies(self._subscriptions)
        self._outages = Tally("no broker; will try again")
        self._errors = Tally("internal error")
        self._skipped_frames = 0
        self._engine_stirred = asyncio.Event()  # it may have jobs
        self._nonce = b""
        self._echoed = asyncio.Event()
        self._online_since: float | None = None
        for selection in map(self._engine.selection, settings.tasks):
            self._reporter.report([replace(selection, time=time.monotonic())])

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._stay_connected())
            group.create_task(self._close_frames())
            group.create_task(self._run_jobs())
            group.create_task(self._publish_health())

    async def _stay_connected(self) -> NoReturn:
        backoff = Backoff()
        while True:
            try:
                await self._use_one_connection()
            except LinkError as error:
                cause = "unreachable" if self._online_since is None else "lost"
                self._outages.add(cause, broker=str(self._broker), reason=str(error))
            lasted = 0.0 if self._online_since is None else time.monotonic() - self._online_since
            self._online_since = None
            self._echoed.clear()
            self._outbox.attach(None)
            await asyncio.sleep(backoff.after(lasted))

    async def _use_one_connection(self) -> None:
        topics = self._topics
        self._nonce = orjson.dumps(token_hex(8))
        async with connect(
            self._broker,
            on_message=self._route,
            session=topics.session,
            will=Will(topics.status, OFFLINE),
        ) as link:
            self._outbox.attach(link)
            self._feeds.reconnect(time.monotonic())
            await link.subscribe(self._subscriptions | dict.fromkeys(topics.state_filters, 0))
            await self._catch_up(link)
            link.unsubscribe(topics.state_filters)
            await self._outbox.flush(link)
            await link.publish(topics.status, ONLINE, qos=1, retain=True)
            self._online_since = time.monotonic()
            log.info("online", broker=str(self._broker), node=self._node, on=self._feeds.filters)
            # No TaskGroup: it swallows a cancellation that comes together with a lost link.
            flushing = asyncio.create_task(self._outbox.keep_flushing(link))
            try:
                await link.watch()
            finally:
                flushing.cancel()

    async def _catch_up(self, link: Link) -> None:
        """Wait until the broker has handed over all that it kept while we were away.

        MQTT 3.1.1 does not mark such messages, and they may trail the SUBACK. So we join the back
        of our own queue: whatever comes after our echo is live. A full queue drops the echo, so
        it is repeated.
        """
        for _ in range(int(REPLY_TIMEOUT)):
            await link.publish(self._topics.echo, self._nonce, qos=1)
            with suppress(TimeoutError):
                async with asyncio.timeout(1.0):
                    await self._echoed.wait()
                return
        raise LinkError(
            f"the broker does not deliver {self._topics.echo}: "
            f"its ACL must let the daemon read and write iobt/{self._node}/#"
        )

    def _route(self, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:
            self._inbox.refused_readings.add("bad_name", reason="the topic is not UTF-8")
            return
        if self._copies.is_copy(topic, bytes(message.payload), message.timestamp):
            return
        for task in self._context_tasks.get(topic, ()):
            self._inbox.take_context(topic, message, task)
            self._engine_stirred.set()
        if not topic.startswith(self._topics.own_prefix):
            self._inbox.take_readings(topic, message, live=self._echoed.is_set())
        elif f"{topic}/".startswith(self._topics.label_prefix):  # also one that names no task
            self._inbox.take_label(topic, message, live=self._echoed.is_set())
            self._engine_stirred.set()
        elif topic == self._topics.echo:
            if message.payload == self._nonce:
                self._echoed.set()
        elif message.retain and self._topics.holds_state(topic):  # perhaps an earlier run's
            self._outbox.correct(topic)

    async def _close_frames(self) -> NoReturn:
        origin = time.monotonic()
        beat = 1
        while True:
            due = origin + beat * self._period
            await asyncio.sleep(due - time.monotonic())
            now = time.monotonic()
            outage = not self._echoed.is_set() or now - due > STALL
            with self._surviving("frame"):
                self._reporter.report(self._engine.tick(now, outage))
            self._engine_stirred.set()
            following = next_beat(beat, time.monotonic() - origin, self._period)
            self._skipped_frames += following - beat - 1
            beat = following

    async def _run_jobs(self) -> NoReturn:
        """One job at a time, which leaves the other cores to the loop and the broker."""
        while True:
            await self._engine_stirred.wait()
            self._engine_stirred.clear()
            with self._surviving("job"):
                for job in self._engine.take_jobs():
                    with self._surviving("job"):
                        await in_thread(job.run)
                    with self._surviving("job"):
                        self._reporter.report(self._engine.finish(job))
                    self._engine_stirred.set()

    async def _publish_health(self) -> NoReturn:
        started = time.monotonic()
        while True:
            before, since = self._inbox.taken.copy(), time.monotonic()
            await asyncio.sleep(HEALTH_PERIOD)
            taken, now = self._inbox.taken, time.monotonic()
            health = {
                "time": time.time(),
                "uptime": round(now - started, 1),
                "taken": taken,
                "rates": {
                    key: round((taken[key] - before[key]) / (now - since), 2) for key in taken
                },
                "refused": {
                    "readings": self._inbox.refused_readings.counts,
                    "labels": self._inbox.refused_labels.counts,
                    "contexts": self._inbox.refused_contexts.counts,
                },
                "ignored": self._inbox.ignored,
                "late": self._feeds.late,
                "dropped": {"outbound": self._outbox.dropped, "frames": self._skipped_frames},
                "queued": self._outbox.queued,
                "outages": self._outages.counts,
                "errors": self._errors.counts,
                "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            }
            self._outbox.send(self._topics.health, health)

    @contextmanager
    def _surviving(self, step: str) -> Iterator[None]:
        """Count a defect and go on: stopping would lose all that was taught."""
        try:
            yield
        except Exception as error:
            self._errors.add(step, exc_info=error)
