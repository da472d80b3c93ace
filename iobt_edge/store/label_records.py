"""Label records: one for each label message of which the journal still has examples."""

import sqlite3
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from iobt_edge.journal import IMPORTED, Examples, LabelMessage

SENT_DIGITS = 3  # arrival times are kept to the millisecond, so that an operator can type one
VIA_IMPORT = "import"


@dataclass(frozen=True, slots=True)
class LabelRecord:
    sent: float  # when it arrived
    via: str
    value: str | float
    frames: int  # in the journal
    taken_back: int  # of those
    start: float  # the times of the first and the last of them
    end: float
    label_id: str | None


class LabelledFrame(NamedTuple):
    time: float
    label: str | float | None  # None if it was taken back
    message: Hashable  # the same for all frames of one label message; None if there was none


class LabelRecords:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def id_of(self, task: str, message: LabelMessage) -> int:
        """The message's record, which is added if it is new."""
        key, sent = _key(message), round(message.arrived, SENT_DIGITS)
        if row := self._db.execute("SELECT id FROM labels WHERE key = ?", [key]).fetchone():
            return int(row[0])
        return self._add(task, key, sent, message.via, message.label.id)

    def sent(self, message: LabelMessage, unsaved: Sequence[Examples]) -> float | None:
        """When its record says that it arrived; None if it has no examples yet."""
        query, key = "SELECT sent FROM labels WHERE key = ?", _key(message)
        if row := self._db.execute(query, [key]).fetchone():
            return float(row[0])
        waiting = (batch.message for batch in unsaved)
        return next((each.arrived for each in waiting if each and each.key == message.key), None)

    def add_import(self, task: str, sent: float, import_id: str) -> int:
        return self._add(task, None, round(sent, SENT_DIGITS), VIA_IMPORT, import_id)

    def imported(self, import_id: str) -> dict[str, list[int]]:
        """By task, the ids of an import's examples."""
        found = defaultdict(list)
        for task, id in self._db.execute(
            "SELECT labels.task, examples.id FROM examples JOIN labels ON labels.id = record_id "
            "WHERE via = ? AND label_id = ?",
            [VIA_IMPORT, import_id],
        ):
            found[task].append(id)
        return dict(found)

    def copy(self, other: "LabelRecords", task: str) -> dict[int, int]:
        """Add a task's records from another store. Returns the new id for each old one."""
        rows = other._db.execute(
            "SELECT id, sent, via, label_id FROM labels WHERE task = ?", [task]
        )
        return {id: self._add(task, None, *fields) for id, *fields in rows}

    def between(
        self, task: str, start: float, end: float, unsaved: Sequence[Examples] = ()
    ) -> list[LabelRecord]:
        """Those that arrived in this range, oldest first, with the examples not yet written."""
        rows = self._db.execute(
            """SELECT coalesce(key, labels.id), sent, via, min(label), count(*),
                sum(taken_back != 0), min(time), max(time), label_id
            FROM examples JOIN labels ON labels.id = record_id WHERE labels.task = ?
            GROUP BY labels.id""",
            [task],
        )
        records = {key: LabelRecord(*fields) for key, *fields in rows}
        for batch in unsaved:
            if batch.task == task and (message := batch.message):
                records[_key(message)] = _extended(records.get(_key(message)), message, batch)
        return [record for record in records.values() if was_sent_between(record.sent, start, end)]

    def frames(self, task: str, source: str | None) -> list[LabelledFrame]:
        """The site's own labelled frames. Of those at one time, the one that counts is last."""
        query = """SELECT time, CASE WHEN NOT taken_back THEN label END, record_id FROM examples
            WHERE task = ? AND source IS ? AND seq > ? ORDER BY NOT taken_back, id"""
        return [LabelledFrame(*row) for row in self._db.execute(query, [task, source, IMPORTED])]

    def drop_unused(self) -> None:
        used = "SELECT record_id FROM examples WHERE record_id IS NOT NULL"
        self._db.execute(f"DELETE FROM labels WHERE id NOT IN ({used})")

    def _add(self, task: str, key: str | None, *fields: object) -> int:
        insert = "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?)"
        return self._db.execute(insert, [task, key, *fields]).lastrowid or 0


def sent_range(start: float, end: float) -> tuple[float, float]:
    """Round a range as arrival times are rounded."""
    return round(start, SENT_DIGITS), round(end, SENT_DIGITS)


def was_sent_between(arrived: float, start: float, end: float) -> bool:
    start, end = sent_range(start, end)
    return start <= round(arrived, SENT_DIGITS) <= end


def _key(message: LabelMessage) -> str:
    return "/".join(map(str, message.key))


def _extended(record: LabelRecord | None, message: LabelMessage, batch: Examples) -> LabelRecord:
    start, end = batch.examples["time"][[0, -1]].tolist()
    if record:
        return replace(record, frames=record.frames + len(batch), end=end)
    sent, value = round(message.arrived, SENT_DIGITS), batch.examples["label"][0]
    return LabelRecord(sent, message.via, value, len(batch), 0, start, end, message.label.id)
