"""The store as its one writer sees it: reopened after trouble, and thinned as it fills."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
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
    """Every call blocks. Make them one at a time, holding the folder's claim."""

    def __init__(self, folder: Path, settings: EngineSettings, inspect: bool = False) -> None:
        self.sizes: Counter[str] = Counter()  # of the journals, by task
        self.sheltered = 0  # the last example that an automatic snapshot holds
        self._folder, self._tasks = folder, settings.tasks
        self._limits = {name: JOURNAL_SIZE * task.memory for name, task in settings.tasks.items()}
        self._store: Store | None = None
        self._suspect = inspect

    @contextmanager
    def transaction(self) -> Iterator[Store]:
        try:
            if self._store and not (path := self._folder / STATE_FILE).exists():
                log.warning("the store was deleted; writing it again", file=str(path))
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                remove(path)
                create(path, self._store.db)  # which still has the deleted file open
                self.close()
            if not self._store:
                self._store = open_store(self._folder, inspect=self._suspect)
                self._suspect, self.sizes = False, Counter(self._store.journal.sizes())
            with self._store.db:
                yield self._store
        except (sqlite3.Error, OSError) as error:
            self._suspect |= is_damage(error)
            self.close()
            raise

    def write(
        self, entries: Sequence[Entry], saved: Checkpoint, facts: Mapping[str, Any], metered: bool
    ) -> int:
        """All or nothing. If `metered`, returns the bytes that it cost the disk."""
        with self.transaction() as store:
            if metered:
                store.settle()
            self.add(store, entries)
            store.write_saved(saved)
            store.write_facts(facts)
        with suppress(sqlite3.Error):  # it is safe in the log, even if that cannot be moved on
            return store.settle() if metered else 0
        return 0

    def add(self, store: Store, entries: Sequence[Entry]) -> None:
        for entry in _merged(entries):
            store.journal.write(entry)
        self.sizes = self.sizes + _added(entries)
        for task, limit in self._limits.items():
            if self.sizes[task] > limit:
                sheltered = math.inf if self._tasks[task].label_from else self.sheltered
                self.sizes[task] = store.journal.thin(task, limit, sheltered)

    def would_overflow(self, entries: Sequence[Entry]) -> bool:
        """Whether labels that were sent would have to be thinned."""
        sent = _added([e for e in entries if isinstance(e, Examples) and not e.source])
        return any(self.sizes[task] + more > self._limits[task] for task, more in sent.items())

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None


def _added(entries: Sequence[Entry]) -> Counter[str]:
    added: Counter[str] = Counter()
    for entry in entries:
        if isinstance(entry, Examples):
            added[entry.task] += len(entry)
    return added


def _merged(entries: Sequence[Entry]) -> Iterator[Entry]:
    """A run of like examples as one entry, so that their features are looked up once."""

    def likeness(entry: Entry) -> object:
        return (entry.task, entry.features) if isinstance(entry, Examples) else None

    for _, group in groupby(entries, likeness):
        run = list(group)
        if taught := [entry for entry in run if isinstance(entry, Examples)]:
            examples = np.concatenate([entry.examples for entry in taught])
            values = np.concatenate([entry.values for entry in taught])
            yield replace(taught[0], examples=examples, values=values)
        else:
            yield from run
