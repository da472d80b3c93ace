"""The HTTP server: /healthz for a supervisor, /metrics for Prometheus, and room for the page."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.daemon.pace import Backoff
from iobt_edge.daemon.web.metrics import as_metrics

MAX_CONNECTIONS = 64  # or idle clients could use up the files that the store and the link need
IDLE_TIMEOUT = 75.0  # seconds: a little over the usual longest interval between scrapes

log = structlog.get_logger()


def application(
    health: Callable[[], Mapping[str, Any]], is_turning: Callable[[], bool]
) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if is_turning() else web.Response(status=503)

    async def metrics(_: web.Request) -> web.Response:
        body = as_metrics(health())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/metrics", metrics)])
    return app


async def serve_http(app: web.Application, host: str, port: int) -> None:
    """Serve until cancelled. An address that cannot be had is tried again."""
    quiet = logging.Logger("http")  # aiohttp would log a traceback for each malformed request
    quiet.addHandler(logging.NullHandler())
    runner = web.AppRunner(
        app, access_log=None, logger=quiet, keepalive_timeout=IDLE_TIMEOUT, shutdown_timeout=0.5
    )
    await runner.setup()
    try:
        with closing(await _listen(runner, host, port)):
            log.info("serving HTTP", host=host, port=port)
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
            if lines.spend(loop.time()):
                log.warning("cannot serve HTTP; will try again", port=port, reason=str(error))
        await asyncio.sleep(backoff.after(0))


def _admit(runner: web.AppRunner) -> asyncio.Protocol:
    """A handler for a new connection, at the cost of the oldest if there are too many."""
    assert runner.server is not None
    for oldest in runner.server.connections[: -MAX_CONNECTIONS + 1]:
        if oldest.transport:
            oldest.transport.abort()  # to close would be to wait for a client that may never read
    return runner.server()
