"""An MQTT broker inside this process, for the demo and for tests."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from iobt_edge.protocol import Refusal

LOOPBACK = "127.0.0.1"


@asynccontextmanager
async def embedded_broker(port: int = 0) -> AsyncIterator[int]:
    """Serve anonymous MQTT 3.1.1 on loopback, and yield the port. Port 0 means any free one."""
    try:
        from amqtt.broker import Broker
    except ModuleNotFoundError:
        advice = "run pip install '.[demo]' in the project's folder, or name a broker with --broker"
        raise Refusal("missing_extra", f"the embedded broker is not installed: {advice}") from None

    logging.getLogger("amqtt").setLevel(logging.ERROR)  # it warns whenever a client leaves
    port = free_port(port)
    listeners = {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": listeners, "plugins": plugins})
    await broker.start()
    try:
        yield port
    finally:
        await broker.shutdown()


def free_port(port: int) -> int:
    """Check that a port is free, or find one for port 0. amqtt does not report what it binds."""
    with socket.create_server((LOOPBACK, port)) as probe:
        return int(probe.getsockname()[1])
