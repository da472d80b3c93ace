"""An open state file: its journal, sensor records, facts and trust reference."""

import io
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import TypeAdapter

from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.journal import MAX_SEQ, Checkpoint, Examples, Masked, SensorRecord
from iobt_edge.store import schema
from iobt_edge.store.examples import Journal

_RECORD = TypeAdapter(SensorRecord)


class Store:
    """Use it from one thread at a time. No method commits: the caller does."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db, self.journal = db, Journal(db)

    @classmethod
    def frozen(cls, path: Path) -> Self:
        """Open a read-only view of the file as it is now, unaffected by later writes.

        The file is never changed: an older format is migrated in a copy, in memory.
        """
        with ExitStack() as cleanup, schema.expecting_format():
            file = cleanup.enter_context(closing(schema.connect(path, "ro")))
            schema.configure(file)
            file.execute("BEGIN")  # the first read, just below, fixes what this transaction sees
            if (version := schema.format_version(file, path)) == schema.VERSION:
                cleanup.pop_all()
                return cls(file)
            schema.check_integrity(file)
            file.backup(copy := sqlite3.connect(":memory:", check_same_thread=False))
        schema.configure(copy)
        schema.migrate(copy, version, (store := cls(copy)).verify)
        return store

    def close(self) -> None:
        self.db.close()

    def verify(self) -> None:
        """Read the whole file, and raise Damaged if it is corrupt."""
        schema.verify(self.db)
        with schema.expecting_format():  # a version-1 file had no checksums to vouch for these
            self.facts()
            self.sensor_records()

    def check_disk_space(self, folder: Path) -> None:
        """Raise OSError unless a copy in `folder` would leave as much free space as it takes."""
        query = "SELECT 2 * page_count * page_size FROM pragma_page_count, pragma_page_size"
        if shutil.disk_usage(folder).free < (needed := self.db.execute(query).fetchone()[0]):
            raise OSError(f"too little room for a copy: {needed:,} bytes must be free in {folder}")

    def copy_to(self, path: Path) -> None:
        """Write a copy, or raise Damaged and write nothing."""
        schema.create(path, self.db, wal=False)  # so that the copy is a single file

    def facts(self) -> dict[str, Any]:
        """Small named values: frame counters, uptime, and each task's pause and limits."""
        return {name: orjson.loads(text) for name, text in self.db.execute("SELECT * FROM facts")}

    def write_facts(self, facts: Mapping[str, Any]) -> None:
        self.db.executemany(
            "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) "
            "DO UPDATE SET value = excluded.value WHERE value != excluded.value",
            [(name, orjson.dumps(value).decode()) for name, value in facts.items()],
        )

    def position(self) -> Checkpoint:
        """The frame counters alone, without the sensor records and the trust reference."""
        facts = self.facts()
        return Checkpoint(facts.get("seq", 0), facts.get("reading_version", 0))

    def saved(self) -> Checkpoint:
        return replace(
            self.position(),
            sensors=self.sensor_records(),
            reference=self._reference(),
            amended=self.facts().get("amended", False),
        )

    def note_amendment(self) -> None:
        """Call it when an operator changes the journal. It holds until sensors are next saved."""
        self.write_facts({"amended": True})

    def sensor_records(self) -> list[SensorRecord]:
        rows = self.db.execute("SELECT record FROM sensors ORDER BY rowid")
        return [_RECORD.validate_json(text) for (text,) in rows]

    def write_saved(self, saved: Checkpoint) -> None:
        """Write a checkpoint. Facts and sensor records that are unchanged cause no disk write."""
        self.write_facts({"seq": saved.seq, "reading_version": saved.reading_version})
        if saved.sensors is not None:
            self.db.execute("DELETE FROM facts WHERE name = 'amended'")
            old = dict(self.db.execute("SELECT name, record FROM sensors"))
            new = {record.name: _RECORD.dump_json(record).decode() for record in saved.sensors}
            self.db.executemany("DELETE FROM sensors WHERE name = ?", zip(old.keys() - new.keys()))
            self.db.executemany(
                "INSERT INTO sensors VALUES (?, ?) ON CONFLICT (name) "
                "DO UPDATE SET record = excluded.record",
                [(name, text) for name, text in new.items() if old.get(name) != text],
            )
        if saved.reference:
            np.savez(arrays := io.BytesIO(), allow_pickle=False, **saved.reference)
            self.db.execute("DELETE FROM reference")
            self.db.execute("INSERT INTO reference VALUES (0, ?)", [arrays.getbuffer()])

    def sources(self) -> dict[str, str | None]:
        """By task, the feature that supplied its latest label, or None if that was sent."""
        query = "SELECT task, source, max(id) FROM examples GROUP BY task"
        return {task: source for task, source, _ in self.db.execute(query)}

    def frames(self, task: str) -> Iterator[Examples]:
        """A task's labelled frames in order, without the readings of sensors flagged as faulty."""
        masks = fault_masks(self.sensor_records(), until=MAX_SEQ)
        return self.journal.read_frames(task, self.sources().get(task), masks)

    def export(self, task: str) -> Iterator[Examples]:
        """Its `frames` without features from time, since whatever reads them derives its own."""
        records = self.sensor_records()
        reported = {f"{record.name}.{name}" for record in records for name in record.channels}
        for block in self.frames(task):
            names = set(block.features)
            derived = [
                name not in reported and is_from_time(name, names) for name in block.features
            ]
            block.values[:, derived] = np.nan
            yield block

    def _reference(self) -> dict[str, NDArray[Any]]:
        if not (row := self.db.execute("SELECT arrays FROM reference").fetchone()):
            return {}
        with np.load(io.BytesIO(row[0]), allow_pickle=False) as arrays:
            return dict(arrays)


def fault_masks(records: Sequence[SensorRecord], until: int) -> list[Masked]:
    """A mask for each sensor that is flagged as faulty, from the fault's onset to frame `until`."""
    faulty = (record for record in records if record.fault is not None)
    return [Masked(record.name, record.onset, until) for record in faulty]
