"""The store's single writer. It reopens the store after an error, and thins full journals."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import structlog

from iobt_edge.journal import Checkpoint, Entry, Examples
from iobt_edge.settings import EngineSettings
from iobt_edge.store.recovery import open_store
from iobt_edge.store.retention import JOURNAL_SIZE
from iobt_edge.store.schema import STATE_FILE, create, is_damage, remove
from iobt_edge.store.store import Store

log = structlog.get_logger()


class StoreWriter:
    """Every call blocks. Make one call at a time, and only while the folder is claimed."""

    def __init__(self, folder: Path, settings: EngineSettings, verify: bool = False) -> None:
        self.sizes: Counter[str] = Counter()  # examples in each task's journal
        self.last_snapshotted_id = 0  # the last example that an automatic snapshot holds
        self._folder, self._tasks = folder, settings.tasks
        self._limits = {name: JOURNAL_SIZE * task.memory for name, task in settings.tasks.items()}
        self._store: Store | None = None
        self._verify = verify  # whether to check the whole file when it is next opened

    @contextmanager
    def transaction(self) -> Iterator[Store]:
        try:
            if self._store and not (path := self._folder / STATE_FILE).exists():
                log.warning("the store was deleted; writing it again", file=str(path))
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                remove(path)
                create(path, self._store.db)  # the connection still has the deleted file open
                self.close()
            if not self._store:
                self._store = open_store(self._folder, self._verify)
                self._verify, self.sizes = False, Counter(self._store.journal.sizes())
            with self._store.db:
                yield self._store
        except (sqlite3.Error, OSError) as error:
            self._verify |= is_damage(error)
            self.close()
            raise

    def write(
        self, entries: Sequence[Entry], saved: Checkpoint, facts: Mapping[str, Any], metered: bool
    ) -> int:
        """Write in one transaction. Returns the bytes written if `metered`, and otherwise 0."""
        with self.transaction() as store:
            if metered:
                store.flush_log()  # so that earlier writes are not counted
            self.add(store, entries)
            store.write_saved(saved)
            store.write_facts(facts)
        with suppress(sqlite3.Error):  # the commit is safe in the log even if this fails
            return store.flush_log() if metered else 0
        return 0

    def add(self, store: Store, entries: Sequence[Entry]) -> None:
        for entry in _merged(entries):
            store.journal.write(entry)
        self.sizes = self.sizes + _count_by_task(e for e in entries if isinstance(e, Examples))
        for task, limit in self._limits.items():
            if self.sizes[task] > limit:
                snapshotted = math.inf if self._tasks[task].label_from else self.last_snapshotted_id
                self.sizes[task] = store.journal.thin(task, limit, snapshotted)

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
    """Join consecutive examples of the same task and features, to look the features up once."""
    for _, run in groupby(entries, lambda e: isinstance(e, Examples) and (e.task, e.features)):
        group = list(run)
        if batches := [entry for entry in group if isinstance(entry, Examples)]:
            examples = np.concatenate([batch.examples for batch in batches])
            values = np.concatenate([batch.values for batch in batches])
            yield replace(batches[0], examples=examples, values=values)
        else:
            yield from group
