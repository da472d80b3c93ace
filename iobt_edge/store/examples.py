"""The journal's tables: writing entries, marking examples, and reading back those that teach."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from iobt_edge.journal import EXAMPLE, Contradicted, Entry, Erased, Examples, Masked
from iobt_edge.protocol import MAX_MAGNITUDE
from iobt_edge.store.retention import Held, surplus

READING = np.dtype("<f4")
BLOCK_CELLS = 1 << 19  # readings read at once
SPARE_MASKS = 1024  # the latest are kept although they cover no example: a late label may come
SLACK = 16  # a journal is thinned to this part below its size, so that thinning is rare

_CONTRADICTED = (
    "EXISTS (SELECT 1 FROM contradictions WHERE lesson = id AND in_context = {} AND NOT lifted)"
)
_EVERY = """
    SELECT id, seq, edition, time, label, label_id, context, 1 FROM lessons
    WHERE task = ? AND source IS ?
"""
_TEACHING = f"""
    SELECT * FROM (
        SELECT id, seq, edition, time, label, label_id,
            CASE WHEN NOT {_CONTRADICTED.format(1)} THEN context END AS context,
            NOT {_CONTRADICTED.format(0)} AS general
        FROM lessons WHERE task = ? AND NOT taken_back AND source IS ?
    ) WHERE general OR context IS NOT NULL
"""


class Journal:
    """The caller commits."""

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
                self._db.execute(
                    "DELETE FROM features WHERE name IN (SELECT value FROM json_each(?))",
                    [_json(entry.features)],
                )

    def read(
        self, task: str, source: str | None, hidden: Sequence[Masked] = ()
    ) -> Iterator[Examples]:
        """The examples that teach, in blocks, less the readings that are masked or `hidden`.

        Only those from this `source`: a task that was pointed at another feature starts afresh.
        """
        return (taught for _, taught in self._blocks(_TEACHING, task, source, hidden))

    def last_id(self) -> int:
        last = self._db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'lessons'").fetchone()
        return int(last[0]) if last else 0

    def copy(self, other: Self, task: str, seq_shift: int, reading_version_shift: int) -> None:
        """Add all of a task's examples from another journal, with their marks."""
        ids: dict[int, int] = {}
        sources = "SELECT DISTINCT source FROM lessons WHERE task = ?"
        for (source,) in other._db.execute(sources, [task]).fetchall():
            for old, taught in other._blocks(_EVERY, task, source, ()):
                ids.update(zip(old, count(self.last_id() + 1)))
                taught.examples["seq"] += seq_shift
                taught.examples["reading_version"] += reading_version_shift
                self._add(taught)
        taken_back = other._db.execute("SELECT id FROM lessons WHERE taken_back")
        self._db.executemany(
            "UPDATE lessons SET taken_back = 1 WHERE id = ?",
            [(ids[id],) for (id,) in taken_back if id in ids],
        )
        marks = other._db.execute("SELECT * FROM contradictions")
        self._db.executemany(
            "INSERT INTO contradictions VALUES (?, ?, ?, ?)",
            [(ids[id], *mark) for id, *mark in marks if id in ids],
        )

    def counts(self) -> dict[str, int]:
        """By task, the examples that have not been taken back."""
        return dict(self._db.execute("SELECT task, sum(NOT taken_back) FROM lessons GROUP BY task"))

    def sizes(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT task, count(*) FROM lessons GROUP BY task"))

    def thin(self, task: str, size: int, sheltered: float) -> int:
        """Bring a journal that has outgrown `size` below it. Returns how many examples are left."""
        rows = self._db.execute(
            f"SELECT id, time, label, {_CONTRADICTED.format(0)}, taken_back "
            "FROM lessons WHERE task = ? ORDER BY id",
            [task],
        ).fetchall()
        gone = surplus([Held(*row) for row in rows], size - size // SLACK, sheltered)
        self._db.executemany("DELETE FROM lessons WHERE id = ?", [(id,) for id in sorted(gone)])
        return len(rows) - len(gone)

    def take_back(self, task: str, start: float, end: float, undo: bool) -> int:
        """Mark the examples of a time range, and lift the contradictions that they brought."""
        span = {"task": task, "start": start, "end": end, "mark": not undo}
        self._db.execute(
            "UPDATE contradictions SET lifted = :mark WHERE time BETWEEN :start AND :end "
            "AND lesson IN (SELECT id FROM lessons WHERE task = :task)",
            span,
        )
        return self._db.execute(
            "UPDATE lessons SET taken_back = :mark "
            "WHERE task = :task AND time BETWEEN :start AND :end AND taken_back != :mark",
            span,
        ).rowcount

    def rename(self, task: str, old: str, new: str) -> int:
        return self._db.execute(
            "UPDATE lessons SET label = ? WHERE task = ? AND label = ?", [new, task, old]
        ).rowcount

    def delete(self, task: str, label: str | None = None) -> int:
        """Those of one class, or all."""
        return self._db.execute(
            "DELETE FROM lessons WHERE task = :task AND (:label IS NULL OR label = :label)",
            {"task": task, "label": label},
        ).rowcount

    def _blocks(
        self, query: str, task: str, source: str | None, hidden: Sequence[Masked]
    ) -> Iterator[tuple[list[int], Examples]]:
        features = self._db.execute("SELECT slot, name, after FROM features").fetchall()
        width = 1 + max((slot for slot, _, _ in features), default=-1)
        names, owned_after = [""] * width, np.full(width, 2**62)
        by_sensor: dict[str, list[int]] = defaultdict(list)
        for slot, name, after in features:
            names[slot], owned_after[slot] = name, after
            by_sensor[name.partition(".")[0]].append(slot)
        masks = [*hidden, *(Masked(*row) for row in self._db.execute("SELECT * FROM masks"))]

        cursor = self._db.execute(
            f"SELECT chosen.*, slots FROM ({query}) AS chosen "
            "JOIN readings ON lesson = id ORDER BY id",
            [task, source],
        )
        while rows := cursor.fetchmany(1 + BLOCK_CELLS // max(width, 128)):
            examples = np.array([row[1:-1] for row in rows], EXAMPLE)
            values = _unpack([row[-1] for row in rows], width)
            ids = [row[0] for row in rows]
            values[np.array(ids)[:, None] <= owned_after] = np.nan
            seqs, first, last = examples["seq"], examples["seq"].min(), examples["seq"].max()
            for mask in masks:
                if mask.since <= last and mask.until > first and mask.sensor in by_sensor:
                    covered = np.flatnonzero((mask.since <= seqs) & (seqs < mask.until))
                    values[covered[:, None], by_sensor[mask.sensor]] = np.nan
            yield ids, Examples(task, source, names, examples, values)

    def _add(self, taught: Examples) -> None:
        last_id = self.last_id()
        blank = np.asarray(np.isnan(taught.values).all(axis=0))
        held = [column for column, name in enumerate(taught.features) if name and not blank[column]]
        slots = self._slots([taught.features[column] for column in held], last_id)
        values = np.full((len(taught), max(slots, default=-1) + 1), np.nan, READING)
        values[:, slots] = taught.values[:, held]
        ids = range(last_id + 1, last_id + 1 + len(taught))
        self._db.executemany(
            "INSERT INTO lessons (id, task, source, seq, edition, time, label, label_id, context) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (id, taught.task, taught.source, *row)
                for id, (*row, _general) in zip(ids, taught.examples.tolist(), strict=True)
            ],
        )
        self._db.executemany(
            "INSERT INTO readings VALUES (?, ?)",
            zip(ids, (row.data for row in values), strict=True),
        )

    def _slots(self, features: Sequence[str], last_id: int) -> list[int]:
        slots: dict[str, int] = dict(self._db.execute("SELECT name, slot FROM features"))
        taken = set(slots.values())
        free = (slot for slot in count() if slot not in taken)
        new = {name: next(free) for name in features if name not in slots}
        self._db.executemany(
            "INSERT INTO features VALUES (?, ?, ?)", [(new[name], name, last_id) for name in new]
        )
        return [slots[name] if name in slots else new[name] for name in features]

    def _contradict(self, entry: Contradicted) -> None:
        self._db.execute(
            """INSERT INTO contradictions (lesson, in_context, time)
            SELECT id, :context IS NOT NULL, :time FROM lessons
            WHERE task = :task AND (:context IS NULL OR context = :context)
                AND seq BETWEEN :first AND :last
                AND (:classes IS NULL OR label IN (SELECT value FROM json_each(:classes)))
                AND edition NOT IN (SELECT value FROM json_each(:kept))
            ON CONFLICT (lesson, in_context) DO UPDATE SET time = :time, lifted = 0
            WHERE lifted""",
            {name: getattr(entry, name) for name in ("task", "context", "time", "first", "last")}
            | {"classes": entry.classes and _json(entry.classes), "kept": _json(entry.kept)},
        )

    def _mask(self, mask: Masked) -> None:
        newest = self._db.execute(
            "INSERT INTO masks VALUES (?, ?, ?)", [mask.sensor, mask.since, mask.until]
        ).lastrowid
        if newest and newest % SPARE_MASKS == 0:
            self._db.execute(
                "DELETE FROM masks WHERE rowid <= ? AND NOT EXISTS "
                "(SELECT 1 FROM lessons WHERE since <= seq AND seq < until)",
                [newest - SPARE_MASKS],
            )


def _unpack(blobs: Sequence[bytes], width: int) -> NDArray[np.float32]:
    values = np.full((len(blobs), width), np.nan, np.float32)
    for row, blob in zip(values, blobs, strict=True):
        held = min(len(blob) // READING.itemsize, width)
        row[:held] = np.frombuffer(blob, READING, held)
    values[abs(values) > MAX_MAGNITUDE] = np.nan  # SQLite does not notice a flipped bit
    return values


def _json(items: Sequence[Any]) -> str:
    return orjson.dumps(items).decode()
