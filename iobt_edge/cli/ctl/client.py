"""The client side of the `request/<command>` and `response/<command>` topics."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from secrets import token_hex
from typing import Any

import orjson

from iobt_edge.control.nonces import LIFETIME
from iobt_edge.control.requests import encode_request
from iobt_edge.control.schema import IMPORT_BEGIN, IMPORT_PART, NONCE, Command
from iobt_edge.daemon.topics import ROOT
from iobt_edge.mqtt.connection import Broker, Connection, connect
from iobt_edge.protocol import Refusal

TIMEOUT = 15.0  # seconds to wait for a response
SHORT_TIMEOUT = 3.0  # seconds, if the node's status (which may be stale) is not online
LINK_CHECK_INTERVAL = 0.5  # seconds between looks at the connection, while a response is awaited

Ask = Callable[[Command, dict[str, Any]], Awaitable[Any]]


class RequestDeclined(Refusal):
    """The node answered with an error. The text came from the network, so escape it for display."""


class NodeClient:
    """Sends requests to one node, one at a time."""

    def __init__(
        self,
        broker: Broker,
        node: str,
        key: bytes | None,
        timeout: float | None,
        timeout_if_online: float = TIMEOUT,
    ) -> None:
        """`timeout_if_online` holds if no `timeout` is given, for as long as the node is online."""
        self._timeout_if_online = timeout_if_online
        self._broker, self._node, self._key, self._timeout = broker, node, key, timeout
        self._state: str | None = None
        self._id = ""
        self._response: asyncio.Future[dict[str, Any]] | None = None

    async def ask(self, command: Command, arguments: dict[str, Any]) -> Any:
        """Return the result, or raise RequestDeclined, or TimeoutError with the likely cause.

        There are no retries: responses are not signed, so a forged error could otherwise cause
        a command to run twice.
        """
        async with self.connected(command) as ask:
            return await ask(command, arguments)

    @asynccontextmanager
    async def connected(self, *commands: Command) -> AsyncIterator[Ask]:
        """Yield a function like `ask`, which sends any of these commands over one connection."""
        async with connect(self._broker, on_message=self._on_message) as link:
            topics = ["status", *(f"response/{command.name}" for command in (*commands, NONCE))]
            await link.subscribe(dict.fromkeys(map(self._topic, topics), 1))
            yield partial(self._ask, link)

    async def _ask(self, link: Connection, command: Command, arguments: dict[str, Any]) -> Any:
        if command.changes:
            match await self._exchange(link, NONCE, {}):
                case {"nonce": str(nonce)}:
                    arguments = {**arguments, "nonce": nonce}
        return await self._exchange(link, command, arguments)

    def _topic(self, rest: str) -> str:
        return f"{ROOT}/{self._node}/{rest}"

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic == self._topic("status"):
            self._state = state_in(payload)
        elif self._response and (fields := fields_in(payload)).get("id") == self._id:
            self._state = "online"
            with suppress(asyncio.InvalidStateError):  # only the first response counts
                self._response.set_result(fields)

    async def _exchange(self, link: Connection, command: Command, arguments: dict[str, Any]) -> Any:
        self._id, self._response = token_hex(8), asyncio.Future()
        request = encode_request(self._node, command.name, {"id": self._id, **arguments}, self._key)
        await link.publish(self._topic(f"request/{command.name}"), request, qos=1)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._timeout or SHORT_TIMEOUT):
                await link.drain()  # raises at once if the broker refuses the request
                await asyncio.wait([self._response])
        deadline = time.monotonic() + self._timeout_if_online - SHORT_TIMEOUT
        while not (self._response.done() or self._timeout) and self._state == "online":
            await link.drain()
            if (left := deadline - time.monotonic()) <= 0:
                break
            await asyncio.wait([self._response], timeout=min(left, LINK_CHECK_INTERVAL))
        if not self._response.done():
            await link.drain()  # raises if the cause is a lost connection to the broker
            raise TimeoutError(self._why_silent(command))
        response = self._response.result()
        if response.get("ok") is not True:
            raise RequestDeclined(str(response.get("cause")), str(response.get("error")))
        return response.get("result")

    def _why_silent(self, command: Command) -> str:
        node, broker = self._node, self._broker
        if command.changes and command not in (IMPORT_BEGIN, IMPORT_PART):
            risk = f"It may have run, or may yet within {LIFETIME} s: look before you send it again"
            return f"no answer from {node} to {command.name}. {risk}"
        if self._state is None:
            advice = "`iobt-edge ctl nodes` lists those that are"
            return f"no node {node} is known on {broker}; {advice}"
        if self._state != "online":
            return f"{node} is offline: its daemon is stopped, or cannot reach {broker}"
        return (
            f"no answer from {node}, whose last status said online. `iobt-edge ctl nodes` shows "
            "whether that is stale. Check the link to it, and that "
            f"ACLs and bridges pass {self._topic('request/#')} and {self._topic('response/#')}"
        )


def fields_in(payload: bytes) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(fields := orjson.loads(payload), dict):
            return fields
    return {}


def state_in(payload: bytes) -> str | None:
    state = fields_in(payload).get("state")
    return state if state in ("online", "offline") else None
