"""Builds the daemon's components, and runs them.

in:  session -> router -> queue -> handler      -> engine   (readings, contexts and labels)
                       -> bus -> request server -> command runner, which the page calls too
out: engine -> bus -> publishers, Home Assistant -> outbox -> session
                   -> alarms -> bus
                   -> state writer -> store
                   -> history -> page
                   -> page recorder -> page
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog

from iobt_edge.control.keys import KEY_FILE
from iobt_edge.daemon import kernels, process
from iobt_edge.daemon.alarms.monitor import AlarmMonitor
from iobt_edge.daemon.bus import EventBus, SettingsReloaded
from iobt_edge.daemon.commands.reload import restore_overrides
from iobt_edge.daemon.commands.runner import CommandRunner
from iobt_edge.daemon.commands.server import RequestServer
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.health import HealthMonitor
from iobt_edge.daemon.history.events import EventRecorder
from iobt_edge.daemon.history.labelling import Coverage, PastLabeller
from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.ingest.devices import DeviceTracker, sources_of
from iobt_edge.daemon.ingest.handler import MessageHandler
from iobt_edge.daemon.ingest.queue import IngestQueue
from iobt_edge.daemon.ingest.router import Router
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.publish.alarms import AlarmPublisher
from iobt_edge.daemon.publish.events import EventPublisher
from iobt_edge.daemon.publish.home_assistant.discovery import HomeAssistant
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.publish.sensors import SensorPublisher
from iobt_edge.daemon.publish.site import SitePublisher
from iobt_edge.daemon.ram import FeatureLimiter
from iobt_edge.daemon.scheduler import FrameScheduler, JobRunner
from iobt_edge.daemon.session import Session
from iobt_edge.daemon.topics import Topics
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.simulation import Simulation
from iobt_edge.daemon.web.stream import UpdateStream
from iobt_edge.daemon.web.views.panels import Panels
from iobt_edge.daemon.web.views.past import PastPanels
from iobt_edge.daemon.web.views.sensors import SensorList
from iobt_edge.events import Prediction, SensorExpiry
from iobt_edge.mqtt.broker import Broker
from iobt_edge.protocol import Label
from iobt_edge.settings import Settings, http_address
from iobt_edge.store.schema import state_folder
from iobt_edge.threads import in_thread

STOP_TIMEOUT = 8.0  # seconds for labels of the past that wait; Docker kills after ten

log = structlog.get_logger()


async def serve(
    settings: Settings,
    load: Callable[[], Settings],
    hangup: asyncio.Event,
    simulation: Simulation | None = None,
) -> None:
    """Run the daemon until cancelled. Each time `hangup` is set, `load` gives new settings.

    Everything but jobs and disk writes runs on the event loop, so the engine needs no lock.
    """
    missing_kernels = await in_thread(lambda: kernels.load_for(settings))

    def ingest() -> None:
        session.read()
        queue.work()

    async def teach(task: str, label: Label, via: str) -> Coverage | None:
        queue.work()  # so that the label applies to the readings that came before it
        return await handler.teach(task, label, via)

    # Build. Constructors only keep their arguments and subscribe.
    broker, topics = Broker.of(settings), Topics(settings.node, settings.sensor_root)
    contexts, key_file = settings.context_topics(), state_folder(settings) / KEY_FILE
    engine = kernels.LiveEngine(settings, missing_kernels)
    limiter = FeatureLimiter(settings, engine)
    errors, outbox = ErrorCounter("internal error"), Outbox()
    bus = EventBus(engine.take_entries, errors)
    EventPublisher(bus, outbox, topics)  # the first subscriber, so that predictions go out first
    SensorPublisher(bus, outbox, topics, engine.passing_sensors)
    AlarmPublisher(bus, outbox, topics)
    site = SitePublisher(bus, outbox, topics)
    discovery = None
    if settings.home_assistant:
        discovery = HomeAssistant(settings, topics, bus, outbox, engine.task)
    recorder = PageRecorder(engine, bus, settings.tasks)
    writer = StateWriter(settings, engine, bus)
    alarms = AlarmMonitor(settings, engine, bus, writer)
    frames = FrameScheduler(engine, bus, settings.period, errors)
    jobs = JobRunner(engine, bus, frames, errors)
    history = SiteHistory(settings, engine, bus)
    past = PastLabeller(engine, bus, history, writer, settings.period, jobs.pause)
    devices = DeviceTracker(sources_of(settings), engine, topics.node_prefix, settings.period)
    bus.subscribe(SensorExpiry, lambda expiry: devices.forget(expiry.sensor))
    devices.exclude_own_entities(settings)
    bus.subscribe(SettingsReloaded, lambda new: devices.exclude_own_entities(new.settings))
    bus.subscribe(Prediction, lambda prediction: devices.end_events(prediction.time))
    handler = MessageHandler(
        engine, bus, devices, outbox, topics, contexts, past, writer.check_room, jobs.request_jobs
    )
    queue = IngestQueue(handler, settings.max_rate)
    reserved = discovery.filters if discovery else []
    router = Router(settings, topics, devices.filters, reserved, bus, queue, handler)
    session = Session(broker, topics, bus, router, outbox, devices, frames.is_alive)
    commands = CommandRunner(
        settings,
        load,
        engine,
        bus,
        writer,
        history,
        lambda: health.figures(),
        lambda: site.latest,
        teach,
        alarms.states,
    )
    requests = RequestServer(commands, key_file, topics, bus, outbox.respond)
    health: HealthMonitor = HealthMonitor(
        session,
        router,
        queue,
        handler,
        devices,
        frames,
        outbox,
        writer,
        history,
        requests,
        limiter,
        errors,
    )

    # Restore the last run's state.
    if discovery:
        discovery.announce()
    site.publish()
    history.open()
    writer.restore()
    history.start()
    EventRecorder(bus, history)
    limiter.update()  # only now, so that no stored feature is refused
    restore_overrides(commands)
    alarms.restore()
    requests.provide_key()
    bus.publish(*(replace(engine.selection(t), time=time.monotonic()) for t in settings.tasks))

    async with asyncio.TaskGroup() as group:
        group.create_task(session.run())
        group.create_task(queue.run())
        group.create_task(frames.run(ingest, session.in_outage_since))
        group.create_task(jobs.run())
        group.create_task(writer.run(frames.wait_for_gap))
        group.create_task(history.run(frames.wait_for_gap))
        group.create_task(past.run(commands.turn, handler.teach))
        group.create_task(requests.run())
        group.create_task(health.run(topics.health, settings.period))
        if address := http_address(settings.http):
            # These load aiohttp, so they are imported only if needed.
            from iobt_edge.daemon.web.routes import PageRoutes
            from iobt_edge.daemon.web.scraping import scrape
            from iobt_edge.daemon.web.server import serve_http

            inputs = {"readings": devices.filters, "labels": topics.label_prefix}
            addresses = {"broker": str(broker), **inputs}
            sensors = SensorList(engine, recorder, settings.never_dropped(), devices.last_report)
            stored = PastPanels(engine, recorder, sensors, history, writer, settings.period)
            panels = Panels(settings, engine, recorder, sensors, stored, health.figures, addresses)
            stream = UpdateStream(frames.wait_for_gap, errors)
            page = PageRoutes(panels, stream, commands.run, key_file, errors, simulation)
            metrics = partial(scrape, health.figures, engine, settings.tasks, alarms.states)
            group.create_task(serve_http(address, metrics, frames.is_alive, page.routes()))
        process.finish_startup()
        process.notify_systemd("READY=1")
        try:
            while await hangup.wait():
                hangup.clear()
                await requests.reload()
        finally:
            process.notify_systemd("STOPPING=1")
            queue.finish()  # before the writer's last save, since labels were acknowledged
            with suppress(TimeoutError):
                async with asyncio.timeout(STOP_TIMEOUT):
                    await past.finish(commands.turn, handler.teach)
            queue.finish()
