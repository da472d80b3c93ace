"""Lists the nodes on a broker, and finds out which of them are really online.

A retained status may still say online long after a power cut, and the time in it is by another
machine's clock. So a node counts as online only once it publishes something while we listen.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from iobt_edge.cli.ctl.client import fields_in, state_in
from iobt_edge.daemon.topics import ROOT, STATUS_INTERVAL
from iobt_edge.mqtt.connection import Broker, connect

RETAINED_TIMEOUT = 0.5  # seconds without a retained message, after which all have arrived
STALE_AFTER = 2.5 * STATUS_INTERVAL  # seconds of silence, which allows for one lost message
MAX_NODES = 100_000


@dataclass(slots=True)
class _Node:
    status: str | None = None
    status_time: object = None
    cut_off: bool = False
    heard: bool = False  # it has published since we subscribed

    @property
    def in_doubt(self) -> bool:
        return self.status == "online" and not (self.heard or self.cut_off)

    def state(self, use_clock: bool) -> str | None:
        if self.status and self.cut_off:
            return "cut off"
        sent = self.status_time
        recent = isinstance(sent, int | float) and abs(time.time() - sent) < STALE_AFTER
        return "stale" if self.in_doubt and not (use_clock and recent) else self.status


async def list_nodes(broker: Broker, timeout: float) -> dict[str, str]:
    """Each node's state. Only a timeout that is too short for listening makes it use the clocks."""
    nodes: dict[str, _Node] = {}
    got_retained, got_any = asyncio.Event(), asyncio.Event()

    def on_message(topic: str, payload: bytes, retained: bool) -> None:
        _, name, kind = topic.split("/")
        if name not in nodes and len(nodes) >= MAX_NODES:
            return
        node = nodes.setdefault(name, _Node())
        if kind == "link":
            node.cut_off = payload == b"0"
        else:
            node.heard |= not retained
        if kind == "status":
            node.status, node.status_time = state_in(payload), fields_in(payload).get("time")
        got_any.set()
        if retained:
            got_retained.set()

    async with connect(broker, on_message=on_message) as link:
        await link.subscribe({f"{ROOT}/+/{kind}": 0 for kind in ("status", "link", "health")})
        with suppress(TimeoutError):
            async with asyncio.timeout(min(timeout, STALE_AFTER)):
                with suppress(TimeoutError):
                    while True:
                        got_retained.clear()
                        await asyncio.wait_for(got_retained.wait(), RETAINED_TIMEOUT)
                while any(node.in_doubt for node in nodes.values()):
                    got_any.clear()
                    await got_any.wait()
        await link.drain()  # raises if the silence was that of a lost connection
    states = {name: node.state(use_clock=timeout < STALE_AFTER) for name, node in nodes.items()}
    return {name: state for name, state in states.items() if state}
