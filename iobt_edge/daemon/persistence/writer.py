"""Keeps the engine's state on disk, without making the loop wait or wearing the disk out.

What people gave, labels and decisions, is written within a second. All else is *unasked*, and is
paid for from a daily budget: a quarantine at once, the rest in rare batches.
"""

import asyncio
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import structlog

from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.persistence.snapshots import SnapshotScheduler
from iobt_edge.daemon.publish.events import clock_offset
from iobt_edge.engine import Engine
from iobt_edge.events import Event
from iobt_edge.journal import Checkpoint, Erased, Examples
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.store.recovery import count_set_aside, read_store
from iobt_edge.store.schema import STATE_FILE, state_folder
from iobt_edge.store.snapshots import DAY, Cause, Snapshot
from iobt_edge.store.store import Store
from iobt_edge.store.write_buffer import WriteBudget, WriteBuffer
from iobt_edge.store.writer import StoreWriter
from iobt_edge.threads import in_thread

PACE = 0.75  # seconds between writes, which leaves a slow card over a second for each
FIRST_REFERENCE = 600.0  # seconds of listening until trust's reference is saved; then fourfold
MIN_FREE = 1 << 20  # bytes, below which the disk counts as full
TROUBLE = (sqlite3.Error, OSError)

T = TypeVar("T")
log = structlog.get_logger()


class StateWriter:
    def __init__(
        self, settings: Settings, engine: Engine, report: Callable[[Iterable[Event]], None]
    ) -> None:
        """Restores the engine."""
        self.facts: dict[str, Any] = {}  # small things, saved with every write
        self._settings, self._engine, self._report = settings, engine, report
        self._folder, now = state_folder(settings), time.monotonic()
        self._vault = StoreWriter(self._folder, settings)
        self._backlog = WriteBuffer(settings.write_budget * 1e6, now)
        self._budget = WriteBudget(settings.write_budget * 1e6, now)
        self._turn = asyncio.Lock()
        self._error: str | None = None
        self._failures = ErrorCounter("the state cannot be saved; will try again")
        self._owed = False  # a decision that has not reached the disk
        try:
            read_store(self._folder, self._restore)
        except TROUBLE as error:
            if (path := self._folder / STATE_FILE).exists():  # to go on would be to ignore it
                raise OSError(f"cannot read {path}: {error}") from None
            self._fail(error)
        self.photographer = SnapshotScheduler(
            self._folder, lambda: time.monotonic() - self._born, self.facts
        )
        ages = [self.facts.get("uptime", 0), *(own.uptime for own in self.photographer.known)]
        self._born = now - max(ages)
        if self.facts.get("labelled_at", -1) >= max(ages[1:], default=0):
            self.photographer.note_labels(just_now=False)
        progress = engine.progress()
        self._saved_revision, self._saved_verdicts = progress.sensor_revision, progress.faulty
        self._saved_names = self._names(engine.save())
        self._saved_reading_version, self._reference_due = (
            progress.reading_version,
            FIRST_REFERENCE,
        )
        report(change for change, _ in engine.sensors())

    async def run(self, give_way: Callable[[], Awaitable[None]]) -> NoReturn:
        """`give_way` waits for a frame that is about to close."""
        try:
            while True:
                await asyncio.sleep(PACE)
                await give_way()
                await asyncio.shield(self._save_what_is_due())
        finally:
            await asyncio.shield(self._close())

    def check_room(self) -> None:
        self._collect()
        if self._backlog.is_full:
            why = self._error or "labels are arriving faster than the disk takes them"
            raise Refusal("not_saved", f"the label could not be kept: {why}")

    def health(self) -> dict[str, Any]:
        free = shutil.disk_usage(self._folder).free if self._folder.is_dir() else 0
        error = self._error or self.photographer.error
        error = "the disk is full, or the state folder is gone" if free < MIN_FREE else error
        return {
            "ok": error is None,
            "error": error,
            "frames": sum(self._vault.sizes.values()),
            "unsaved": sum(map(len, self._backlog.examples())),
            "lost": self._backlog.lost,
            "written_bytes": self._budget.spent,
            "free_bytes": free,
            "snapshots": len(self.photographer.known),
            "set_aside": count_set_aside(self._folder),
        }

    async def flush(self) -> bool:
        """Save a decision, and all before it. If that fails, it is tried again until it works."""
        self.photographer.note_command()
        async with self._turn:
            self._owed = True  # not before, or a write that is under way would count for it
        return await self._write_everything()

    async def snapshot(self, cause: Cause, spared: Path | None = None) -> Snapshot:
        await self._flush_or_refuse()
        try:
            return await self.photographer.take(cause, spared)
        except TROUBLE as error:
            raise Refusal(
                "not_saved", f"nothing was done, as no snapshot could be taken: {error}"
            ) from None

    async def amend(self, change: Callable[[Store], T], tasks: Sequence[str]) -> T:
        """Change the journal, and rebuild these tasks from it. If that fails, nothing changes."""

        def work() -> tuple[T, list[list[Examples]]]:
            with self._vault.transaction() as store:
                outcome = change(store)
                self._vault.sizes = Counter(store.journal.sizes())
                return outcome, [list(self._examples(store, task)) for task in tasks]

        await self._flush_or_refuse()
        async with self._turn:
            try:
                outcome, journals = await in_thread(work)
            except TROUBLE as error:
                raise Refusal("not_saved", f"nothing was changed: {error}") from None
            self._collect()
            self.photographer.note_command()
            for task, journal in zip(tasks, journals, strict=True):
                since = [taught for taught in self._backlog.examples() if taught.task == task]
                self._engine.relearn(task, journal + since)
                self._report([replace(self._engine.selection(task), time=time.monotonic())])
        return outcome

    def _restore(self, store: Store) -> None:
        self.facts = {k: v for k, v in store.facts().items() if k not in ("seq", "reading_version")}
        self._engine.restore(store.saved(), lambda t: self._examples(store, t), -clock_offset())
        self._vault.sizes = Counter(store.journal.sizes())
        log.info("state opened", folder=str(self._folder), frames=store.journal.counts())

    def _examples(self, store: Store, task: str) -> Iterable[Examples]:
        return store.journal.read(task, self._settings.tasks[task].label_from)

    def _collect(self) -> None:
        if entries := self._engine.take_entries():
            self._backlog.take(entries, clock_offset())

    async def _write_everything(self) -> bool:
        async with self._turn:
            self._collect()
            self._backlog.close_batch(time.monotonic())
            return await self._write(asked=True)

    async def _flush_or_refuse(self) -> None:
        if not await self._write_everything():
            raise Refusal("not_saved", f"nothing was changed: {self._error}")

    async def _save_what_is_due(self) -> None:
        async with self._turn:
            self._collect()
            backlog, progress, now = self._backlog, self._engine.progress(), time.monotonic()
            left = self._budget.left(now)
            verdict = progress.faulty != self._saved_verdicts
            aged = progress.listened >= self._reference_due and self._has_heard()
            reference = (verdict or aged) and left > 2 * progress.reference_bytes
            unasked = verdict or reference or any(type(e) is not Erased for e in backlog.entries)
            if left > 0 and now >= backlog.batch_due:
                backlog.close_batch(now)
                unasked |= bool(backlog.entries) or self._has_new_names()
            asked = self._owed or any(not taught.source for taught in backlog.examples())
            writing = asked or (unasked and left > 0)
            await self.photographer.consider(writing, self._vault.would_overflow(backlog.entries))
            if writing:
                await self._write(asked, reference)

    async def _write(self, asked: bool, reference: bool = False) -> bool:
        """Says whether it worked."""
        progress, entries = self._engine.progress(), self._backlog.entries.copy()
        revision, verdicts, clock = progress.sensor_revision, progress.faulty, progress.listened
        saved = self._engine.position()
        if reference or revision != self._saved_revision:
            saved = self._engine.save(clock_offset(), reference)
        examples = self._backlog.examples()
        labelled = any(not taught.source for taught in examples)
        metered = reference or not asked or any(taught.source for taught in examples)
        self.facts["uptime"] = age = int(time.monotonic() - self._born)
        if labelled:
            self.facts["labelled_at"] = age
        facts, self._vault.last_snapshotted_id = self.facts.copy(), self.photographer.sheltered

        try:
            self._budget.spend(
                await in_thread(lambda: self._vault.write(entries, saved, facts, metered))
            )
        except Exception as error:  # a defect, too, must leave the labels waiting
            self._fail(error)
            return False
        if self._error:
            log.info("the state is being saved again")
        self._backlog.done(len(entries))
        self._error, self._owed = None, False
        self._saved_revision, self._saved_verdicts = revision, verdicts
        if saved.sensors is not None:
            self._saved_names = self._names(saved)
        if reference:
            self._saved_reading_version = saved.reading_version
            self._reference_due = clock + min(max(3 * clock, FIRST_REFERENCE), DAY)
        if labelled:
            self.photographer.note_labels()
        return True

    async def _close(self) -> None:
        async with self._turn:
            self._collect()
            self._backlog.close_batch(time.monotonic())
            if self._owed or self._backlog.entries or self._has_heard():
                await self._write(asked=True, reference=self._has_heard())
            await in_thread(self._vault.close)
        if unsaved := sum(map(len, self._backlog.examples())):
            log.error("labels were lost", frames=unsaved, reason=self._error)

    def _has_heard(self) -> bool:
        """Any readings since the reference was saved."""
        return self._engine.progress().reading_version > self._saved_reading_version

    def _has_new_names(self) -> bool:
        """A sensor that only comes and goes is no reason to write."""
        changed = self._engine.progress().sensor_revision != self._saved_revision
        return changed and self._names(self._engine.save()) != self._saved_names

    @staticmethod
    def _names(saved: Checkpoint) -> dict[str, int]:
        return {dossier.name: len(dossier.channels) for dossier in saved.sensors or ()}

    def _fail(self, error: Exception) -> None:
        self._error = f"cannot write in {self._folder}: {error}"
        defect = {} if isinstance(error, TROUBLE) else {"exc_info": error}
        self._failures.add("write", reason=self._error, **defect)
