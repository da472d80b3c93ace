import asyncio
import socket
import sys

import pytest

from iobt_edge.demo.broker import LOOPBACK, embedded_broker
from iobt_edge.mqtt.connection import Broker, connect
from iobt_edge.protocol import Refusal


async def echo(port=0):
    """Send a message through an embedded broker. Returns what came back, and the port."""
    heard = asyncio.Queue()
    async with (
        asyncio.timeout(30),
        embedded_broker(port) as port,
        connect(
            Broker(LOOPBACK, port), on_message=lambda _, payload, __: heard.put_nowait(payload)
        ) as link,
    ):
        await link.subscribe({"a/#": 0})
        await link.publish("a/b", b"hello")
        return await heard.get(), port


def test_the_broker_carries_messages_and_frees_its_port():
    payload, port = asyncio.run(echo())
    assert payload == b"hello"
    assert asyncio.run(echo(port)) == (b"hello", port)


def test_a_port_in_use_is_a_plain_error():
    with socket.create_server((LOOPBACK, 0)) as taken, pytest.raises(OSError, match="in use"):
        asyncio.run(echo(taken.getsockname()[1]))


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "amqtt.broker", None)
    with pytest.raises(Refusal, match=r"pip install '\.\[demo\]'"):
        asyncio.run(echo())
