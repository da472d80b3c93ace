"""Marks keep stored examples or readings out of use, and can be lifted.

A contradiction, and the mask of a sensor that was relearned, are caused by labels. Each keeps its
cause as two times, so that taking that label back lifts it even after the label was thinned: the
`time` of the labelled frame, and when the label was `sent`.

The mask of a relearned sensor covers its whole past, including what had been imported by then. So
it is the only kind that begins below `IMPORTED`.
"""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from iobt_edge.journal import IMPORTED, MIN_SEQ, Contradicted, Masked
from iobt_edge.store.label_records import sent_range
from iobt_edge.store.readings import json_list

SPARE_MASKS = 1024  # this many recent masks are kept even if unused, for labels that arrive late
BY_FRAME, BY_ARRIVAL = 1, 2  # the bits of `taken_back` and `lifted`: each is undone on its own

_WITH_RECORD = "examples LEFT JOIN labels ON labels.id = record_id"
_LATEST = f"FROM {_WITH_RECORD} WHERE examples.task = :task ORDER BY examples.id DESC LIMIT 1"
_UNLESS_MARKED = """ON CONFLICT (example_id, in_context)
    DO UPDATE SET time = excluded.time, sent = excluded.sent, lifted = 0 WHERE lifted"""


class Relearning(NamedTuple):
    """A task does not use the readings that a sensor gave before it was relearned."""

    task: str
    sensor: str
    seq: int


class Marks:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def contradict(self, entry: Contradicted) -> None:
        fields = {key: getattr(entry, key) for key in ("task", "context", "time", "first", "last")}
        classes = entry.classes and json_list(entry.classes)
        self._db.execute(
            f"""INSERT INTO contradictions
            SELECT id, :context IS NOT NULL, :time, (SELECT sent {_LATEST}), 0 FROM examples
            WHERE task = :task AND (:context IS NULL OR context = :context)
                AND seq BETWEEN :first AND :last
                AND (:classes IS NULL OR label IN (SELECT value FROM json_each(:classes)))
                AND reading_version NOT IN (SELECT value FROM json_each(:kept))
            {_UNLESS_MARKED}""",
            fields | {"classes": classes, "kept": json_list(entry.kept)},
        )

    def contradict_by(self, pairs: Iterable[tuple[int, int]], in_context: bool) -> None:
        """Mark the first example of each pair as contradicted by the second."""
        self._db.executemany(
            f"INSERT INTO contradictions SELECT ?, {in_context:d}, time, sent, 0 "
            f"FROM {_WITH_RECORD} WHERE examples.id = ? {_UNLESS_MARKED}",
            pairs,
        )

    def mask(self, task: str, mask: Masked) -> None:
        """Insert a mask, and now and then delete old masks that cover no example."""
        latest = self._db.execute(f"SELECT seq, time, sent {_LATEST}", {"task": task}).fetchone()
        by_labels = mask.since == MIN_SEQ and latest and latest[0] >= mask.until
        row = task, mask.sensor, mask.since, mask.until, *(latest[1:] if by_labels else [None] * 2)
        insert = "INSERT INTO masks VALUES (NULL, ?, ?, ?, ?, ?, ?, 0)"
        if (newest := self._db.execute(insert, row).lastrowid) and newest % SPARE_MASKS == 0:
            self._db.execute(
                "DELETE FROM masks WHERE id <= ? AND NOT EXISTS (SELECT 1 FROM examples "
                "WHERE examples.task = masks.task AND since <= seq AND seq < until)",
                [newest - SPARE_MASKS],
            )

    def masks(self, task: str) -> list[Masked]:
        query = "SELECT sensor, since, until FROM masks WHERE task = ? AND NOT lifted"
        return [Masked(*row) for row in self._db.execute(query, [task])]

    def relearnings(self) -> set[Relearning]:
        query = "SELECT task, sensor, until FROM masks WHERE since <= ? AND NOT lifted"
        return {Relearning(*row) for row in self._db.execute(query, [IMPORTED])}

    def uncover_below(self, seq: int) -> int:
        """Let no mask cover frames that are imported later. Returns the seq to keep them below."""
        lowest = "SELECT min(:seq, coalesce(min(since), 0)) FROM masks WHERE since != :all"
        (seq,) = self._db.execute(lowest, {"seq": seq, "all": MIN_SEQ}).fetchone()
        self._db.execute("UPDATE masks SET since = ? WHERE since = ?", [seq, MIN_SEQ])
        return int(seq)

    def rename_sensor(self, old: str, new: str, until: int) -> None:
        """Move a sensor's masks to another name. None of them then reaches frame `until`."""
        self._db.execute("DELETE FROM masks WHERE sensor = ? AND since >= ?", [old, until])
        self._db.execute(
            "UPDATE masks SET sensor = ?, until = min(until, ?) WHERE sensor = ?", [new, until, old]
        )

    def count_take_back(self, task: str, start: float, end: float, sent: bool, undo: bool) -> int:
        """How many examples `take_back` would stop from counting, or let count again."""
        query = f"SELECT count(*) {_examples_within(sent)} AND taken_back = :bit * {undo:d}"
        return int(self._db.execute(query, _span(task, start, end, sent)).fetchone()[0])

    def take_back(self, task: str, start: float, end: float, sent: bool, undo: bool) -> None:
        """Mark the examples whose frames lie in a range, or whose labels were `sent` in it.

        The marks that they caused are lifted. A relearned sensor's mask is lifted for every task.
        """
        span, within = _span(task, start, end, sent), _within(sent)
        change = "& ~:bit" if undo else "| :bit"
        self._db.execute(
            f"UPDATE examples SET taken_back = taken_back {change} WHERE id IN "
            f"(SELECT examples.id {_examples_within(sent)})",
            span,
        )
        self._db.execute(
            f"UPDATE contradictions SET lifted = lifted {change} WHERE {within} "
            "AND example_id IN (SELECT id FROM examples WHERE task = :task)",
            span,
        )
        self._db.execute(
            f"UPDATE masks SET lifted = lifted {change} WHERE (sensor, since, until) IN "
            f"(SELECT sensor, since, until FROM masks WHERE task = :task AND {within})",
            span,
        )

    def copy(
        self, other: "Marks", task: str, new_ids: Mapping[int, int], until: int, seq_shift: int
    ) -> None:
        """Give a task the marks of another store, whose examples are all before frame `until`.

        Our own masks go on covering the faults of later frames, which may yet be labelled.
        """
        old = other._db.execute("SELECT * FROM contradictions")
        marks = ((new_ids[id], *mark) for id, *mark in old if id in new_ids)
        self._db.executemany("INSERT INTO contradictions VALUES (?, ?, ?, ?, ?)", marks)
        scope = {"task": task, "until": until, "all": MIN_SEQ, "shift": seq_shift}
        self._db.execute(
            f"DELETE FROM masks WHERE task = :task AND (until <= :until OR since <= {IMPORTED})",
            scope,
        )
        self._db.execute("UPDATE masks SET since = max(since, :until) WHERE task = :task", scope)
        masks = other._db.execute(
            "SELECT task, sensor, CASE since WHEN :all THEN since ELSE since + :shift END, "
            "until + :shift, time, sent, lifted FROM masks WHERE task = :task",
            scope,
        )
        self._db.executemany("INSERT INTO masks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", masks)


def _span(task: str, start: float, end: float, sent: bool) -> dict[str, object]:
    start, end = sent_range(start, end) if sent else (start, end)
    return {"task": task, "start": start, "end": end, "bit": BY_ARRIVAL if sent else BY_FRAME}


def _within(sent: bool) -> str:
    return f"{'sent' if sent else 'time'} BETWEEN :start AND :end"


def _examples_within(sent: bool) -> str:
    """A range of frames is of the site's own: an imported frame's time is another machine's."""
    own = "" if sent else f"AND seq >= {IMPORTED}"
    return f"FROM {_WITH_RECORD} WHERE examples.task = :task AND {_within(sent)} {own}"
