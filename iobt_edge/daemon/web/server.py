"""The HTTP server: /healthz for a supervisor, /metrics for Prometheus, and the page."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.daemon.session import Backoff

MAX_CONNECTIONS = 64  # or idle clients could use up the files that the store and MQTT need
IDLE_TIMEOUT = 75.0  # seconds: a little over the usual longest interval between scrapes

log = structlog.get_logger()


async def serve_http(
    address: tuple[str, int],
    metrics: Handler,
    is_alive: Callable[[], bool],
    page: list[web.RouteDef],
) -> None:
    """Serve until cancelled. If the address is in use, keep trying."""

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if is_alive() else web.Response(status=503)

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/metrics", metrics), *page])
    quiet = logging.Logger("http")  # aiohttp would log a traceback for each malformed request
    quiet.addHandler(logging.NullHandler())
    runner = web.AppRunner(
        app, access_log=None, logger=quiet, keepalive_timeout=IDLE_TIMEOUT, shutdown_timeout=0.5
    )
    await runner.setup()
    try:
        with closing(await _listen(runner, *address)):
            log.info("serving HTTP", host=address[0], port=address[1])
            await asyncio.Event().wait()
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> asyncio.Server:
    loop, backoff = asyncio.get_running_loop(), Backoff()
    lines = RateLimiter(burst=1, interval=3600.0)
    while True:
        try:
            return await loop.create_server(lambda: _admit(runner), host, port)
        except OSError as error:
            if lines.allow(loop.time()):
                log.warning("cannot serve HTTP; will try again", port=port, reason=str(error))
        await asyncio.sleep(backoff.after(0))


def _admit(runner: web.AppRunner) -> asyncio.Protocol:
    """A handler for a new connection. If there are too many, the oldest is dropped."""
    assert runner.server is not None
    for oldest in runner.server.connections[: -MAX_CONNECTIONS + 1]:
        if oldest.transport:
            oldest.transport.abort()  # close() would wait for a client that may never read
    return runner.server()
