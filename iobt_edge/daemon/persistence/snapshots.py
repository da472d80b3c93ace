"""When snapshots are taken."""

import asyncio
import math
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import structlog

from iobt_edge.store.schema import STATE_FILE
from iobt_edge.store.snapshots import (
    AUTOMATIC,
    DAY,
    FIRST_GAP,
    Cause,
    Snapshot,
    Snapshots,
    next_due,
)
from iobt_edge.store.store import Store
from iobt_edge.threads import in_thread

PAUSE = 2.0  # seconds after the last label or command, at which what they did is worth a snapshot
RETRY = 600.0

log = structlog.get_logger()


class SnapshotScheduler:
    """Takes a snapshot only when something else is being written, so an idle daemon takes none.

    Times are the daemon's running time.
    """

    def __init__(self, folder: Path, age: Callable[[], float], facts: dict[str, Any]) -> None:
        """What it must know in the next run, it keeps in `facts`."""
        self.snapshots = Snapshots(folder)
        self.known = self.snapshots.all()
        self.error: str | None = None
        self._path, self._age, self._facts = folder / STATE_FILE, age, facts
        self._exposed: float | None = None  # since when labels have been in no snapshot
        self._labelled = self._changed = math.inf  # when each last was, until its pause is seen
        self._retry = 0.0
        self._turn = asyncio.Lock()
        self._developing: asyncio.Task[None] | None = None

    @property
    def sheltered(self) -> int:
        """The last example that an automatic snapshot holds."""
        return int(self._facts.get("last_snapshotted_id", 0))

    def note_labels(self, just_now: bool = True) -> None:
        self._exposed = self._age() if self._exposed is None else self._exposed
        self._labelled = self._age() if just_now else math.inf

    def note_command(self) -> None:
        self._changed = self._age()

    async def consider(self, writing: bool, overflowing: bool) -> None:
        """Call it before each write, so that the snapshot lacks what comes next."""
        if self._turn.locked() or self._age() < self._retry:
            return
        if cause := self._cause(self._age(), writing, overflowing):
            self._retry, frozen = math.inf, asyncio.Event()
            self._exposed = None if cause in AUTOMATIC else self._exposed
            self._developing = asyncio.create_task(self._take_unasked(cause, frozen))
            await frozen.wait()

    def _cause(self, now: float, writing: bool, overflowing: bool) -> Cause | None:
        if paused := not writing and now - self._labelled >= PAUSE:
            self._labelled = math.inf
        onset = overflowing and now - self._facts.get("overflowed_at", -DAY) >= DAY
        if overflowing:  # so a flood, however long, makes one such snapshot
            self._facts["overflowed_at"] = int(now)
        if self._exposed is not None:
            if onset:
                return Cause.FULL
            ripe = paused or overflowing or (writing and now - self._exposed >= FIRST_GAP)
            if ripe and now >= next_due(self.known):
                return Cause.ROUTINE
        if now - self._changed >= PAUSE:
            self._changed = math.inf
            return Cause.CHANGED
        return None

    async def take(
        self, cause: Cause, spared: Path | None = None, frozen: asyncio.Event | None = None
    ) -> Snapshot:
        """Writes may go on once the store is `frozen`."""
        async with self._turn:
            store = await in_thread(lambda: Store.frozen(self._path))
            if frozen:
                frozen.set()

            def copy() -> tuple[Snapshot, int]:
                with closing(store):
                    last_id = store.journal.last_id()
                    return self.snapshots.take(store, cause, self._age(), spared), last_id

            snapshot, last_id = await in_thread(copy)
            if cause in AUTOMATIC:
                self._facts["last_snapshotted_id"] = last_id
            self.known, self.error = self.snapshots.all(), None
        log.info("snapshot taken", name=snapshot.path.stem)
        return snapshot

    async def _take_unasked(self, cause: Cause, frozen: asyncio.Event) -> None:
        try:
            await self.take(cause, frozen=frozen)
            self._retry = 0.0
        except (sqlite3.Error, OSError) as error:
            self.error, self._retry = f"no snapshot could be taken: {error}", self._age() + RETRY
            self.note_labels(just_now=False)
            log.warning("no snapshot could be taken", reason=str(error))
        finally:
            frozen.set()
