"""Takes requests from the broker, checks their signatures, and responds to each."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import structlog

from iobt_edge.control.auth import Authorizer, Priority
from iobt_edge.control.keys import make_key, read_key
from iobt_edge.control.requests import (
    MAX_REQUEST_BYTES,
    RequestId,
    decode_request,
    salvage_id,
    size_limit,
)
from iobt_edge.control.schema import COMMANDS, Arguments, LabelArgs, find_command
from iobt_edge.daemon.bus import ControlMessage, EventBus
from iobt_edge.daemon.commands.runner import CommandRunner, Json
from iobt_edge.daemon.counters import ErrorCounter, RateLimiter
from iobt_edge.daemon.ingest.handler import WAITED
from iobt_edge.daemon.topics import RELEASE_BUTTON, Topics
from iobt_edge.formats.payloads import check_size, parse
from iobt_edge.protocol import MAX_NAME_LENGTH, Refusal

MAX_WAITING = {Priority.CHANGE: 256, Priority.SIGNED: 256, Priority.OPEN: 1024}
# Anyone may send unsigned requests, so they are throttled to leave room for predictions.
MIN_OPEN_PAUSE = 0.002  # seconds after each
MAX_OPEN_SHARE = 0.1  # of the processor
BUSY_BURST, BUSY_INTERVAL = 500, 0.005  # the rate limit on "busy" responses, in seconds

Send = Callable[[str, Json], None]  # takes a topic and a response
log = structlog.get_logger()


class _QueuedRequest(NamedTuple):
    """A refusal is queued too, so that a duplicate's cannot overtake the original's response."""

    command: str
    id: RequestId | None
    work: Arguments | Refusal


def _pressed_release(message: ControlMessage) -> _QueuedRequest:
    """It has no nonce, so it must have come straight from its sender."""
    if message.retained or message.waited:
        cause = "retained" if message.retained else "waited"
        raise Refusal(cause, "the press was kept by the broker, and has no known age")
    check_size(message.payload, MAX_REQUEST_BYTES)
    if not isinstance(fields := parse(message.payload), dict):
        raise Refusal("malformed", 'a press is a JSON map, as in {"sensor": "door"}')
    return _QueuedRequest("release", None, COMMANDS["release"].validate(fields))


class RequestServer:
    def __init__(
        self, commands: CommandRunner, key_file: Path, topics: Topics, bus: EventBus, send: Send
    ) -> None:
        self._commands, self._key_file, self._topics, self._send = commands, key_file, topics, send
        needs_signature = commands.settings.commands == "signed"
        self._has_buttons = commands.settings.home_assistant and not needs_signature
        self._authorizer = Authorizer(topics.node, key_file, commands.nonces, needs_signature)
        self._queues = {priority: deque[_QueuedRequest]() for priority in Priority}
        self._arrived = asyncio.Event()
        self._busy_responses = RateLimiter(BUSY_BURST, BUSY_INTERVAL)
        self._taken, self._refused = 0, ErrorCounter("request refused")
        bus.subscribe(ControlMessage, self._on_message)

    def provide_key(self) -> None:
        """Make the signing key if there is none. If that fails, only signed commands are lost."""
        try:
            if not self._key_file.exists():
                make_key(self._key_file)
                log.info("made a key for signing commands", file=str(self._key_file))
            read_key(self._key_file)
        except (OSError, Refusal) as error:
            advice = "run `iobt-edge ctl key rotate`"
            log.error(f"no key, so no signed commands; {advice}", reason=str(error))

    def health(self) -> Json:
        queued = sum(map(len, self._queues.values()))
        return {"taken": self._taken, "queued": queued, "refused": self._refused.counts}

    async def run(self) -> NoReturn:
        while True:
            if priority := next((each for each in Priority if self._queues[each]), None):
                began = time.thread_time()
                await self._serve(self._queues[priority].popleft())
                pause = max(MIN_OPEN_PAUSE, (time.thread_time() - began) / MAX_OPEN_SHARE)
                await asyncio.sleep(min(pause, 1.0) if priority is Priority.OPEN else 0)
            else:
                self._arrived.clear()
                await self._arrived.wait()

    async def reload(self) -> None:
        """Run `reload` for a SIGHUP, which has only the log to respond to."""
        try:
            await self._commands.run(COMMANDS["reload"], Arguments())
        except Refusal as refusal:
            log.error("config not reloaded", reason=str(refusal))
        except Exception as error:
            self._count("reload", error)

    def _on_message(self, message: ControlMessage) -> None:
        if not f"{message.topic}/".startswith(prefix := self._topics.request_prefix):
            return
        name = message.topic[len(prefix) :][:MAX_NAME_LENGTH]
        try:
            priority, request = self._admit(name, message)
        except Exception as error:
            priority = Priority.OPEN
            request = _QueuedRequest(name, salvage_id(message.payload), self._count(name, error))
        if len(self._queues[priority]) < MAX_WAITING[priority]:
            self._queues[priority].append(request)
            self._arrived.set()
            return
        busy = Refusal("busy", "too many requests are waiting, so this one was not run")
        refusal = request.work if isinstance(request.work, Refusal) else self._count(name, busy)
        if priority is Priority.CHANGE or self._busy_responses.allow(time.monotonic()):
            self._refuse(request, refusal)

    def _admit(self, name: str, message: ControlMessage) -> tuple[Priority, _QueuedRequest]:
        if name == RELEASE_BUTTON and self._has_buttons:
            return Priority.CHANGE, _pressed_release(message)
        command = find_command(name)
        request = decode_request(message.payload, size_limit(command))
        # This spends the nonce first, so that a request refused below can never be replayed.
        priority = self._authorizer.admit(command, request)
        if message.retained:
            raise Refusal("retained", "the request was kept by the broker, and has no known age")
        args = command.validate(request.arguments)
        labels_now = isinstance(args, LabelArgs) and args.start is None and args.value is not None
        if message.waited and labels_now:
            raise Refusal("waited", WAITED)
        return priority, _QueuedRequest(name, request.id, args)

    async def _serve(self, request: _QueuedRequest) -> None:
        if isinstance(request.work, Refusal):
            self._refuse(request, request.work)
            return
        try:
            result = await self._commands.run(COMMANDS[request.command], request.work)
            self._respond(request, ok=True, result=result)
            self._taken += 1
        except Exception as error:
            self._refuse(request, self._count(request.command, error))

    def _refuse(self, request: _QueuedRequest, refusal: Refusal) -> None:
        self._respond(request, ok=False, error=str(refusal), cause=refusal.cause)

    def _respond(self, request: _QueuedRequest, **fields: Any) -> None:
        self._send(self._topics.response(request.command), {"id": request.id} | fields)

    def _count(self, command: str, error: Exception) -> Refusal:
        return self._refused.add_refusal(error, "request", command=command)
