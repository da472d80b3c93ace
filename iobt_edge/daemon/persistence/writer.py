"""Keeps the engine's state on disk, without blocking the loop or wearing out the disk.

Labels and operators' decisions are written within a second, except that a label which has run for
over a minute is written in batches. All other writes are charged to a daily budget: a confirmed
fault is written at once, and the rest in rare batches.
"""

import asyncio
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import structlog

from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.persistence.rebuilding import rebuild, stored_examples
from iobt_edge.daemon.persistence.records import records_differ
from iobt_edge.daemon.persistence.snapshots import SnapshotScheduler
from iobt_edge.durations import DAY
from iobt_edge.engine import Engine
from iobt_edge.journal import Contradicted, Entry, Examples, Masked, SensorRecord
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.store.marks import Relearning
from iobt_edge.store.recovery import count_set_aside, read_store
from iobt_edge.store.schema import STATE_FILE, state_folder
from iobt_edge.store.snapshots import Cause, Snapshot
from iobt_edge.store.store import Store
from iobt_edge.store.write_buffer import WriteBudget, WriteBuffer
from iobt_edge.store.writer import StoreWriter
from iobt_edge.threads import in_thread

WRITE_INTERVAL = 0.75  # seconds, which leaves a slow card over a second for each write
FIRST_REFERENCE = 600.0  # seconds of frames until trust's reference is saved; then 4 times as long
MIN_FREE = 1 << 20  # bytes, below which the disk counts as full
DISK_ERRORS = (sqlite3.Error, OSError)

T = TypeVar("T")
log = structlog.get_logger()


class StateWriter:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        bus: EventBus,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings, self._engine, self._bus, self._clock = settings, engine, bus, clock
        self._folder = state_folder(settings)
        self.facts: dict[str, Any] = {}  # small values that are saved with every write
        self.snapshots = SnapshotScheduler(self._folder, self.facts, clock, self._recover)
        self.store = StoreWriter(self._folder, settings)
        self._buffer = WriteBuffer(settings.write_budget * 1e6, clock())
        self._budget = WriteBudget(settings.write_budget * 1e6, clock())
        self._lock = asyncio.Lock()
        self._error: str | None = None
        self._failures = ErrorCounter("the state cannot be saved; will try again")
        self._unsaved_command = self._write_requested = False
        self._saved_records: Sequence[SensorRecord] = ()
        self._reference_due = FIRST_REFERENCE
        bus.subscribe(Entry, lambda entry: self._buffer.take(entry, clock_offset(), clock()))

    def restore(self) -> None:
        """Restore the engine from the store, and publish each sensor's state. Call it first."""
        try:
            read_store(self._folder, self._restore_from)
        except DISK_ERRORS as error:
            if (path := self._folder / STATE_FILE).exists():  # going on would ignore its labels
                raise OSError(f"cannot read {path}: {error}") from None
            self._fail(error)
        self.snapshots.restore()
        # The engine's progress at the last write, and at the last write of the reference.
        self._saved = self._saved_reference = self._engine.progress()
        self._saved_records = self._engine.save(clock_offset()).sensors or ()
        self._bus.publish(*(status.change for status in self._engine.sensors()))

    async def run(self, wait_for_gap: Callable[[], Awaitable[None]]) -> NoReturn:
        try:
            while True:
                await asyncio.sleep(WRITE_INTERVAL)
                await wait_for_gap()
                await asyncio.shield(self.save_if_due())
        finally:
            await asyncio.shield(self.close())

    def request_write(self) -> None:
        """Have `facts` written within a second, or else as soon as the budget allows."""
        self._write_requested = True

    def check_room(self) -> None:
        """Refuse a label if too much is waiting for the disk."""
        if self._buffer.is_full:
            why = self._error or "labels are arriving faster than the disk takes them"
            raise Refusal("not_saved", f"the label could not be kept: {why}")

    def health(self) -> dict[str, Any]:
        free = shutil.disk_usage(self._folder).free if self._folder.is_dir() else 0
        error = self._error or self.snapshots.error
        error = "the disk is full, or the state folder is gone" if free < MIN_FREE else error
        return {
            "ok": error is None,
            "error": error,
            "frames": sum(self.store.sizes.values()),
            "unsaved": sum(map(len, self._buffer.examples())),
            "lost": self._buffer.lost,
            "written_bytes": self.store.written + self.snapshots.written,
            "free_bytes": free,
            "snapshots": len(self.snapshots.known),
            "set_aside": count_set_aside(self._folder),
        }

    async def flush(self) -> bool:
        """Save a command's effect now. If that fails, return False and keep trying."""
        self.snapshots.note_command()
        async with self._lock:
            self._unsaved_command = True
            return await self._write_all()

    async def flush_or_refuse(self) -> None:
        async with self._lock:
            if not await self._write_all():
                raise Refusal("not_saved", f"nothing was changed: {self._error}")

    async def snapshot(self, cause: Cause, keep: Path | None = None) -> Snapshot:
        await self.flush_or_refuse()
        try:
            return await self.snapshots.take(cause, keep)
        except DISK_ERRORS as error:
            why = f"nothing was done, as no snapshot could be taken: {error}"
            raise Refusal("not_saved", why) from None

    async def undo_snapshot(self, keep: Path | None = None) -> str:
        """Take a snapshot before a command deletes something, and return its name."""
        return (await self.snapshot(Cause.UNDO, keep)).path.stem

    async def read(self, query: Callable[[Store, Sequence[Examples]], T]) -> T:
        """Run a query on the store and on the examples that wait to be written to it."""

        def work() -> T:
            with self.store.transaction() as store:
                return query(store, unsaved)

        async with self._lock:
            unsaved = self._buffer.examples()
            try:
                return await in_thread(work)
            except DISK_ERRORS as error:
                raise Refusal("not_saved", f"the store cannot be read: {error}") from None

    async def amend(
        self,
        change: Callable[[Store], T],
        tasks: Sequence[str],
        edit_engine: Callable[[], None] | None = None,
    ) -> T:
        """Change the journal, and rebuild these tasks from it. If that fails, nothing changes.

        `edit_engine` is called between the two, and what it does to trust is saved. Frames go on
        throughout. A shutdown waits, since its last write would commit half of the change.
        """
        await self.flush_or_refuse()
        return await asyncio.shield(self._amend(change, tasks, edit_engine))

    async def _amend(
        self,
        change: Callable[[Store], T],
        tasks: Sequence[str],
        edit_engine: Callable[[], None] | None,
    ) -> T:
        def work() -> tuple[T, set[Relearning]]:
            with self.store.transaction() as store:
                store.verify()
                before, outcome = store.journal.marks.relearnings(), change(store)
                store.note_amendment()
                self.store.sizes = Counter(store.journal.sizes())
                return outcome, before ^ store.journal.marks.relearnings()

        async with self._lock:
            try:
                outcome, relearnings = await in_thread(work)
            except DISK_ERRORS as error:
                raise Refusal("not_saved", f"nothing was changed: {error}") from None
            self.snapshots.note_command()
            if edit_engine:
                edit_engine()
            with self.store.transaction() as store:
                journal = store, self._buffer.entries
                async for event in rebuild(
                    self._engine, self._settings, *journal, tasks, relearnings
                ):
                    self._bus.publish(event)
            if relearnings or edit_engine:
                self._unsaved_command = True
                await self._write(required=True, reference=True)
        return outcome

    async def save_if_due(self) -> None:
        async with self._lock:
            buffer, progress, now = self._buffer, self._engine.progress(), self._clock()
            budget = self._budget.left(now)
            faults_changed = progress.faulty != self._saved.faulty
            outdated = progress.listened >= self._reference_due and self._has_new_readings()
            reference = (faults_changed or outdated) and budget > 2 * progress.reference_bytes
            optional = faults_changed or reference or any(map(_is_budgeted, buffer.entries))
            optional |= self._write_requested
            records = False
            if budget > 0 and now >= buffer.batch_due:
                buffer.close_batch(now)
                records = self._records_are_outdated()
                optional |= records or any(map(_is_budgeted, buffer.entries))
            required = self._unsaved_command or self._labels_are_due(now)
            writing = required or (optional and budget > 0)
            await self.snapshots.start_if_due(writing, self.store.would_overflow(buffer.entries))
            if writing:
                await self._write(required, reference, records)

    async def close(self) -> None:
        async with self._lock:
            self._buffer.close_batch(self._clock())
            reference = self._has_new_readings() or self._has_held_readings()
            changed = reference or self._write_requested or self._records_are_outdated()
            if self._unsaved_command or self._buffer.entries or changed:
                await self._write(required=True, reference=reference, records=True)
            await in_thread(self.store.close)
        if unsaved := sum(map(len, self._buffer.examples())):
            log.error("labels were lost", frames=unsaved, reason=self._error)

    def _restore_from(self, store: Store) -> None:
        in_checkpoint = "seq", "reading_version", "amended"
        self.facts |= {name: x for name, x in store.facts().items() if name not in in_checkpoint}
        self._engine.restore(store.saved(), stored_examples(store, self._settings), -clock_offset())
        self.store.sizes = Counter(store.journal.sizes())
        log.info("state opened", folder=str(self._folder), frames=store.journal.counts())

    def _recover(self) -> None:
        """Replace a damaged store now, as all that is written to it would be lost with it."""
        self.store.suspect_damage()
        self._unsaved_command = True

    def _labels_are_due(self, now: float) -> bool:
        """The last frames of a label that has stopped running do not wait for their batch."""
        return any(
            now >= due or not self._engine.task(task).running_message
            for task, due in self._buffer.labels_due.items()
        )

    async def _write_all(self) -> bool:
        self._buffer.close_batch(self._clock())
        return await self._write(required=True)

    async def _write(self, required: bool, reference: bool = False, records: bool = False) -> bool:
        """Write the buffer and a checkpoint, and return whether that worked. Hold the lock."""
        progress, entries = self._engine.progress(), self._buffer.entries.copy()
        checkpoint = self._engine.position()
        revised = progress.sensor_revision != self._saved.sensor_revision
        if reference or records or revised or self._unsaved_command:
            checkpoint = self._engine.save(clock_offset(), reference)
        sources = {examples.source for examples in self._buffer.examples()}  # None: sent labels
        budgeted = reference or records or not required or any(sources)
        self.facts["uptime"] = int(self.snapshots.uptime())
        if None in sources:
            self.facts["labelled_at"] = self.facts["uptime"]
        facts, requested, self._write_requested = self.facts.copy(), self._write_requested, False
        try:
            written = await in_thread(lambda: self.store.write(entries, checkpoint, facts))
        except Exception as error:  # even after a bug, the labels must stay in the buffer
            self._write_requested |= requested
            self._fail(error)
            return False
        if self._error:
            log.info("the state is being saved again")
        self._budget.spend(written if budgeted else 0)
        self._buffer.done(len(entries))
        self._error, self._unsaved_command, self._saved = None, False, progress
        if checkpoint.sensors is not None:
            self._saved_records = checkpoint.sensors
        if reference:
            self._saved_reference, listened = progress, progress.listened
            self._reference_due = listened + min(max(3 * listened, FIRST_REFERENCE), DAY)
        if None in sources:
            self.snapshots.note_labels()
        return True

    def _has_new_readings(self) -> bool:
        return self._engine.progress().reading_version > self._saved_reference.reading_version

    def _has_held_readings(self) -> bool:
        """Whether frames since the last reference have added held values to channels' pasts."""
        records = self._engine.save(clock_offset()).sensors or ()
        has_frames = self._engine.progress().listened > self._saved_reference.listened
        return has_frames and any(record.held for record in records)

    def _records_are_outdated(self) -> bool:
        return records_differ(self._saved_records, self._engine.save(clock_offset()).sensors or ())

    def _fail(self, error: Exception) -> None:
        self._error = f"cannot write in {self._folder}: {error}"
        traceback = {} if isinstance(error, DISK_ERRORS) else {"exc_info": error}
        self._failures.add("write", reason=self._error, **traceback)


def _is_budgeted(entry: Entry) -> bool:
    """Whether it is a reason to write when the budget allows."""
    is_sampled = isinstance(entry, Examples) and entry.source is not None
    return is_sampled or isinstance(entry, Contradicted | Masked)
