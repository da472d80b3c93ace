"""Validate the config and try the broker, without disturbing a running daemon."""

import argparse
import asyncio
from collections.abc import Callable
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
from iobt_edge.mqtt.publish_parser import Message
from iobt_edge.settings import Settings

ECHO_TIMEOUT = 3.0  # seconds
LISTEN = 3.0  # seconds for each filter to deliver something


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run.add_arguments(parser)


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    run.verify(settings)
    print(f"ok       the config is valid: node {settings.node}, tasks {', '.join(settings.tasks)}")
    asyncio.run(_Trial(settings).run())


class _Trial:
    """It has a client id of its own and no will, and sends only an echo, which a daemon ignores."""

    def __init__(self, settings: Settings) -> None:
        self._broker = Broker.of(settings)
        self._version = settings.mqtt_version
        self._topics = Topics(settings.node, settings.sensor_root)
        self._filters = widest(each for source in sources_of(settings) for each in source.filters)
        self._contexts = list(settings.context_topics())
        self._silent = {*self._filters, *self._contexts}
        self._nonce = orjson.dumps(token_hex(8))
        self._echoed = False
        self._news = asyncio.Event()

    async def run(self) -> None:
        topics = self._topics
        async with connect(self._broker, on_messages=self._hear) as link:
            user, _ = self._broker.login()
            who = f"as {user}" if user else "with no user"
            print(f"ok       connected to {self._broker} {who}, on MQTT {self._version}")
            await link.subscribe(topics.subscriptions(self._filters, self._contexts))
            await link.publish(topics.echo, self._nonce, qos=1)
            await self._wait(link, lambda: self._echoed, ECHO_TIMEOUT)
            if not self._echoed:
                raise LinkError(topics.undelivered)
            print(f"ok       a message sent on {topics.echo} came back")
            await self._wait(link, lambda: not self._silent, LISTEN)
        for each in [*self._filters, *self._contexts]:
            if each in self._silent:
                print(
                    f"warning  nothing came on {each} in {LISTEN:g} s. If something was sent, "
                    "check the filter and the broker's ACL"
                )
            else:
                print(f"ok       {each} delivers")

    async def _wait(self, link: Connection, done: Callable[[], bool], seconds: float) -> None:
        """Raises `LinkError` if the wait was in vain because the link is lost."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not done():
                    self._news.clear()
                    await self._news.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                await link.watch()

    def _hear(self, messages: list[Message]) -> None:
        for topic, payload, _ in messages:
            if topic == self._topics.echo:
                self._echoed |= payload == self._nonce
            elif topic in self._contexts or not topic.startswith(self._topics.node_prefix):
                self._silent = {each for each in self._silent if not topic_matches_sub(each, topic)}
        self._news.set()
