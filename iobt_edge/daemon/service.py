"""The daemon: one engine, kept on the broker, on the clock and on disk."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import structlog

from iobt_edge.daemon import systemd
from iobt_edge.daemon.backlog import Backlog
from iobt_edge.daemon.broker import Broker
from iobt_edge.daemon.control import Control
from iobt_edge.daemon.drive import Drive
from iobt_edge.daemon.feeds import Feeds, sources_of
from iobt_edge.daemon.health import Health
from iobt_edge.daemon.inbox import Inbox
from iobt_edge.daemon.keeper import Keeper
from iobt_edge.daemon.outbox import Outbox
from iobt_edge.daemon.reporter import Reporter
from iobt_edge.daemon.router import Router
from iobt_edge.daemon.session import Session
from iobt_edge.daemon.steward import Steward
from iobt_edge.daemon.threads import in_thread
from iobt_edge.daemon.topics import Topics
from iobt_edge.engine import Engine, warm_up
from iobt_edge.protocol import Label
from iobt_edge.settings import Settings, http_address

log = structlog.get_logger()


async def serve(settings: Settings, load: Callable[[], Settings], hangup: asyncio.Event) -> None:
    """Run the daemon until cancelled. Each time `hangup` is set, `load` gives new settings."""
    log.info("loading kernels; the first start compiles them, which takes a while")
    await in_thread(warm_up)
    log.info("kernels loaded")
    await Daemon(settings, load).run(hangup)


class Daemon:
    """The parts, joined. All but jobs and writes runs on the loop, so the engine needs no lock.

    session -> router -> backlog -> inbox   -> engine -> reporter -> outbox -> session
                      -> control -> steward ->        -> keeper
                                    drive   ->
    """

    def __init__(self, settings: Settings, load: Callable[[], Settings]) -> None:
        topics, contexts = Topics(settings.node, settings.sensor_root), settings.context_topics()
        engine = Engine(settings, background=True, journal=True)
        feeds = Feeds(sources_of(settings), engine, topics.own_prefix, settings.period)
        self._topics, self._period = topics, settings.period
        self._http = http_address(settings.http)
        self._outbox = outbox = Outbox()
        self._drive = drive = Drive(
            engine, settings.period, Reporter(outbox, topics, feeds.forget).report
        )
        self._keeper = keeper = Keeper(settings, engine, drive.report)
        self._inbox = inbox = Inbox(
            engine, feeds, outbox, topics, contexts, drive.report, keeper.check_room
        )
        self._backlog = backlog = Backlog(inbox, settings.max_rate)
        steward = Steward(settings, engine, keeper, drive.report)
        self._control = control = Control(
            settings, load, steward, self._respond, self._status, self._teach, self._apply
        )
        self._router = router = Router(
            topics, feeds.filters, contexts, backlog, inbox, outbox, control.take
        )
        self._session = session = Session(Broker.of(settings), topics, router, outbox, feeds)
        self._health = Health(
            session, router, backlog, inbox, feeds, drive, outbox, keeper, control
        )
        self._apply(settings)
        drive.report(replace(engine.selection(t), time=time.monotonic()) for t in settings.tasks)

    async def run(self, hangup: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._session.run())
            group.create_task(self._backlog.run())
            group.create_task(self._drive.close_frames(self._gather, self._session.is_deaf))
            group.create_task(self._drive.run_jobs())
            group.create_task(self._keeper.run())
            group.create_task(self._control.run())
            group.create_task(self._health.run(self._topics.health, self._period))
            if self._http:
                from iobt_edge.daemon.web import application, serve_http  # only if it is paid for

                app = application(self._health.figures, self._drive.is_turning)
                group.create_task(serve_http(app, *self._http))
            systemd.notify("READY=1")
            try:
                await self._reload_on(hangup)
            finally:
                systemd.notify("STOPPING=1")
                self._backlog.finish()  # before the keeper's last save

    async def _reload_on(self, hangup: asyncio.Event) -> NoReturn:
        while True:
            await hangup.wait()
            hangup.clear()
            self._control.reload_soon()

    def _gather(self) -> None:
        """Give the engine the readings that have come, so that what follows is about them."""
        self._session.read()
        self._backlog.work()

    def _teach(self, task: str, label: Label) -> None:
        self._backlog.work()
        self._inbox.teach(task, label)

    def _respond(self, topic: str, fields: Mapping[str, Any]) -> None:
        self._outbox.answer(topic, fields)
        self._drive.report([])  # the command may have made a job

    def _status(self) -> dict[str, Any]:
        return self._health.figures()

    def _apply(self, settings: Settings) -> None:
        self._router.signed_labels = settings.signed_labels
        self._backlog.max_rate = settings.max_rate
