"""The journal's tables: writing examples and their marks, and reading back the active ones.

An example is active unless it was taken back or contradicted. Its readings are one blob of floats,
in which each feature has a fixed position, called its slot.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Self

import numpy as np
import orjson
from numpy.typing import NDArray

from iobt_edge.journal import EXAMPLE, Contradicted, Entry, Erased, Examples, Masked
from iobt_edge.protocol import MAX_MAGNITUDE
from iobt_edge.store.retention import StoredExample, surplus

READING = np.dtype("<f4")
BLOCK_CELLS = 1 << 19  # readings that are loaded at once, which bounds the memory used
SPARE_MASKS = 1024  # this many recent masks are kept even if unused, for labels that arrive late
SLACK = 1 / 16  # a journal is thinned to this share below its limit, so that thinning is rare

_CONTRADICTED = (
    "EXISTS (SELECT 1 FROM contradictions WHERE example_id = id AND in_context = {} AND NOT lifted)"
)
_ALL = """
    SELECT id, seq, reading_version, time, label, label_id, context, 1 FROM examples
    WHERE task = ? AND source IS ?
"""
_ACTIVE = f"""
    SELECT * FROM (
        SELECT id, seq, reading_version, time, label, label_id,
            CASE WHEN NOT {_CONTRADICTED.format(1)} THEN context END AS context,
            NOT {_CONTRADICTED.format(0)} AS general
        FROM examples WHERE task = ? AND NOT taken_back AND source IS ?
    ) WHERE general OR context IS NOT NULL
"""


class Journal:
    """The examples of every task. No method commits: the caller does."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def write(self, entry: Entry) -> None:
        match entry:
            case Examples():
                self._add(entry)
            case Contradicted():
                self._contradict(entry)
            case Masked():
                self._mask(entry)
            case Erased():
                self._db.executemany("DELETE FROM features WHERE name = ?", zip(entry.features))

    def read(
        self, task: str, source: str | None, extra_masks: Sequence[Masked] = ()
    ) -> Iterator[Examples]:
        """Yield blocks of active examples, with NaN in place of masked readings.

        Only labels from `source` count, so a task whose `label_from` changes starts untrained.
        """
        return (batch for _, batch in self._blocks(_ACTIVE, task, source, extra_masks))

    def last_id(self) -> int:
        row = self._db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'examples'").fetchone()
        return int(row[0]) if row else 0

    def copy(self, other: Self, task: str, seq_shift: int, reading_version_shift: int) -> None:
        """Add all of a task's examples from another journal, with their marks."""
        new_ids: dict[int, int] = {}
        sources = "SELECT DISTINCT source FROM examples WHERE task = ?"
        for (source,) in other._db.execute(sources, [task]).fetchall():
            for old_ids, batch in other._blocks(_ALL, task, source, ()):
                batch.examples["seq"] += seq_shift
                batch.examples["reading_version"] += reading_version_shift
                new_ids.update(zip(old_ids, self._add(batch), strict=True))
        old = other._db.execute("SELECT id FROM examples WHERE taken_back")
        taken_back = [(new_ids[id],) for (id,) in old if id in new_ids]
        self._db.executemany("UPDATE examples SET taken_back = 1 WHERE id = ?", taken_back)
        old = other._db.execute("SELECT * FROM contradictions")
        marks = [(new_ids[id], *mark) for id, *mark in old if id in new_ids]
        self._db.executemany("INSERT INTO contradictions VALUES (?, ?, ?, ?)", marks)

    def counts(self) -> dict[str, int]:
        """The number of examples that have not been taken back, by task."""
        query = "SELECT task, sum(NOT taken_back) FROM examples GROUP BY task"
        return dict(self._db.execute(query))

    def sizes(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT task, count(*) FROM examples GROUP BY task"))

    def thin(self, task: str, limit: int, last_snapshotted_id: float) -> int:
        """Delete examples until the task has fewer than `limit`. Returns how many are left."""
        columns = f"id, time, label, {_CONTRADICTED.format(0)}, taken_back"
        query = f"SELECT {columns} FROM examples WHERE task = ? ORDER BY id"
        examples = [StoredExample(*row) for row in self._db.execute(query, [task])]
        ids = surplus(examples, limit - int(limit * SLACK), last_snapshotted_id)
        self._db.executemany("DELETE FROM examples WHERE id = ?", zip(sorted(ids)))
        return len(examples) - len(ids)

    def take_back(self, task: str, start: float, end: float, undo: bool) -> int:
        """Mark the examples in a time range, and lift the contradictions that they caused."""
        span = {"task": task, "start": start, "end": end, "mark": not undo}
        self._db.execute(
            "UPDATE contradictions SET lifted = :mark WHERE time BETWEEN :start AND :end "
            "AND example_id IN (SELECT id FROM examples WHERE task = :task)",
            span,
        )
        return self._db.execute(
            "UPDATE examples SET taken_back = :mark "
            "WHERE task = :task AND time BETWEEN :start AND :end AND taken_back != :mark",
            span,
        ).rowcount

    def rename(self, task: str, old: str, new: str) -> int:
        query = "UPDATE examples SET label = ? WHERE task = ? AND label = ?"
        return self._db.execute(query, [new, task, old]).rowcount

    def delete(self, task: str, label: str | None = None) -> int:
        """Delete a task's examples of one class, or all of them. Returns how many."""
        query = "DELETE FROM examples WHERE task = :task AND (:label IS NULL OR label = :label)"
        return self._db.execute(query, {"task": task, "label": label}).rowcount

    def _blocks(
        self, query: str, task: str, source: str | None, extra_masks: Sequence[Masked]
    ) -> Iterator[tuple[list[int], Examples]]:
        """Yield the ids and the examples that `query` selects, a block at a time."""
        features = self._db.execute("SELECT slot, name, after FROM features").fetchall()
        width = 1 + max((slot for slot, _, _ in features), default=-1)
        names, valid_after = [""] * width, np.full(width, 2**62)
        by_sensor: dict[str, list[int]] = defaultdict(list)
        for slot, name, after in features:
            names[slot], valid_after[slot] = name, after
            by_sensor[name.partition(".")[0]].append(slot)
        masks = [*extra_masks, *(Masked(*row) for row in self._db.execute("SELECT * FROM masks"))]

        cursor = self._db.execute(
            f"SELECT chosen.*, slots FROM ({query}) AS chosen "
            "JOIN readings ON example_id = id ORDER BY id",
            [task, source],
        )
        while rows := cursor.fetchmany(1 + BLOCK_CELLS // max(width, 128)):
            examples = np.array([row[1:-1] for row in rows], EXAMPLE)
            values = _unpack([row[-1] for row in rows], width)
            ids = [row[0] for row in rows]
            values[np.array(ids)[:, None] <= valid_after] = np.nan
            seqs, first, last = examples["seq"], examples["seq"].min(), examples["seq"].max()
            for mask in masks:
                if mask.since <= last and mask.until > first and mask.sensor in by_sensor:
                    covered = np.flatnonzero((mask.since <= seqs) & (seqs < mask.until))
                    values[covered[:, None], by_sensor[mask.sensor]] = np.nan
            yield ids, Examples(task, source, names, examples, values)

    def _add(self, batch: Examples) -> range:
        """Insert examples, and return their ids."""
        last_id = self.last_id()
        blank = np.asarray(np.isnan(batch.values).all(axis=0))
        used = [column for column, name in enumerate(batch.features) if name and not blank[column]]
        slots = self._slots([batch.features[column] for column in used], last_id)
        values = np.full((len(batch), max(slots, default=-1) + 1), np.nan, READING)
        values[:, slots] = batch.values[:, used]
        ids = range(last_id + 1, last_id + 1 + len(batch))
        rows = zip(ids, batch.examples.tolist(), strict=True)
        self._db.executemany(
            "INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            [(id, batch.task, batch.source, *row) for id, (*row, _general) in rows],
        )
        blobs = zip(ids, (row.data for row in values), strict=True)
        self._db.executemany("INSERT INTO readings VALUES (?, ?)", blobs)
        return ids

    def _slots(self, features: Sequence[str], last_id: int) -> list[int]:
        """The slot of each feature. A new feature gets the lowest free one."""
        slots: dict[str, int] = dict(self._db.execute("SELECT name, slot FROM features"))
        taken = set(slots.values())
        free = (slot for slot in count() if slot not in taken)
        new = [(next(free), name, last_id) for name in features if name not in slots]
        self._db.executemany("INSERT INTO features VALUES (?, ?, ?)", new)
        slots.update((name, slot) for slot, name, _ in new)
        return [slots[name] for name in features]

    def _contradict(self, entry: Contradicted) -> None:
        fields = {key: getattr(entry, key) for key in ("task", "context", "time", "first", "last")}
        lists = {"classes": entry.classes and _json(entry.classes), "kept": _json(entry.kept)}
        self._db.execute(
            """INSERT INTO contradictions (example_id, in_context, time)
            SELECT id, :context IS NOT NULL, :time FROM examples
            WHERE task = :task AND (:context IS NULL OR context = :context)
                AND seq BETWEEN :first AND :last
                AND (:classes IS NULL OR label IN (SELECT value FROM json_each(:classes)))
                AND reading_version NOT IN (SELECT value FROM json_each(:kept))
            ON CONFLICT (example_id, in_context) DO UPDATE SET time = :time, lifted = 0
            WHERE lifted""",
            fields | lists,
        )

    def _mask(self, mask: Masked) -> None:
        """Insert a mask, and now and then delete old masks that cover no example."""
        row = [mask.sensor, mask.since, mask.until]
        newest = self._db.execute("INSERT INTO masks VALUES (?, ?, ?)", row).lastrowid
        if newest and newest % SPARE_MASKS == 0:
            self._db.execute(
                "DELETE FROM masks WHERE rowid <= ? AND NOT EXISTS "
                "(SELECT 1 FROM examples WHERE since <= seq AND seq < until)",
                [newest - SPARE_MASKS],
            )


def _unpack(blobs: Sequence[bytes], width: int) -> NDArray[np.float32]:
    values = np.full((len(blobs), width), np.nan, np.float32)
    for row, blob in zip(values, blobs, strict=True):
        stored = min(len(blob) // READING.itemsize, width)
        row[:stored] = np.frombuffer(blob, READING, stored)
    values[abs(values) > MAX_MAGNITUDE] = np.nan  # SQLite does not notice a flipped bit
    return values


def _json(items: Sequence[object]) -> str:
    return orjson.dumps(items).decode()
