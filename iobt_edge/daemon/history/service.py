"""Writes the site's history in batches, within a budget, and answers questions about it."""

import asyncio
import math
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.history.collector import FrameCollector
from iobt_edge.daemon.history.schedule import WriteSchedule
from iobt_edge.durations import DAY
from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.history import DAMAGED_FILE, HISTORY_FILE
from iobt_edge.history.blocks import Block
from iobt_edge.history.clock import RUN_GAP, HistoryClock, Run
from iobt_edge.history.database import TICKS, HistoryEvent
from iobt_edge.history.outputs import is_output
from iobt_edge.history.renames import Rename
from iobt_edge.history.series import Series
from iobt_edge.history.store import Batch, HistoryStore
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.store.schema import state_folder
from iobt_edge.threads import in_thread

SPAN_IN_RAM = 3600.0  # seconds that are kept when history on disk is switched off
COLLECTION_INTERVAL = 0.25  # seconds of frames that are taken from the engine at once
RECENT_BLOCK = 256  # frames that are read from the engine at once
OFFSET_JITTER = 1e-5  # seconds by which two readings of the clock's offset usually differ, at most
MAX_UNSAVED_EVENTS = 20_000
TIME_DETAILS = ("since", "onset")  # of an event; they are stored as seconds from the event
FAILURES = (sqlite3.Error, OSError, Refusal)

T = TypeVar("T")


class SiteHistory:
    """Its callers give and get Unix times. No failure of it stops the daemon, or costs a label."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        bus: EventBus,
        clock: Callable[[], float] = time.monotonic,
        offset: Callable[[], float] = clock_offset,
    ) -> None:
        """`clock` is the engine's, and `offset` gives Unix time minus that."""
        self.dropped_events = 0
        self._settings, self._engine, self._bus = settings, engine, bus
        self._clock, self._offset = clock, offset
        self._path = state_folder(settings) / HISTORY_FILE
        self._schedule = WriteSchedule(settings.write_budget * 1e6, clock())
        span = settings.history_days * DAY or SPAN_IN_RAM
        path = self._path if settings.history_days else None
        self._store = HistoryStore(path, span, self._schedule.most_written_in(span))
        self._events: list[HistoryEvent] = []
        self._waiting: list[Batch] = []  # each ends with a rename
        self._lock, self._written = asyncio.Lock(), 0
        self._error: str | None = None
        self._failures = ErrorCounter("history cannot be kept")
        collected = min(COLLECTION_INTERVAL / settings.period, settings.history)
        self._collected_at_once = max(int(collected), 1)

    def open(self) -> None:
        """Call it before the engine is restored, so that no frame gets the seq of a stored one."""
        try:
            if not self._settings.history_days:
                self._path.unlink(missing_ok=True)
                self._path.with_name(DAMAGED_FILE).unlink(missing_ok=True)
            self._runs = self._store.open()
        except FAILURES as error:  # writing later, with no known end, would garble what is there
            self._fail(error)
            self._store = HistoryStore(
                None, SPAN_IN_RAM, self._schedule.most_written_in(SPAN_IN_RAM)
            )
            self._runs = []
        self._engine.past.continue_after(self._store.reach.seq, self._store.reach.reading_version)

    def start(self) -> None:
        """Call it once the engine is restored."""
        settings, last = self._settings, self._runs[-1] if self._runs else None
        self._started = last.end + RUN_GAP if last else 0.0
        self._base = self._started - self._clock()
        self._conversion_offset = math.inf  # the clock's offset when `_conversion` was made
        self._collector = FrameCollector(self._engine, settings.tasks, settings.period, self._base)
        self._bus.subscribe(Prediction, self._on_prediction)
        details: dict[str, Any] = {}
        if last:
            since = self._times().to_unix(last.end) - self._offset()
            details = {"after": "stop" if last.stopped else "crash", "since": float(since)}
        self.add_event("start", "", details, urgent=True)

    async def run(self, wait_for_gap: Callable[[], Awaitable[None]]) -> NoReturn:
        try:
            while True:
                await asyncio.sleep(1)
                if self._schedule.is_due(self._clock()):
                    await wait_for_gap()
                    await asyncio.shield(self.write())
        finally:
            await asyncio.shield(self.close())

    async def close(self) -> None:
        self.add_event("stop", "", {})
        await self.write(stopped=True)
        self._store.close()

    async def write(self, stopped: bool = False) -> None:
        async with self._lock:
            await self._write(stopped)

    def add_event(
        self, kind: str, subject: str, details: dict[str, Any], urgent: bool = False
    ) -> None:
        """An `urgent` one is written within seconds, with the frames that led up to it.

        A `since` or an `onset` among its details is on the engine's clock.
        """
        details = _shifted(details, -self._clock())
        if len(self._events) < MAX_UNSAVED_EVENTS:
            self._events.append(HistoryEvent(self._now(), kind, subject, details))
        else:
            self.dropped_events += 1
        if urgent:
            self._schedule.hurry()

    def rename(self, old: str, new: str | None) -> None:
        """Give a sensor or an output another name in all that has been recorded, or drop it."""
        rename = Rename(self._now(), old, new)
        self._waiting.append(Batch(self._run(), self._collector.take(), rename=rename))
        if not is_output(old):
            self._engine.past.drop_recent()
        self._schedule.hurry()

    def health(self) -> dict[str, Any]:
        reach = self._store.reach
        return {
            "ok": self._error is None,
            "error": self._error,
            "on_disk": self._store.path is not None,
            "since": round(self.since, 3),
            "resolution": reach.step or self._settings.period,
            "bytes": reach.size,
            "written_bytes": self._written if self._store.path else 0,
            "dropped_events": self.dropped_events,
            "set_aside": self._store.set_aside,
        }

    @property
    def since(self) -> float:
        """The time of the oldest frame, or of the start if none has been written."""
        start = self._store.reach.start
        return float(self._times().to_unix(self._started if start is None else start))

    async def series(
        self, start: float, end: float, points: int, features: Collection[str] | None = ()
    ) -> Series:
        """Equal spans of time, with every task's outputs and these features; None for all."""
        times, edges = self._times(), np.linspace(start, end, points + 1)
        own = times.from_unix(edges)
        series = await self._read_frames(
            lambda unsaved: self._store.series(own, features, unsaved())
        )
        series.values[times.is_down(edges)] = np.nan
        return replace(series, starts=edges[:-1], ends=edges[1:])

    async def events(
        self,
        start: float = -math.inf,
        end: float = math.inf,
        limit: int = 100,
        kinds: Collection[str] = (),
        subject: str | None = None,
    ) -> list[HistoryEvent]:
        """The latest in a range, oldest first. No `kinds` means any."""
        times = self._times()
        first, last = times.from_unix([start, end]).tolist()

        def matches(event: HistoryEvent) -> bool:
            is_of_kind = not kinds or event.kind in kinds
            return first <= event.time <= last and is_of_kind and subject in (None, event.subject)

        found = await self._read(
            lambda: partial(self._store.events, first, last, kinds, subject, limit)
        )
        found += filter(matches, self._events)
        return [_at(event, float(times.to_unix(event.time))) for event in found[-limit:]]

    async def block_from(self, start: float) -> Block | None:
        """Some frames from this time on, with their predictions."""
        block = await self._stored_from(float(self._times().from_unix(start)))
        return block and self._in_unix_time(block)

    async def blocks_from(self, start: float) -> AsyncIterator[Block]:
        """Every frame from this time on. Those that the engine still has are never thinned."""
        past, cursor = self._engine.past, float(self._times().from_unix(start))
        while True:
            block = None if past.holds(cursor - self._base) else await self._stored_from(cursor)
            if block and (older := block.named.frames.seqs < past.recent().start).any():
                block = replace(block, named=block.named[older])
            elif seqs := past.seqs_from(cursor - self._base)[:RECENT_BLOCK]:
                block = Block(self._collector.read(np.array(seqs)), self._settings.period)
            else:
                return
            yield self._in_unix_time(block)
            cursor = block.end + 2 / TICKS

    def _on_prediction(self, prediction: Prediction) -> None:
        self._collector.note(prediction)
        if self._collector.uncollected >= self._collected_at_once:
            self._collector.collect()

    async def _write(self, stopped: bool = False) -> None:
        """Frames that cannot be written are lost. Events and renames wait for the next attempt."""
        self._waiting.append(Batch(self._run(stopped), self._collector.take(), self._events.copy()))
        allowance = self._schedule.begin_write(self._clock())
        try:
            while self._waiting:
                written = await in_thread(partial(self._store.write, self._waiting[0], allowance))
                del self._events[: len(self._waiting.pop(0).events)]
                self._schedule.spend(written)
                self._written += written
        except Exception as error:
            self._waiting = [replace(each, blocks=list) for each in self._waiting if each.rename]
            self._fail(error)
            return
        if self._store.path or not self._settings.history_days:
            self._error = None

    async def _stored_from(self, cursor: float) -> Block | None:
        return await self._read_frames(
            lambda unsaved: self._store.block_from(cursor, _lazily(unsaved))
        )

    async def _read_frames(self, query: Callable[[Callable[[], list[Block]]], T]) -> T:
        """Run a query in a thread. It is given a function for the frames that are not yet saved."""
        return await self._read(lambda: partial(query, self._collector.peek()))

    async def _read(self, make_query: Callable[[], Callable[[], T]]) -> T:
        """Make a query on the loop, once no write is under way, and run it in a thread."""
        # A thread cannot be cancelled, so the lock must be held until it is done with the file.
        return await asyncio.shield(self._read_with_lock(make_query))

    async def _read_with_lock(self, make_query: Callable[[], Callable[[], T]]) -> T:
        async with self._lock:
            if self._waiting:  # renames apply only to what is stored
                await self._write()
            query = make_query()
            try:
                return await in_thread(query)
            except FAILURES as error:
                self._fail(error)
                raise Refusal("not_saved", f"history cannot be read: {error}") from None

    def _now(self) -> float:
        return self._clock() + self._base

    def _run(self, stopped: bool = False) -> Run:
        return Run(self._started, self._now(), self._offset() - self._base, stopped)

    def _times(self) -> HistoryClock:
        """It is made again only when the system's clock has been stepped."""
        if abs(self._offset() - self._conversion_offset) > OFFSET_JITTER:
            run = self._run()
            self._conversion = HistoryClock([*self._runs, run])
            self._conversion_offset = run.offset + self._base
        return self._conversion

    def _in_unix_time(self, block: Block) -> Block:
        times = self._times().to_unix(block.named.frames.times)
        return replace(block, named=block.named.at_times(times))

    def _fail(self, error: Exception) -> None:
        self._error = f"{self._path}: {error}"
        traceback = {} if isinstance(error, FAILURES) else {"exc_info": error}
        self._failures.add("history", reason=self._error, **traceback)


def _lazily(unsaved: Callable[[], list[Block]]) -> Iterator[Block]:
    yield from unsaved()


def _at(event: HistoryEvent, time: float) -> HistoryEvent:
    return event._replace(time=round(time, 6), details=_shifted(event.details, time))


def _shifted(details: dict[str, Any], by: float) -> dict[str, Any]:
    return details | {key: round(details[key] + by, 6) for key in details.keys() & TIME_DETAILS}
