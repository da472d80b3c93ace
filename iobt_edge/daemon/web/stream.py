"""The page's updates. A panel is built once for all viewers, and sent only if it has changed."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

import orjson

from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.web.read_cache import PanelCall, ReadCache, StoredPanel, as_json

UPDATE_INTERVAL = 0.5  # seconds
MIN_GAP = 0.015  # seconds before a frame in which no panel is built; more than any takes
MAX_CACHED = 256  # panels, however many views are asked for within one interval

PanelCalls = Mapping[str, PanelCall | StoredPanel]


class UpdateStream:
    """Viewers pull updates, so nothing is built without one, and nothing queues for a slow one."""

    def __init__(
        self, wait_for_gap: Callable[[float], Awaitable[None]], errors: ErrorCounter
    ) -> None:
        self._wait_for_gap, self._errors = wait_for_gap, errors
        self._reads = ReadCache(errors)
        self._cache: dict[PanelCall, bytes] = {}
        self._cached_tick = 0.0

    async def updates(self, panels: Callable[[], PanelCalls]) -> AsyncIterator[bytes]:
        """Lines of JSON. The first has every panel, but for any that is still being read."""
        sent: dict[str, bytes] = {}
        while True:
            built = await self._build_all(panels)
            changed = {
                name: json for name, json in built.items() if json and json != sent.get(name)
            }
            sent |= changed
            fragments = {name: orjson.Fragment(json) for name, json in changed.items()}
            yield orjson.dumps(fragments, option=orjson.OPT_APPEND_NEWLINE)
            await asyncio.sleep(-time.monotonic() % UPDATE_INTERVAL)

    async def _build_all(self, panels: Callable[[], PanelCalls]) -> dict[str, bytes]:
        """Those from disk come first, so that the others are fresh."""
        await self._wait_for_gap(MIN_GAP)
        try:
            calls = panels()
        except Exception as error:  # the stream ends, so that the page does not pass for live
            self._errors.add("page", exc_info=error)
            raise ConnectionAbortedError from error
        stored = {name: call for name, call in calls.items() if isinstance(call, StoredPanel)}
        built = await self._reads.get(stored)
        for name, call in calls.items():
            if not isinstance(call, StoredPanel):
                await asyncio.sleep(0)  # incoming messages go first
                await self._wait_for_gap(MIN_GAP)
                built[name] = self._build(call)
        return built

    def _build(self, call: PanelCall) -> bytes:
        """The panel as JSON, or nothing if building it raised."""
        tick = time.monotonic() // UPDATE_INTERVAL
        if tick != self._cached_tick or len(self._cache) >= MAX_CACHED:
            self._cached_tick, self._cache = tick, {}
        if call not in self._cache:
            build, *args = call
            self._cache[call] = b""
            with self._errors.catching("page"):
                self._cache[call] = as_json(build(*args))
        return self._cache[call]
