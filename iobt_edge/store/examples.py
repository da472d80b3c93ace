"""The journal: writing examples, and reading back the active ones a block at a time.

An example is active unless it was taken back or contradicted.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np

from iobt_edge.journal import EXAMPLE, IMPORTED, Contradicted, Entry, Erased, Examples, Masked
from iobt_edge.store.label_records import LabelRecords
from iobt_edge.store.marks import Marks
from iobt_edge.store.readings import Features, decode_layout, json_list
from iobt_edge.store.retention import StoredExample, overwritten, surplus

# What is loaded at once, which bounds the memory used.
BLOCK_CELLS, BLOCK_ROWS = 1 << 19, 512
MAX_IMPORTED_GAP = 1024  # seqs between two imported examples; a longer gap is closed up to this

Row = tuple[Any, ...]  # an example's id, its layout, the fields of EXAMPLE, and perhaps more

_CONTRADICTED = """EXISTS (SELECT 1 FROM contradictions
    WHERE example_id = examples.id AND in_context = {} AND NOT lifted)"""
_ALL = """
    SELECT id, layout, seq, reading_version, time, label, NULL, context, 1, record_id, taken_back
    FROM examples WHERE task = ? AND source IS ? ORDER BY id
"""
_ACTIVE = f"""
    SELECT * FROM (
        SELECT examples.id, layout, seq, reading_version, time, label, label_id,
            CASE WHEN NOT {_CONTRADICTED.format(1)} THEN context END AS context,
            NOT {_CONTRADICTED.format(0)} AS general
        FROM examples LEFT JOIN labels ON labels.id = record_id
        WHERE examples.task = ? AND NOT taken_back AND source IS ?
    ) WHERE general OR context IS NOT NULL
"""
# With max(), SQLite takes the other columns from the row that has the maximum.
_LATEST_BY_FRAME = f"SELECT *, max(id) FROM ({_ACTIVE}) GROUP BY reading_version ORDER BY time, seq"


class Journal:
    """The examples of every task. No method commits: the caller does."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.features, self.labels, self.marks = Features(db), LabelRecords(db), Marks(db)

    def write(self, entry: Entry, tasks: Collection[str]) -> None:
        """A mask is for these `tasks`, and for any other that has examples."""
        match entry:
            case Examples():
                record = self.labels.id_of(entry.task, entry.message) if entry.message else None
                ids = self._add(entry, [(record, 0)] * len(entry))
                doubted = list(compress(ids, ~entry.examples["general"]))  # while still unsaved
                self.marks.contradict_by(zip(doubted, doubted, strict=True), in_context=False)
            case Contradicted():
                self.marks.contradict(entry)
            case Masked():
                for task in sorted({*tasks, *self.sizes()}):
                    self.marks.mask(task, entry)
            case Erased():
                self.features.erase(entry.features)

    def read(self, task: str, source: str | None) -> Iterator[Examples]:
        """Yield blocks of active examples in order of arrival, with NaN for masked readings.

        Only labels from `source` count, so a task whose `label_from` changes starts untrained.
        """
        return self._masked(f"{_ACTIVE} ORDER BY id", task, source, ())

    def read_frames(
        self, task: str, source: str | None, extra_masks: Sequence[Masked]
    ) -> Iterator[Examples]:
        """Like `read`, but in the order of the frames, and with only the latest label of each."""
        return self._masked(_LATEST_BY_FRAME, task, source, extra_masks)

    def copy(
        self, other: Self, task: str, until: int, seq_shift: int, reading_version_shift: int
    ) -> None:
        """Replace a task's examples, label records and marks with those of another journal.

        Once shifted, its examples are all before frame `until`.
        """
        self.delete(task)
        records, new_ids = self.labels.copy(other.labels, task), dict[int, int]()
        sources = "SELECT DISTINCT source FROM examples WHERE task = ?"
        for (source,) in other._db.execute(sources, [task]).fetchall():
            for rows, batch in other._blocks(_ALL, task, source):
                batch.examples["seq"] += seq_shift
                batch.examples["reading_version"] += reading_version_shift
                ids = self._add(batch, [(records.get(row[-2]), row[-1]) for row in rows])
                new_ids.update(zip((row[0] for row in rows), ids, strict=True))
        self.marks.copy(other.marks, task, new_ids, until, seq_shift)

    def add_imported(self, batch: Examples, import_id: str, sent: float) -> None:
        """Add examples of another site or time, in order of `seq`, with a record for each class.

        They get seqs and reading versions below all others, which no frame of the site can have.
        """
        query = "SELECT min(?, coalesce(min(min(seq, reading_version)), 0)) FROM examples"
        ceiling = self.marks.uncover_below(self._db.execute(query, [IMPORTED]).fetchone()[0])
        rows = batch.examples.copy()
        places = np.diff(rows["seq"], prepend=rows["seq"][0]).clip(1, MAX_IMPORTED_GAP).cumsum()
        rows["seq"] = rows["reading_version"] = ceiling - MAX_IMPORTED_GAP - places[-1] + places
        classes = [isinstance(label, str) and label for label in rows["label"]]  # numbers are one
        records = {
            name: self.labels.add_import(batch.task, sent, import_id)
            for name in dict.fromkeys(classes)
        }
        self._add(replace(batch, examples=rows), [(records[name], 0) for name in classes])

    def delete_imported(self, import_id: str, tasks: Iterable[str]) -> dict[str, int]:
        """Delete an import's examples from these tasks. Returns how many each had."""
        ids = self.labels.imported(import_id)
        return {task: self._delete(ids[task]) for task in tasks if task in ids}

    def counts(self) -> dict[str, int]:
        """The number of examples that have not been taken back, by task."""
        query = "SELECT task, sum(NOT taken_back) FROM examples GROUP BY task"
        return dict(self._db.execute(query))

    def sizes(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT task, count(*) FROM examples GROUP BY task"))

    def thin(self, task: str, memory: int) -> int:
        """Make room in the journal of a task with this `memory`. Returns the examples left."""
        columns = f"id, seq, reading_version, time, label, {_CONTRADICTED.format(0)}, taken_back"
        query = f"SELECT {columns} FROM examples WHERE task = ? ORDER BY id"
        examples = [StoredExample(*row) for row in self._db.execute(query, [task])]
        ids = surplus(examples, memory)
        pairs = overwritten(examples, ids)  # which must not count again for losing the later label
        for in_context in False, True:
            self.marks.contradict_by(pairs, in_context)
        return len(examples) - self._delete(ids)

    def take_back(self, task: str, start: float, end: float, sent: bool, undo: bool) -> int:
        """See `Marks.take_back`. Returns how many examples stop counting, or count again."""
        before = self.counts().get(task, 0)
        self.marks.take_back(task, start, end, sent, undo)
        return abs(self.counts().get(task, 0) - before)

    def rename(self, task: str, old: str, new: str) -> int:
        query = "UPDATE examples SET label = ? WHERE task = ? AND label = ?"
        return self._db.execute(query, [new, task, old]).rowcount

    def delete(self, task: str, label: str | None = None) -> int:
        """Delete a task's examples of one class, or all of them. Returns how many."""
        query = "SELECT id FROM examples WHERE task = :task AND (:label IS NULL OR label = :label)"
        return self._delete(
            {id for (id,) in self._db.execute(query, {"task": task, "label": label})}
        )

    def _delete(self, ids: Collection[int]) -> int:
        # One statement for them all would keep every page that it changes in memory.
        self._db.executemany("DELETE FROM examples WHERE id = ?", zip(sorted(ids)))
        self.labels.drop_unused()
        self.features.drop_unused()
        return len(ids)

    def _add(self, batch: Examples, origins: Sequence[tuple[int | None, int]]) -> range:
        """Insert examples, each with its label record and `taken_back`. Returns their ids."""
        (last_id,) = self._db.execute("SELECT coalesce(max(id), 0) FROM examples").fetchone()
        ids = range(last_id + 1, last_id + 1 + len(batch))
        layouts, readings = zip(*self.features.pack(batch.features, batch.values), strict=True)
        fields = batch.examples[["seq", "reading_version", "time", "label", "context"]].tolist()
        self._db.executemany(
            "INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (id, batch.task, batch.source, *row, *origin, layout)
                for id, row, origin, layout in zip(ids, fields, origins, layouts, strict=True)
            ],
        )
        self._db.executemany("INSERT INTO readings VALUES (?, ?)", zip(ids, readings, strict=True))
        return ids

    def _masked(
        self, query: str, task: str, source: str | None, extra_masks: Sequence[Masked]
    ) -> Iterator[Examples]:
        masks = [*extra_masks, *self.marks.masks(task)]
        for _, batch in self._blocks(query, task, source):
            apply_masks(batch, masks)
            yield batch

    def _blocks(
        self, query: str, task: str, source: str | None
    ) -> Iterator[tuple[list[Row], Examples]]:
        """Each block has only the features that its own examples have."""
        lookup = "SELECT * FROM readings WHERE example_id IN (SELECT value FROM json_each(?))"
        for rows in _split(self._db.execute(query, [task, source])):
            readings = dict(self._db.execute(lookup, [json_list(row[0] for row in rows)]))
            names, values = self.features.unpack([(row[1], readings[row[0]]) for row in rows])
            examples = np.array([row[2 : 2 + len(EXAMPLE.names or ())] for row in rows], EXAMPLE)
            yield rows, Examples(task, source, names, examples, values)


def apply_masks(batch: Examples, masks: Sequence[Masked]) -> None:
    """Set the readings that they cover to NaN."""
    if not masks or not len(batch):
        return
    by_sensor = defaultdict(list)
    for column, name in enumerate(batch.features):
        by_sensor[name.partition(".")[0]].append(column)
    seqs = batch.examples["seq"]
    first, last = seqs.min(), seqs.max()
    for mask in masks:
        if mask.since <= last and mask.until > first and mask.sensor in by_sensor:
            covered = np.flatnonzero((mask.since <= seqs) & (seqs < mask.until))
            batch.values[covered[:, None], by_sensor[mask.sensor]] = np.nan


def _split(rows: Iterable[Row]) -> Iterator[list[Row]]:
    block, layouts, features = list[Row](), set[bytes](), set[int]()
    for row in rows:
        block.append(row)
        if row[1] not in layouts:
            layouts.add(row[1])
            features.update(decode_layout(row[1]).tolist())
        if len(block) == BLOCK_ROWS or len(block) * len(features) >= BLOCK_CELLS:
            yield block
            block, layouts, features = [], set(), set()
    if block:
        yield block
