"""Watch the daemon learn a simulated site, lose its best sensor, heal, and catch a liar."""

import argparse
import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import structlog

from iobt_edge.cli.logs import configure_logging
from iobt_edge.control.keys import KEY_FILE, page_link, read_key
from iobt_edge.daemon.topics import Topics
from iobt_edge.demo.broker import LOOPBACK, embedded_broker, free_port
from iobt_edge.demo.client import SiteClient
from iobt_edge.demo.output import live_line, show, show_detail
from iobt_edge.demo.site import SENSORS, Condition, simulate
from iobt_edge.demo.walkthrough import walk_through
from iobt_edge.mqtt.connection import Broker, LinkError, connect
from iobt_edge.protocol import DEFAULT_TASK
from iobt_edge.settings import Settings
from iobt_edge.store.schema import state_folder

PERIOD = 0.04  # seconds: 25 times the default rate, so that the demo takes half a minute
KEPT_PREDICTIONS = 100  # for the live line, once the walkthrough is over


def add_arguments(parser: argparse.ArgumentParser) -> None:
    broker = "use this broker, on topics of the demo's own (default: start one on loopback)"
    parser.add_argument("--broker", metavar="URL", help=broker)
    stay = "keep the page up afterwards (default: on a terminal, or once a visitor acts)"
    parser.add_argument("--stay", action=argparse.BooleanOptionalAction, help=stay)


def execute(args: argparse.Namespace) -> None:
    configure_logging(logging.ERROR)  # the daemon's log would repeat what the demo prints
    if args.broker is not None:
        asyncio.run(_try_connecting(Broker.parse(args.broker)))  # fail now, not after the compile

    show("iobt-edge demo: the site is simulated, the daemon is real.", "bold")
    show_detail(f"A pump station has {len(SENSORS)} noisy, partly redundant sensors.")
    show_detail(f"The task is the pump's condition: {', '.join(Condition)}.")
    from iobt_edge.cli.compiling import load_kernels_for  # imports Numba

    load_kernels_for(Settings())
    try:
        asyncio.run(_demo(args.broker, args.stay))
    except asyncio.CancelledError:
        raise SystemExit(128 + signal.SIGTERM) from None
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _try_connecting(broker: Broker) -> None:
    async with connect(broker):
        pass


async def _demo(url: str | None, stay: bool | None) -> None:
    # A random name keeps the simulated readings away from any real daemon on the same broker.
    name = f"demo-{token_hex(3)}"
    async with AsyncExitStack() as stack:
        if url is None:
            url = f"mqtt://{LOOPBACK}:{await stack.enter_async_context(embedded_broker())}"
        else:
            stack.push_async_callback(_clean_up_broker, Broker.parse(url), name)
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="iobt-edge-demo-")))
        http = f"{LOOPBACK}:{free_port(0)}"
        settings = Settings(
            broker=url, node=name, sensor_root=name, period=PERIOD, state_dir=folder, http=http
        )
        running = asyncio.create_task(_run_site(settings, stay))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
        await running


async def _run_site(settings: Settings, stay: bool | None) -> None:
    """Run the daemon, the simulation and the walkthrough. Readings go through the broker."""
    from iobt_edge.daemon.app import serve

    broker, site = Broker.parse(settings.broker), SiteClient(settings)
    async with connect(broker, on_message=site.on_message) as link, asyncio.TaskGroup() as group:
        await link.subscribe({f"{site.root}/#": 0})
        daemon = serve(settings, load=lambda: settings, hangup=asyncio.Event(), simulation=site)
        tasks = [group.create_task(daemon), group.create_task(link.watch())]
        await site.until("come online", lambda: site.status == "online")
        show_detail(f"Online at {broker}, on {settings.sensor_root}/# and {site.root}/#")
        port = int(settings.http.rpartition(":")[2])
        page = page_link(LOOPBACK, port, read_key(state_folder(settings) / KEY_FILE))
        show_detail(f"Watch it, teach it and, once it is ready, break its sensors at {page}")
        tasks.append(group.create_task(site.play(simulate(), link.publish_nowait)))
        with live_line(site.predictions):
            await walk_through(site)
            show("\nNext, on your own sensors: iobt-edge run --broker mqtt://HOST:PORT")
            if (sys.stdout.isatty() or site.visited.is_set()) if stay is None else stay:
                show(f"\nThe site runs on until Ctrl-C. Play with it at {page}")
                while True:
                    await asyncio.sleep(1)
                    del site.predictions[:-KEPT_PREDICTIONS]
        for task in tasks:
            task.cancel()


async def _clean_up_broker(broker: Broker, node: str) -> None:
    """Erase the daemon's retained messages. Connecting with its client id ends its session."""
    topics = Topics(node, sensor_root=node)
    retained = [topics.status, topics.site, topics.selection(DEFAULT_TASK)]
    retained += map(topics.sensor, SENSORS)

    try:
        async with connect(broker, client_id=topics.client_id) as link:
            for topic in retained:
                await link.publish(topic, b"", qos=1, retain=True)
    except LinkError:
        structlog.get_logger().error("could not erase retained messages", under=f"iobt/{node}/#")
