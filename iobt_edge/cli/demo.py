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
from typing import NoReturn

import structlog
from rich.console import Console

from iobt_edge.cli.logs import configure_logging
from iobt_edge.control.keys import KEY_FILE, read_key
from iobt_edge.control.token import page_link
from iobt_edge.daemon.topics import Topics
from iobt_edge.demo.broker import LOOPBACK, claim_port, embedded_broker
from iobt_edge.demo.screen import Screen
from iobt_edge.demo.site import SENSORS, Condition, simulate
from iobt_edge.demo.stage import Stage
from iobt_edge.demo.story import Story
from iobt_edge.mqtt.connection import Broker, LinkError, connect
from iobt_edge.protocol import DEFAULT_TASK
from iobt_edge.settings import Settings
from iobt_edge.store.folder import state_folder

PERIOD = 0.05  # seconds: twenty times the usual pace, so that the story fits in half a minute
KEPT_ANSWERS = 100  # for the live line, once the story is over


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--broker",
        metavar="URL",
        help="use this broker, on topics of the demo's own (default: start one on loopback)",
    )
    parser.add_argument(
        "--stay",
        action=argparse.BooleanOptionalAction,
        help="keep the page up after the story (default: on a terminal, or once a visitor acts)",
    )


def execute(args: argparse.Namespace) -> None:
    configure_logging(logging.ERROR)  # the daemon's own log would tell the story a second time
    screen = Screen(Console())
    if args.broker is not None:
        asyncio.run(_reach(Broker.parse(args.broker)))  # fail now, not after the compile

    screen.title("iobt-edge demo: the site is simulated, the daemon is real.")
    screen.say(f"A pump station has {len(SENSORS)} noisy, partly redundant sensors.")
    screen.say(f"The task is the pump's condition: {', '.join(Condition)}.")
    screen.say("Compiling kernels. The first run takes about 30 s; later runs load them.")
    from iobt_edge.engine import warm_up  # imports Numba

    warm_up()
    try:
        asyncio.run(_demo(args.broker, args.stay, screen))
    except asyncio.CancelledError:
        raise SystemExit(128 + signal.SIGTERM) from None
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _reach(broker: Broker) -> None:
    async with connect(broker):
        pass


async def _demo(url: str | None, stay: bool | None, screen: Screen) -> None:
    # A name of its own keeps fake readings away from any real daemon on the same broker.
    name = f"demo-{token_hex(3)}"
    async with AsyncExitStack() as stack:
        if url is None:
            url = f"mqtt://{LOOPBACK}:{await stack.enter_async_context(embedded_broker())}"
        else:
            stack.push_async_callback(_leave_no_trace, Broker.parse(url), name)
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="iobt-edge-demo-")))
        http = f"{LOOPBACK}:{claim_port(0)}"
        settings = Settings(
            broker=url, node=name, sensor_root=name, period=PERIOD, state_dir=folder, http=http
        )
        performance = asyncio.create_task(_perform(settings, stay, screen))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, performance.cancel)
        await performance


async def _perform(settings: Settings, stay: bool | None, screen: Screen) -> None:
    """Run the daemon, the site and the story side by side. Readings go through the broker."""
    from iobt_edge.daemon.app import serve

    broker, stage = Broker.parse(settings.broker), Stage(settings)
    async with (
        connect(broker, on_message=lambda heard: stage.hear(heard.topic, heard.payload)) as link,
        asyncio.TaskGroup() as group,
    ):
        await link.subscribe({f"{stage.root}/#": 0})
        daemon = serve(settings, load=lambda: settings, hangup=asyncio.Event(), simulation=stage)
        tasks = [group.create_task(daemon), group.create_task(link.watch())]
        await stage.until("come online", lambda: stage.status == "online")
        screen.say(f"Online at {broker}, on {settings.sensor_root}/# and {stage.root}/#")
        screen.say(f"Watch it, teach it and break its sensors at {_link(settings)}")
        tasks.append(group.create_task(stage.play(simulate(), link.publish_nowait)))
        with screen.following(stage.answers):
            await Story(stage, screen).tell()
            screen.close("Next, on your own sensors: iobt-edge run --broker mqtt://HOST:PORT")
            if (sys.stdout.isatty() or stage.visited.is_set()) if stay is None else stay:
                screen.close(f"The site runs on until Ctrl-C. Play with it at {_link(settings)}")
                await _play_on(stage)
        for task in tasks:
            task.cancel()


def _link(settings: Settings) -> str:
    port = int(settings.http.rpartition(":")[2])
    return page_link(LOOPBACK, port, read_key(state_folder(settings) / KEY_FILE))


async def _play_on(stage: Stage) -> NoReturn:
    while True:
        await asyncio.sleep(1)
        del stage.answers[:-KEPT_ANSWERS]


async def _leave_no_trace(broker: Broker, node: str) -> None:
    """Erase the daemon's retained messages and, by a clean connect in its name, its session."""
    topics = Topics(node, sensor_root=node)
    retained = [topics.status, topics.selection(DEFAULT_TASK), *map(topics.sensor, SENSORS)]

    try:
        async with connect(broker, client_id=topics.client_id) as link:
            for topic in retained:
                await link.publish(topic, b"", qos=1, retain=True)
    except LinkError:
        structlog.get_logger().error("could not erase retained messages", under=f"iobt/{node}/#")
