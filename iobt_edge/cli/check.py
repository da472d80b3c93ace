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
from iobt_edge.mqtt.connection import Connection, LinkError, connect
from iobt_edge.mqtt.filters import widest
from iobt_edge.settings import Settings

ECHO_TIMEOUT = 3.0  # seconds
LISTEN = 3.0  # seconds for each filter to deliver something

add_arguments = run.add_arguments


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    run.verify(settings)
    print(f"ok       the config is valid: node {settings.node}, tasks {', '.join(settings.tasks)}")
    asyncio.run(_check_broker(settings))


async def _check_broker(settings: Settings) -> None:
    """Connect with another client id and no will. Only an echo is sent, which a daemon ignores."""
    broker, topics = Broker.of(settings), Topics(settings.node, settings.sensor_root)
    filters = widest(each for source in sources_of(settings) for each in source.filters)
    contexts = list(settings.context_topics())
    silent, nonce = {*filters, *contexts}, orjson.dumps(token_hex(8))
    echoed, all_delivered = asyncio.Event(), asyncio.Event()

    def on_message(topic: str, payload: bytes, _retained: bool) -> None:
        if topic == topics.echo and payload == nonce:
            echoed.set()
        elif topic in contexts or not topic.startswith(topics.node_prefix):
            silent.difference_update([f for f in silent if topic_matches_sub(f, topic)])
        if not silent:
            all_delivered.set()

    async with connect(broker, on_message=on_message) as link:
        user, _ = broker.login()
        who = f"as {user}" if user else "with no user"
        print(f"ok       connected to {broker} {who}, on MQTT {settings.mqtt_version}")
        await link.subscribe(topics.subscriptions(filters, contexts))
        await link.publish(topics.echo, nonce, qos=1)
        await _wait(link, echoed, ECHO_TIMEOUT)
        if not echoed.is_set():
            raise LinkError(topics.undelivered)
        print(f"ok       a message sent on {topics.echo} came back")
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
        await asyncio.wait_for(event.wait(), seconds)
    await link.watch_until(asyncio.get_running_loop().time())
