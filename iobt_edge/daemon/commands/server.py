"""Requests from the broker, and a response to each."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import structlog

from iobt_edge.control.auth import Authorizer, Priority
from iobt_edge.control.keys import KEY_FILE, make_key, read_key
from iobt_edge.control.nonces import LIFETIME, Nonces
from iobt_edge.control.requests import RequestId, decode_request, salvage_id
from iobt_edge.control.schema import COMMANDS, NONCE, Arguments, LabelArgs, find_command
from iobt_edge.daemon.commands.dispatch import Commands
from iobt_edge.daemon.commands.handlers import Steward
from iobt_edge.daemon.counters import ErrorCounter, RateLimiter
from iobt_edge.daemon.ingest.handler import WAITED
from iobt_edge.daemon.topics import ROOT
from iobt_edge.protocol import MAX_NAME_LENGTH, Label, Refusal, topic_level
from iobt_edge.settings import Settings
from iobt_edge.store.schema import state_folder

MAX_WAITING = {Priority.CHANGE: 256, Priority.SIGNED: 256, Priority.OPEN: 1024}
# Anyone may send requests, so answering them must not take the loop or the link from predictions.
OPEN_REST = 0.002  # seconds after each, at least...
OPEN_SHARE = 0.1  # ...and long enough that they take only this share of the processor
BUSY_BURST, BUSY_INTERVAL = 500, 0.005  # responses to those that found their queue full

log = structlog.get_logger()


class _Waiting(NamedTuple):
    """A refusal waits its turn too, so that a duplicate's cannot overtake the real response."""

    command: str
    id: RequestId | None
    work: Arguments | Refusal


class RequestServer:
    def __init__(
        self,
        settings: Settings,
        load: Callable[[], Settings],
        steward: Steward,
        send: Callable[[str, Mapping[str, Any]], None],
        status: Callable[[], dict[str, Any]],
        teach: Callable[[str, Label], None],
        apply: Callable[[Settings], None],
    ) -> None:
        key_file = state_folder(settings) / KEY_FILE
        _provide_key(key_file)
        self.commands = Commands(settings, load, steward, status, teach, apply)
        self._nonces = Nonces()
        self._gate = Authorizer(
            settings.node, key_file, self._nonces, settings.commands == "signed"
        )
        self._send = send
        self._response_prefix = f"{ROOT}/{settings.node}/response/"
        self._queues = {lane: deque[_Waiting]() for lane in Priority}
        self._stirred = asyncio.Event()
        self._reload_due = False
        self._busy_responses = RateLimiter(BUSY_BURST, BUSY_INTERVAL)
        self._taken = 0
        self._refused = ErrorCounter("request refused")

    def take(self, command: str, payload: bytes, retained: bool, waited: bool = False) -> None:
        """Queue a message from `request/<command>`, which may have `waited`. Never raises."""
        name = command[:MAX_NAME_LENGTH]
        try:
            lane, waiting = self._admit(name, payload, retained, waited)
        except Exception as error:
            lane, waiting = (
                Priority.OPEN,
                _Waiting(name, salvage_id(payload), self._count(name, error)),
            )
        if len(self._queues[lane]) < MAX_WAITING[lane]:
            self._queues[lane].append(waiting)
            self._stirred.set()
        elif lane is Priority.CHANGE or self._busy_responses.spend(time.monotonic()):
            busy = Refusal("busy", "too many requests are waiting, so this one was not run")
            refusal = waiting.work if isinstance(waiting.work, Refusal) else self._count(name, busy)
            self._refuse(waiting, refusal)
        elif not isinstance(waiting.work, Refusal):
            self._count(name, Refusal("busy", "too many requests even to answer"))

    def reload_soon(self) -> None:
        self._reload_due = True
        self._stirred.set()

    def health(self) -> dict[str, Any]:
        return {
            "taken": self._taken,
            "queued": sum(map(len, self._queues.values())),
            "refused": self._refused.counts,
        }

    async def run(self) -> NoReturn:
        while True:
            lane = next((lane for lane in Priority if self._queues[lane]), None)
            if self._reload_due:
                self._reload_due = False
                await self._reload()
            elif lane is None:
                self._stirred.clear()
                await self._stirred.wait()
            else:
                began = time.thread_time()
                await self._answer(self._queues[lane].popleft())
                rest = max(OPEN_REST, (time.thread_time() - began) / OPEN_SHARE)
                await asyncio.sleep(min(rest, 1.0) if lane is Priority.OPEN else 0)

    def _admit(
        self, name: str, payload: bytes, retained: bool, waited: bool
    ) -> tuple[Priority, _Waiting]:
        command = find_command(name)
        request = decode_request(payload)
        lane = self._gate.admit(command, request)  # first: once refused, it must never run later
        if retained:
            raise Refusal("retained", "the request was kept by the broker, and has no known age")
        it = command.validate(request.arguments)
        if waited and isinstance(it, LabelArgs) and it.start is None and it.value is not None:
            raise Refusal("waited", WAITED)
        return lane, _Waiting(name, request.id, it)

    async def _answer(self, waiting: _Waiting) -> None:
        if isinstance(waiting.work, Refusal):
            self._refuse(waiting, waiting.work)
            return
        try:
            if waiting.command == NONCE.name:
                result = {"nonce": self._nonces.issue(), "lifetime": LIFETIME}
            else:
                result = await self.commands.run(COMMANDS[waiting.command], waiting.work)
            self._respond(waiting, ok=True, result=result)
            self._taken += 1
        except Exception as error:
            self._refuse(waiting, self._count(waiting.command, error))

    async def _reload(self) -> None:
        try:
            await self.commands.run(COMMANDS["reload"], Arguments())
        except Refusal as refusal:
            log.error("config not reloaded", reason=str(refusal))
        except Exception as error:
            self._count("reload", error)

    def _refuse(self, waiting: _Waiting, refusal: Refusal) -> None:
        self._respond(waiting, ok=False, error=str(refusal), cause=refusal.cause)

    def _respond(self, waiting: _Waiting, **fields: Any) -> None:
        self._send(
            self._response_prefix + topic_level(waiting.command), {"id": waiting.id} | fields
        )

    def _count(self, command: str, error: Exception) -> Refusal:
        """Anything but a `Refusal` is a defect of ours."""
        if isinstance(error, Refusal):
            self._refused.add(error.cause, command=command, reason=str(error))
            return Refusal(error.cause, str(error))  # its traceback would keep the payload alive
        self._refused.add("internal_error", command=command, exc_info=error)
        return Refusal(
            "internal_error", "the daemon failed on this request; its log has the details"
        )


def _provide_key(path: Path) -> None:
    """Without a key no signed command runs, but all else does."""
    try:
        if not path.exists():
            make_key(path)
            log.info("made a key for signing commands", file=str(path))
        read_key(path)
    except (OSError, Refusal) as error:
        log.error(
            "no key, so no signed commands; run `iobt-edge ctl key rotate`", reason=str(error)
        )
