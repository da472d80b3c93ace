"""The page's HTTP routes: its files, its updates and its commands. All need the token."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from iobt_edge.control.schema import Arguments, Command, LabelArgs, find_command
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.web.auth import HEADERS, has_token, is_foreign, locked_out
from iobt_edge.daemon.web.simulation import Simulation
from iobt_edge.daemon.web.stream import PanelCalls, UpdateStream
from iobt_edge.daemon.web.views.panels import Panels
from iobt_edge.daemon.web.views.view import PageView
from iobt_edge.protocol import Refusal
from iobt_edge.threads import in_thread

COMMANDS = (
    "label",
    "labels",
    "take-back",
    "rename-class",
    "forget-class",
    "restore",
    "quarantine",
    "release",
)
MAX_VIEWERS = 16
MAX_COMMAND_BYTES = 16_384
SEND_BUFFER = 2**15  # bytes
WRITE_TIMEOUT = 10.0  # seconds that a viewer may leave an update unread before it is dropped

STATIC = Path(__file__).with_name("static")
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


class PageRoutes:
    def __init__(
        self,
        panels: Panels,
        stream: UpdateStream,
        run: Callable[[Command, Arguments, str], Awaitable[Any]],
        key_file: Path,
        errors: ErrorCounter,
        simulation: Simulation | None = None,
    ) -> None:
        self._panels, self._updates, self._run = panels, stream.updates, run
        self._key_file, self._errors, self._simulation = key_file, errors, simulation
        self._viewers = 0
        self._files = {path.name: path for path in STATIC.iterdir() if path.suffix in TYPES}

    def routes(self) -> list[web.RouteDef]:
        """The last one matches every path, so add these after any others."""
        root = "/page/{token}"
        simulated = [web.post(f"{root}/fault", self._guarded(self._fault))]
        return [
            web.get(root, self._guarded(self._add_slash, linkable=True)),
            web.get(f"{root}/", self._guarded(self._file, linkable=True)),
            web.get(f"{root}/live", self._guarded(self._stream), allow_head=False),
            web.get(f"{root}/static/{{name}}", self._guarded(self._file)),
            web.post(f"{root}/command/{{name}}", self._guarded(self._command)),
            *(simulated if self._simulation else []),
            web.route("*", f"{root}/{{rest:.*}}", self._guarded(self._missing)),
            web.route("*", "/{rest:.*}", self._guarded(self._missing)),
        ]

    def _guarded(self, handle: Handler, linkable: bool = False) -> Handler:
        """Check the token and the origin. Other sites may link to a `linkable` route."""

        async def guarded(request: web.Request) -> web.StreamResponse:
            if not has_token(request, self._key_file):
                return locked_out()
            if is_foreign(request) and not linkable:
                return _refusal(403, "foreign_origin", "another site may not use this page")
            try:
                return await handle(request)
            except Refusal as refusal:
                return _refusal(400, refusal.cause, str(refusal))
            except (ConnectionError, web.HTTPException):
                raise
            except Exception as error:
                self._errors.add("page", exc_info=error)
                return _refusal(500, "internal_error", "the daemon failed; its log has the details")

        return guarded

    async def _missing(self, _: web.Request) -> web.Response:
        return _refusal(404, "not_found", "the page has nothing at this path")

    async def _add_slash(self, request: web.Request) -> web.Response:
        location = f"{request.match_info['token']}/"
        return web.Response(status=308, headers=HEADERS | {"Location": location})

    async def _file(self, request: web.Request) -> web.Response:
        if not (path := self._files.get(request.match_info.get("name", "index.html"))):
            return await self._missing(request)
        return _response(await in_thread(path.read_bytes), TYPES[path.suffix])

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        view = _view(request)
        if self._viewers >= MAX_VIEWERS:
            return _refusal(503, "busy", f"{MAX_VIEWERS} pages are open already; close one")
        unbuffered = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=HEADERS | unbuffered)
        if request.transport:  # or the kernel would take megabytes for a reader that has stalled
            sock = request.transport.get_extra_info("socket")
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
        self._viewers += 1
        try:
            with suppress(ConnectionError, TimeoutError):
                await response.prepare(request)
                async for update in self._updates(lambda: self._panels_for(view)):
                    if not has_token(request, self._key_file):
                        break
                    async with asyncio.timeout(WRITE_TIMEOUT):
                        await response.write(update)
        finally:
            self._viewers -= 1
            if request.transport:
                request.transport.abort()  # close() would wait for a stalled reader
        return response

    def _panels_for(self, view: PageView) -> PanelCalls:
        simulated = {"simulation": (self._simulation.describe,)} if self._simulation else {}
        return {**self._panels.for_view(view), **simulated}

    async def _command(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in COMMANDS:
            raise Refusal("unknown_command", f"the page can only {', '.join(COMMANDS)}")
        command = find_command(name)
        arguments = command.validate(await _fields(request))
        if isinstance(arguments, LabelArgs) and (arguments.end or 0) > time.time():
            # Over MQTT, the rest of such a range is a running label. On the page it is a slip.
            raise Refusal("bad_arguments", "the range ends in the future, by the gateway's clock")
        if self._simulation:
            self._simulation.hand_over()
        return _json({"ok": True, "result": await self._run(command, arguments, "page")})

    async def _fault(self, request: web.Request) -> web.Response:
        assert self._simulation
        match await _fields(request):
            case {"sensor": str(sensor), "fault": str() | None as fault}:
                self._simulation.set_fault(sensor, fault)
                self._simulation.hand_over()
                return _json({"ok": True, "result": None})
        raise Refusal("bad_arguments", 'give a "sensor", and a "fault" or null to mend it')


def _view(request: web.Request) -> PageView:
    try:
        return PageView.model_validate(
            {**request.query, "channel": request.query.getall("channel", [])}
        )
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise Refusal("bad_arguments", f"{error['loc'][0]!s:.40}: {error['msg']}") from None


async def _fields(request: web.Request) -> dict[str, Any]:
    # Browsers allow this type from another origin only after a CORS preflight, which we refuse.
    if request.content_type != "application/json":
        raise Refusal("malformed", "send the arguments as application/json")
    with suppress(orjson.JSONDecodeError, web.HTTPRequestEntityTooLarge):
        body = await request.clone(client_max_size=MAX_COMMAND_BYTES).read()
        if isinstance(fields := orjson.loads(body), dict):
            return fields
    raise Refusal("malformed", f"send a JSON object of at most {MAX_COMMAND_BYTES} bytes")


def _refusal(status: int, cause: str, error: str) -> web.Response:
    return _json({"ok": False, "cause": cause, "error": error}, status)


def _json(fields: dict[str, Any], status: int = 200) -> web.Response:
    return _response(orjson.dumps(fields), "application/json", status)


def _response(body: bytes, kind: str, status: int = 200) -> web.Response:
    return web.Response(
        body=body, status=status, content_type=kind, charset="utf-8", headers=HEADERS
    )
