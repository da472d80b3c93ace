"""The page's updates. A panel is built once for all viewers, and sent only if it has changed."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

import orjson

from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.web.views.panels import PanelCall

UPDATE_INTERVAL = 0.5  # seconds
MIN_GAP = 0.015  # seconds before a frame in which no panel is built; more than any takes
MAX_CACHED = 256  # panels, however many views are asked for within one interval


class UpdateStream:
    """Viewers pull updates, so nothing is built without one, and nothing queues for a slow one."""

    def __init__(
        self, wait_for_gap: Callable[[float], Awaitable[None]], errors: ErrorCounter
    ) -> None:
        self._wait_for_gap, self._errors = wait_for_gap, errors
        self._cache: dict[PanelCall, bytes] = {}
        self._cached_tick = 0.0

    async def updates(self, panels: Mapping[str, PanelCall]) -> AsyncIterator[bytes]:
        """Lines of JSON. The first has every panel."""
        sent: dict[str, bytes] = {}
        while True:
            changed = {}
            for name, call in panels.items():
                await asyncio.sleep(0)  # incoming messages go first
                await self._wait_for_gap(MIN_GAP)
                if (panel := self._build(call)) and panel != sent.get(name):
                    sent[name], changed[name] = panel, orjson.Fragment(panel)
            yield orjson.dumps(changed, option=orjson.OPT_APPEND_NEWLINE)
            await asyncio.sleep(-time.monotonic() % UPDATE_INTERVAL)

    def _build(self, call: PanelCall) -> bytes:
        """The panel as JSON, or nothing if building it raised."""
        tick = time.monotonic() // UPDATE_INTERVAL
        if tick != self._cached_tick or len(self._cache) >= MAX_CACHED:
            self._cached_tick, self._cache = tick, {}
        if call not in self._cache:
            build, *args = call
            self._cache[call] = b""
            with self._errors.catching("page"):
                self._cache[call] = orjson.dumps(build(*args), option=orjson.OPT_SERIALIZE_NUMPY)
        return self._cache[call]
