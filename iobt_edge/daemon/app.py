"""The daemon: one engine, kept on the broker, on the clock and on disk."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import structlog

from iobt_edge.control.keys import KEY_FILE
from iobt_edge.control.schema import Arguments, Command
from iobt_edge.daemon import systemd
from iobt_edge.daemon.commands.server import RequestServer
from iobt_edge.daemon.health import Health
from iobt_edge.daemon.ingest.devices import DeviceTracker, sources_of
from iobt_edge.daemon.ingest.handler import MessageHandler
from iobt_edge.daemon.ingest.queue import IngestQueue
from iobt_edge.daemon.ingest.router import Router
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.publish.events import EventPublisher
from iobt_edge.daemon.publish.home_assistant.discovery import HomeAssistant
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.scheduler import Drive
from iobt_edge.daemon.session import Session
from iobt_edge.daemon.topics import Topics
from iobt_edge.daemon.web.amendments import RecordedSteward
from iobt_edge.daemon.web.recent.recorder import Recorder
from iobt_edge.daemon.web.simulation import Simulation
from iobt_edge.daemon.web.views.panels import Parts
from iobt_edge.engine import Engine, warm_up
from iobt_edge.events import Event
from iobt_edge.mqtt.broker import Broker
from iobt_edge.protocol import Label
from iobt_edge.settings import Settings, http_address
from iobt_edge.store.schema import state_folder
from iobt_edge.threads import in_thread

log = structlog.get_logger()


async def serve(
    settings: Settings,
    load: Callable[[], Settings],
    hangup: asyncio.Event,
    simulation: Simulation | None = None,
) -> None:
    """Run the daemon until cancelled. Each time `hangup` is set, `load` gives new settings."""
    log.info("loading kernels; the first start compiles them, which takes a while")
    await in_thread(warm_up)
    log.info("kernels loaded")
    await Daemon(settings, load).run(hangup, simulation)


class Daemon:
    """The parts, joined. All but jobs and writes runs on the loop, so the engine needs no lock.

    session -> router -> backlog -> inbox   -> engine -> reporter -> outbox -> session
                      -> control -> steward ->        -> keeper
                                    drive   ->        -> recorder -> page
    """

    def __init__(self, settings: Settings, load: Callable[[], Settings]) -> None:
        topics, contexts = Topics(settings.node, settings.sensor_root), settings.context_topics()
        engine = Engine(settings, background=True, journal=True)
        feeds = DeviceTracker(sources_of(settings), engine, topics.own_prefix, settings.period)
        self._topics, self._period = topics, settings.period
        self._http = http_address(settings.http)
        self._outbox = outbox = Outbox()
        self._key_file = state_folder(settings) / KEY_FILE
        guest = HomeAssistant(settings, topics, outbox) if settings.home_assistant else None
        recorder = Recorder(engine, settings.tasks)
        self._audience: list[Callable[[Sequence[Event]], None]] = [
            EventPublisher(
                outbox, topics, feeds.forget
            ).report,  # first: predictions wait for nothing
            *([guest.report] if guest else []),
            recorder.report,
        ]
        self._drive = drive = Drive(engine, settings.period, self._report)
        self._keeper = keeper = StateWriter(settings, engine, drive.report)
        self._inbox = inbox = MessageHandler(
            engine, feeds, outbox, topics, contexts, drive.report, keeper.check_room
        )
        self._backlog = backlog = IngestQueue(inbox, settings.max_rate)
        steward = RecordedSteward(settings, engine, keeper, drive.report, recorder)
        self._control = control = RequestServer(
            settings, load, steward, self._respond, self._status, self._teach, self._apply
        )
        self._router = router = Router(
            topics, feeds.filters, contexts, backlog, inbox, outbox, control.take, guest
        )
        broker = Broker.of(settings)
        self._session = session = Session(broker, topics, router, outbox, feeds)
        self._health = Health(
            session, router, backlog, inbox, feeds, drive, outbox, keeper, control
        )
        addresses = {
            "broker": str(broker),
            "readings": router.filters,
            "labels": topics.label_prefix,
        }
        self._parts = Parts(settings, engine, recorder, self._status, addresses)
        self._apply(settings)
        drive.report(replace(engine.selection(t), time=time.monotonic()) for t in settings.tasks)

    async def run(self, hangup: asyncio.Event, simulation: Simulation | None = None) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._session.run())
            group.create_task(self._backlog.run())
            group.create_task(self._drive.close_frames(self._gather, self._session.is_deaf))
            group.create_task(self._drive.run_jobs())
            group.create_task(self._keeper.run(self._drive.give_way))
            group.create_task(self._control.run())
            group.create_task(self._health.run(self._topics.health, self._period))
            if self._http:
                group.create_task(self._http_server(*self._http, simulation))
            systemd.notify("READY=1")
            try:
                await self._reload_on(hangup)
            finally:
                systemd.notify("STOPPING=1")
                self._backlog.finish()  # before the keeper's last save

    def _http_server(
        self, host: str, port: int, simulation: Simulation | None
    ) -> Coroutine[None, None, None]:
        from iobt_edge.daemon.web.routes import Page  # aiohttp, only if it is paid for
        from iobt_edge.daemon.web.server import application, serve_http

        page = Page(self._parts, self._command, self._key_file, self._drive.errors, simulation)
        app = application(self._health.figures, self._drive.is_turning)
        app.add_routes(page.routes())
        return serve_http(app, host, port)

    async def _reload_on(self, hangup: asyncio.Event) -> NoReturn:
        while True:
            await hangup.wait()
            hangup.clear()
            self._control.reload_soon()

    async def _command(self, command: Command, arguments: Arguments) -> Any:
        result = await self._control.commands.run(command, arguments)
        self._drive.report([])  # it may have made a job
        return result

    def _report(self, events: Iterable[Event]) -> None:
        told = [*events]
        for report in self._audience:
            report(told)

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
