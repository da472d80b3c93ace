"""The store's single writer. It reopens the store after an error, and thins full journals."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import structlog

from iobt_edge.journal import Checkpoint, Entry, Examples
from iobt_edge.settings import EngineSettings
from iobt_edge.store.meter import WriteMeter
from iobt_edge.store.recovery import open_store
from iobt_edge.store.retention import JOURNAL_SIZE
from iobt_edge.store.schema import STATE_FILE, create, is_damage, remove
from iobt_edge.store.store import Store

log = structlog.get_logger()


class StoreWriter:
    """Every call blocks. Make one call at a time, and only while the folder is claimed."""

    def __init__(self, folder: Path, settings: EngineSettings, verify: bool = False) -> None:
        self.sizes: Counter[str] = Counter()  # examples in each task's journal
        self.written = 0  # bytes
        self._folder, self._tasks = folder, settings.tasks
        self._limits = {name: JOURNAL_SIZE * task.memory for name, task in settings.tasks.items()}
        self._store: Store | None = None
        self._meter = WriteMeter(folder / STATE_FILE)
        self._verify = verify  # whether to check the whole file before the next transaction

    def suspect_damage(self) -> None:
        """Verify the store before it is next used, and recover if need be. This does not block."""
        self._verify = True

    @contextmanager
    def transaction(self) -> Iterator[Store]:
        try:
            if self._store and not (path := self._folder / STATE_FILE).exists():
                log.warning("the store was deleted; writing it again", file=str(path))
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                remove(path)
                create(path, self._store.db)  # the connection still has the deleted file open
                self.close()
            if self._verify:
                self.close()
            if not self._store:
                self._store = open_store(self._folder, self._verify)
                self._verify, self.sizes = False, Counter(self._store.journal.sizes())
                self._meter.advance()  # past what an earlier run left in the log
            with self._store.db:
                yield self._store
            self.written += self._meter.advance()
        except (sqlite3.Error, OSError) as error:
            self._verify |= is_damage(error)
            self.close()
            raise

    def write(self, entries: Sequence[Entry], saved: Checkpoint, facts: Mapping[str, Any]) -> int:
        """Write in one transaction, and return the bytes written."""
        before = self.written
        with self.transaction() as store:
            self.add(store, entries)
            store.write_saved(saved)
            store.write_facts(facts)
        return self.written - before

    def add(self, store: Store, entries: Sequence[Entry]) -> None:
        for entry in _merged(entries):
            store.journal.write(entry, self._tasks)
        self.sizes = self.sizes + _count_by_task(e for e in entries if isinstance(e, Examples))
        for task, limit in self._limits.items():
            if self.sizes[task] > limit:
                self.sizes[task] = store.journal.thin(task, self._tasks[task].memory)

    def would_overflow(self, entries: Sequence[Entry]) -> bool:
        """Whether writing these would thin a journal whose labels were sent as messages."""
        sent = _count_by_task(e for e in entries if isinstance(e, Examples) and not e.source)
        return any(self.sizes[task] + more > self._limits[task] for task, more in sent.items())

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None


def _count_by_task(batches: Iterable[Examples]) -> Counter[str]:
    return Counter(batch.task for batch in batches for _ in range(len(batch)))


def _merged(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Join consecutive examples of one label and the same features, to look those up once."""

    def kind(entry: Entry) -> object:
        if not isinstance(entry, Examples):
            return None
        return entry.task, entry.message and entry.message.key, entry.features

    for _, run in groupby(entries, kind):
        group = list(run)
        if batches := [entry for entry in group if isinstance(entry, Examples)]:
            examples = np.concatenate([batch.examples for batch in batches])
            values = np.concatenate([batch.values for batch in batches])
            yield replace(batches[0], examples=examples, values=values)
        else:
            yield from group
