"""When snapshots are taken."""

import asyncio
import math
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import structlog

from iobt_edge.daemon.threads import in_thread
from iobt_edge.store.database import STATE_FILE
from iobt_edge.store.snapshots import FIRST_GAP, Cause, Snapshot, Snapshots, next_due
from iobt_edge.store.store import Store

PAUSE = 2.0  # seconds without a label, after which what was taught is worth a snapshot
RETRY = 600.0

log = structlog.get_logger()


class Photographer:
    """Takes a snapshot only when something else is being written, so an idle daemon takes none.

    Times are the daemon's running time.
    """

    def __init__(self, folder: Path, age: Callable[[], float]) -> None:
        self.snapshots = Snapshots(folder)
        self.known = self.snapshots.all()
        self.error: str | None = None
        self._path, self._age = folder / STATE_FILE, age
        self._exposed: float | None = None  # since when labels have been in no snapshot
        self._labelled = math.inf  # when the last label came, until its pause has been seen
        self._retry = 0.0
        self._turn = asyncio.Lock()
        self._developing: asyncio.Task[None] | None = None

    @property
    def behind(self) -> bool:
        """Whether there are labels that no automatic snapshot holds."""
        return self._exposed is not None

    def note_labels(self, just_now: bool = True) -> None:
        self._exposed = self._age() if self._exposed is None else self._exposed
        self._labelled = self._age() if just_now else math.inf

    async def consider(self, writing: bool, overflowing: bool) -> None:
        """Call it before each write, so that the snapshot lacks what comes next."""
        now, cause = self._age(), Cause.FULL if overflowing else Cause.ROUTINE
        if paused := not writing and now - self._labelled >= PAUSE:
            self._labelled = math.inf
        if self._exposed is None or self._turn.locked() or now < self._retry:
            return
        ripe = paused or overflowing or (writing and now - self._exposed >= FIRST_GAP)
        if overflowing and now < next_due(self.known, cause):
            cause = Cause.ROUTINE
        if ripe and now >= next_due(self.known, cause):
            self._exposed, self._retry = None, math.inf
            frozen = asyncio.Event()
            self._developing = asyncio.create_task(self._take_unasked(cause, frozen))
            await frozen.wait()

    async def take(
        self, cause: Cause, spared: Path | None = None, frozen: asyncio.Event | None = None
    ) -> Snapshot:
        """Writes may go on once the store is `frozen`."""
        async with self._turn:
            store = await in_thread(lambda: Store.frozen(self._path))
            if frozen:
                frozen.set()

            def copy() -> Snapshot:
                with closing(store):
                    return self.snapshots.take(store, cause, self._age(), spared)

            snapshot = await in_thread(copy)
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
