"""Updates for viewers: each part is built once a beat, and sent only if it has changed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping

import orjson

from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.web.views.panels import Recipe

BEAT = 0.5  # seconds
RIGHT_OF_WAY = 0.015  # seconds before a frame in which no part is begun; more than any takes
MAX_KEPT = 256  # parts, however many views are asked for within one beat


class Live:
    """Viewers pull. So nothing is built with none, and nothing queues for one that is slow."""

    def __init__(self, next_frame: Callable[[], float], errors: ErrorCounter) -> None:
        self._next_frame, self._errors = next_frame, errors
        self._beat = 0.0
        self._built: dict[Recipe, bytes] = {}

    async def updates(self, recipes: Mapping[str, Recipe]) -> AsyncIterator[bytes]:
        """Lines of JSON. The first has every part."""
        sent: dict[str, bytes] = {}
        while True:
            changed = {}
            for name, recipe in recipes.items():
                await self._give_way()
                if (part := self._part(recipe)) and part != sent.get(name):
                    sent[name], changed[name] = part, orjson.Fragment(part)
            yield orjson.dumps(changed, option=orjson.OPT_APPEND_NEWLINE)
            await asyncio.sleep(-time.monotonic() % BEAT)

    async def _give_way(self) -> None:
        """To messages, and to a frame that is nearly due: its prediction must not wait for us."""
        wait = self._next_frame() - time.monotonic()
        await asyncio.sleep(wait if wait < RIGHT_OF_WAY else 0)

    def _part(self, recipe: Recipe) -> bytes:
        """Empty if a defect kept it from being built."""
        if (beat := time.monotonic() // BEAT) != self._beat or len(self._built) >= MAX_KEPT:
            self._beat, self._built = beat, {}
        if (part := self._built.get(recipe)) is None:
            build, *arguments = recipe
            try:
                part = orjson.dumps(build(*arguments), option=orjson.OPT_SERIALIZE_NUMPY)
            except Exception as error:
                self._errors.add("page", exc_info=error)
                part = b""
            self._built[recipe] = part
        return part
