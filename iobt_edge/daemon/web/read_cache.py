"""Panels that are read from disk. Viewers share each read, and none waits long for one."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.protocol import Refusal

PATIENCE = 0.15  # seconds that an update waits for its reads; else a later one has them
REST_RATIO = 40  # a panel is not read again for this many times as long as its last read took
MAX_REST = 5.0  # seconds, since a read may have spent its time waiting for a lock
MAX_READING = 8  # panels at once
MAX_KEPT = 128  # panels: several for each viewer that there can be

PanelCall = tuple[Any, ...]  # a function and its arguments, which are also its cache key


@dataclass(frozen=True, slots=True)
class StoredPanel:
    """It is read again once its `revision` has changed, or it is `max_age` seconds old."""

    call: PanelCall  # of an async function
    max_age: float
    revision: int


@dataclass(slots=True)
class _Entry:
    json: bytes = b""
    revision: int = -1
    read_at: float = -math.inf
    rests_until: float = -math.inf


def as_json(panel: object) -> bytes:
    return orjson.dumps(panel, option=orjson.OPT_SERIALIZE_NUMPY)


class ReadCache:
    def __init__(self, errors: ErrorCounter) -> None:
        self._errors = errors
        self._entries: dict[PanelCall, _Entry] = {}  # least recently wanted first
        self._reading: set[asyncio.Task[None]] = set()

    async def get(self, panels: Mapping[str, StoredPanel]) -> dict[str, bytes]:
        """The latest JSON of each panel; nothing until it has been read once."""
        entries = {name: self._entry(panel.call) for name, panel in panels.items()}
        begun = [self._read_if_due(panels[name], entry) for name, entry in entries.items()]
        if any(begun):
            await asyncio.wait(self._reading, timeout=PATIENCE)
        return {name: entry.json for name, entry in entries.items()}

    def _entry(self, call: PanelCall) -> _Entry:
        entry = self._entries[call] = self._entries.pop(call, _Entry())
        if len(self._entries) > MAX_KEPT:
            del self._entries[next(iter(self._entries))]
        return entry

    def _read_if_due(self, panel: StoredPanel, entry: _Entry) -> bool:
        now = time.monotonic()
        outdated = entry.revision != panel.revision or now - entry.read_at >= panel.max_age
        if due := outdated and now >= entry.rests_until and len(self._reading) < MAX_READING:
            entry.revision, entry.read_at, entry.rests_until = panel.revision, now, math.inf
            # A task of its own, since a read must go on in its thread if the viewer leaves.
            self._reading.add(reading := asyncio.create_task(self._read(panel.call, entry)))
            reading.add_done_callback(self._reading.remove)
        return due

    async def _read(self, call: PanelCall, entry: _Entry) -> None:
        read, *args = call
        try:
            entry.json = as_json(await read(*args))
            rest = min(REST_RATIO * (time.monotonic() - entry.read_at), MAX_REST)
        except Exception as error:
            if not isinstance(error, Refusal):
                self._errors.add("page", exc_info=error)
            why = str(error) if isinstance(error, Refusal) else "the daemon's log has the details"
            entry.json, entry.read_at, rest = as_json({"error": why}), -math.inf, MAX_REST
        entry.rests_until = time.monotonic() + rest
