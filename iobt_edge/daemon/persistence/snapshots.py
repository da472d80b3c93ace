"""Decides when to take a snapshot of the store, and takes it without holding up writes."""

import asyncio
import math
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import structlog

from iobt_edge.durations import DAY
from iobt_edge.store.schema import STATE_FILE, is_damage
from iobt_edge.store.snapshots import FIRST_GAP, Cause, Snapshot, Snapshots, next_due
from iobt_edge.store.store import Store
from iobt_edge.threads import in_thread

PAUSE = 2.0  # seconds without labels or commands after which their effect gets a snapshot
RETRY = 600.0  # seconds to wait after a snapshot has failed

log = structlog.get_logger()


class SnapshotScheduler:
    """Takes a snapshot only after labels or commands, so an idle daemon takes none.

    Its times are seconds of uptime summed over all runs, which no wrong clock can advance.
    """

    def __init__(
        self,
        folder: Path,
        facts: dict[str, Any],
        clock: Callable[[], float],
        on_damage: Callable[[], None],
    ) -> None:
        """What it needs in the next run, it keeps in `facts`, which the writer saves."""
        self.written = 0  # bytes
        self.files = Snapshots(folder)
        self.known: list[Snapshot] = []
        self.error: str | None = None
        self.task: asyncio.Task[None] | None = None  # takes the latest scheduled snapshot
        self._path, self._facts, self._clock = folder / STATE_FILE, facts, clock
        self._on_damage = on_damage
        self._origin = self._retry_at = 0.0
        self._unprotected_since: float | None = None  # the first label that no snapshot has
        self._last_label = self._last_command = math.inf  # reset once a pause has followed
        self._lock = asyncio.Lock()

    def restore(self) -> None:
        """Continue from the uptime at which the last run ended. Call it once `facts` are loaded."""
        self.known = self.files.all()
        newest = max((snapshot.uptime for snapshot in self.known), default=0)
        self._origin = self._clock() - max(self._facts.get("uptime", 0), newest)
        if self._facts.get("labelled_at", -1) >= newest:
            self.note_labels(just_now=False)

    def uptime(self) -> float:
        return self._clock() - self._origin

    def note_labels(self, just_now: bool = True) -> None:
        if self._unprotected_since is None:
            self._unprotected_since = self.uptime()
        self._last_label = self.uptime() if just_now else math.inf

    def note_command(self) -> None:
        self._last_command = self.uptime()

    async def start_if_due(self, writing: bool, overflowing: bool) -> None:
        """Call it before each write, so that the snapshot has what that write might thin out."""
        if self._lock.locked() or self.uptime() < self._retry_at:
            return
        if cause := self._due(self.uptime(), writing, overflowing):
            self._retry_at, opened = math.inf, asyncio.Event()
            if cause.is_automatic:
                self._unprotected_since = None
            self.task = asyncio.create_task(self._take_scheduled(cause, opened))
            await opened.wait()

    async def take(
        self, cause: Cause, keep: Path | None = None, opened: asyncio.Event | None = None
    ) -> Snapshot:
        """`opened` is set once later writes cannot affect the copy. `keep` is not pruned."""
        async with self._lock:
            try:
                store = await in_thread(lambda: Store.frozen(self._path))
                if opened:
                    opened.set()
                snapshot = await in_thread(lambda: self._copy(store, cause, keep))
            except sqlite3.Error as error:
                if is_damage(error):
                    self._on_damage()
                raise
            self.known, self.error = self.files.all(), None
        log.info("snapshot taken", name=snapshot.path.stem)
        return snapshot

    def _copy(self, store: Store, cause: Cause, keep: Path | None) -> Snapshot:
        with closing(store):
            snapshot = self.files.take(store, cause, self.uptime(), keep)
        self.written += snapshot.path.stat().st_size
        return snapshot

    def _due(self, now: float, writing: bool, overflowing: bool) -> Cause | None:
        if paused := not writing and now - self._last_label >= PAUSE:
            self._last_label = math.inf
        first_overflow = overflowing and now - self._facts.get("overflowed_at", -DAY) >= DAY
        if overflowing:  # so that a flood, however long, makes one snapshot of cause FULL
            self._facts["overflowed_at"] = int(now)
        if first_overflow:
            return Cause.FULL
        if self._unprotected_since is not None:
            overdue = writing and now - self._unprotected_since >= FIRST_GAP
            if (paused or overflowing or overdue) and now >= next_due(self.known):
                return Cause.ROUTINE
        if now - self._last_command >= PAUSE:
            self._last_command = math.inf
            return Cause.CHANGED
        return None

    async def _take_scheduled(self, cause: Cause, opened: asyncio.Event) -> None:
        try:
            await self.take(cause, opened=opened)
            self._retry_at = 0.0
        except (sqlite3.Error, OSError) as error:
            self.error = f"no snapshot could be taken: {error}"
            self._retry_at = self.uptime() + RETRY
            self.note_labels(just_now=False)
            log.warning("no snapshot could be taken", reason=str(error))
        finally:
            opened.set()
