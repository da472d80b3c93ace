"""The asking side of `request/<command>` and `response/<command>`."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from secrets import token_hex
from typing import Any

import orjson
from paho.mqtt.client import MQTTMessage

from iobt_edge.control.nonces import LIFETIME
from iobt_edge.control.requests import encode_request
from iobt_edge.control.schema import NONCE, Command
from iobt_edge.daemon.topics import ROOT
from iobt_edge.mqtt.connection import Broker, Connection, connect

PATIENCE = 15.0  # seconds to wait for a response
DOUBT = 3.0  # the same, unless the node's status says online. That may be wrong, so we still ask
QUIET = 0.5  # seconds without a retained status, after which the broker has sent them all
MAX_NODES = 100_000


class Declined(Exception):
    """The node answered with an error. Its text is off the network."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


async def ask(
    broker: Broker,
    node: str,
    command: Command,
    arguments: Mapping[str, Any],
    key: bytes | None,
    timeout: float | None,
) -> Any:
    """The command's result. Raises Declined, or TimeoutError with the likely cause.

    Nothing is sent twice: responses are not signed, so a forged error could make us repeat a
    command that did run.
    """
    talk = _Talk(broker, node, key, timeout)
    async with connect(broker, on_message=talk.hear) as link:
        responses = {talk.topic(f"response/{each.name}"): 1 for each in (command, NONCE)}
        await link.subscribe({talk.topic("status"): 1} | responses)
        if command.changes:
            match await talk.exchange(link, NONCE, {}):
                case {"nonce": str(nonce)}:
                    arguments = {**arguments, "nonce": nonce}
        return await talk.exchange(link, command, arguments)


async def list_nodes(broker: Broker, timeout: float | None) -> dict[str, str]:
    """Each node's state, by its retained status. That is stale while its bridge is down."""
    states: dict[str, str] = {}
    cut_off: set[str] = set()
    news = asyncio.Event()

    def hear(message: MQTTMessage) -> None:
        _, node, kind = message.topic.split("/")
        if kind == "link" and message.payload == b"0" and len(cut_off) < MAX_NODES:
            cut_off.add(node)
        elif kind == "status" and (state := _state_in(message)) and len(states) < MAX_NODES:
            states[node] = state
        else:
            return
        if message.retain:
            news.set()

    async with connect(broker, on_message=hear) as link:
        await link.subscribe({f"{ROOT}/+/status": 0, f"{ROOT}/+/link": 0})
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout or PATIENCE):
                while True:
                    news.clear()
                    await asyncio.wait_for(news.wait(), QUIET)
    return states | dict.fromkeys(cut_off & states.keys(), "cut off")


class _Talk:
    """Exchanges with one node, one at a time."""

    def __init__(self, broker: Broker, node: str, key: bytes | None, timeout: float | None) -> None:
        self._broker = broker
        self._node = node
        self._key = key
        self._timeout = timeout
        self._state: str | None = None
        self._id = ""
        self._response: dict[str, Any] = {}
        self._answered = asyncio.Event()

    def topic(self, rest: str) -> str:
        return f"{ROOT}/{self._node}/{rest}"

    def hear(self, message: MQTTMessage) -> None:
        if message.topic == self.topic("status"):
            self._state = _state_in(message)
        elif (fields := _fields_in(message)).get("id") == self._id and not self._answered.is_set():
            self._state, self._response = "online", fields
            self._answered.set()

    async def exchange(
        self, link: Connection, command: Command, arguments: Mapping[str, Any]
    ) -> Any:
        self._id = token_hex(8)
        self._answered.clear()
        request = encode_request(self._node, command.name, {"id": self._id, **arguments}, self._key)
        await link.publish(self.topic(f"request/{command.name}"), request, qos=1)
        answered = await self._answered_within(self._timeout or DOUBT)
        if not answered and not self._timeout and self._state == "online":
            answered = await self._answered_within(PATIENCE - DOUBT)
        if not answered:
            await link.drain()  # which raises if it is the broker that was lost
            raise TimeoutError(self._why_silent(command))
        if self._response.get("ok") is not True:
            raise Declined(str(self._response.get("cause")), str(self._response.get("error")))
        return self._response.get("result")

    async def _answered_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._answered.wait(), seconds)
        return self._answered.is_set()

    def _why_silent(self, command: Command) -> str:
        node, broker = self._node, self._broker
        if command.changes:
            return (
                f"no answer from {node} to {command.name}. It may have run, or may yet within "
                f"{LIFETIME} s: look before you send it again"
            )
        if self._state is None:
            return (
                f"no node {node} is known on {broker}; `iobt-edge ctl nodes` lists those that are"
            )
        if self._state != "online":
            return f"{node} is offline: its daemon is stopped, or cannot reach {broker}"
        return (
            f"no answer from {node}, whose status says online. Check the link to it, and that "
            f"ACLs and bridges pass {self.topic('request/#')} and {self.topic('response/#')}"
        )


def _fields_in(message: MQTTMessage) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(fields := orjson.loads(message.payload), dict):
            return fields
    return {}


def _state_in(message: MQTTMessage) -> str | None:
    state = _fields_in(message).get("state")
    return state if state in ("online", "offline") else None
