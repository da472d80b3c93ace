"""Validate the config and try the broker, without disturbing a running daemon."""

import argparse
import asyncio
from contextlib import suppress
from secrets import token_hex

import orjson
from paho.mqtt.client import topic_matches_sub

from iobt_edge.cli import run
from iobt_edge.cli.config import load_settings
from iobt_edge.daemon.ingest.devices import sources_of
from iobt_edge.daemon.topics import Topics
from iobt_edge.mqtt.broker import Broker
from iobt_edge.mqtt.connection import Connection, LinkError, Will, connect
from iobt_edge.mqtt.filters import widest
from iobt_edge.mqtt.paho_compat import REQUIREMENTS
from iobt_edge.settings import Settings

ECHO_TIMEOUT = 3.0  # seconds
LISTEN = 3.0  # seconds for each filter to deliver something

add_arguments = run.add_arguments


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    run.verify(settings)
    tasks = f"tasks {', '.join(settings.tasks)}"
    alarms = f"; alarms {', '.join(settings.alarms)}" if settings.alarms else ""
    print(f"ok       the config is valid: node {settings.node}, {tasks}{alarms}")
    asyncio.run(_check_broker(settings))


async def _check_broker(settings: Settings) -> None:
    """Connect with another client id, and publish only on `echo`, which a daemon ignores.

    Like the daemon's, our will is retained and at QoS 1. It clears the echo that we retain.
    """
    broker, topics = Broker.of(settings), Topics(settings.node, settings.sensor_root)
    filters = widest(each for source in sources_of(settings) for each in source.filters)
    contexts = list(settings.context_topics())
    silent, nonce = {*filters, *contexts}, orjson.dumps(token_hex(8))
    echoed, kept, all_delivered = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def on_message(topic: str, payload: bytes, retained: bool) -> None:
        if topic == topics.echo and payload == nonce:
            echoed.set()
            if retained:
                kept.set()
        elif topic in contexts or not topic.startswith(topics.node_prefix):
            silent.difference_update([f for f in silent if topic_matches_sub(f, topic)])
        if not silent:
            all_delivered.set()

    async with connect(broker, on_message=on_message, will=Will(topics.echo, b"")) as link:
        user, _ = broker.login()
        who = f"as {user}" if user else "with no user"
        print(f"ok       connected to {broker} {who}, on MQTT {settings.mqtt_version}")
        await link.subscribe(topics.subscriptions(filters, contexts))
        await link.publish(topics.echo, nonce, qos=1, retain=True)
        await _wait(link, echoed, ECHO_TIMEOUT)
        if not echoed.is_set():
            raise LinkError(topics.undelivered)
        print(f"ok       a message sent on {topics.echo} came back")
        await link.subscribe({topics.echo: 1})  # again, so that the retained message is sent
        await _wait(link, kept, ECHO_TIMEOUT)
        if not kept.is_set():
            raise LinkError(f"the broker did not retain a message on {topics.echo}. {REQUIREMENTS}")
        print("ok       the broker retains messages, and takes QoS 1")
        await _wait(link, all_delivered, LISTEN)
    for each in [*filters, *contexts]:
        if each in silent:
            advice = "If something was sent, check the filter and the broker's ACL"
            print(f"warning  nothing came on {each} in {LISTEN:g} s. {advice}")
        else:
            print(f"ok       {each} delivers")


async def _wait(link: Connection, event: asyncio.Event, seconds: float) -> None:
    """Wait for the event or the timeout, then raise `LinkError` if the connection was lost."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await link.drain()  # raises at once if the broker refuses what we published
            await event.wait()
    await link.watch_until(asyncio.get_running_loop().time())
