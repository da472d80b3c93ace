"""One open state file."""

import io
import sqlite3
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import TypeAdapter

from iobt_edge.journal import EVER, Checkpoint, Examples, Masked, SensorRecord
from iobt_edge.store.examples import Journal
from iobt_edge.store.schema import Damaged, check_format, connect, create

_DOSSIER = TypeAdapter(SensorRecord)


class Store:
    """Use it from one thread at a time. The caller commits."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db, self.journal = db, Journal(db)

    @classmethod
    def frozen(cls, path: Path) -> Self:
        """The file as it is now, whatever a daemon goes on to write."""
        db = connect(path)
        try:
            check_format(db, path)
            db.execute("BEGIN")
            db.execute("SELECT count(*) FROM facts").fetchone()
        except BaseException:
            db.close()
            raise
        return cls(db)

    def close(self) -> None:
        self.db.close()

    def settle(self) -> int:
        """Move the write-ahead log into the file. Returns the bytes that both have cost."""
        _, pages, _ = self.db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return int(2 * pages * self.db.execute("PRAGMA page_size").fetchone()[0])

    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.db.execute(query).fetchone()[0])

    def copy_to(self, path: Path) -> None:
        create(path, self.db, live=False)

    def facts(self) -> dict[str, Any]:
        rows = self.db.execute("SELECT name, value FROM facts").fetchall()
        with _parsing():
            return {name: orjson.loads(value) for name, value in rows}

    def write_facts(self, facts: Mapping[str, Any]) -> None:
        self.db.executemany(
            "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) "
            "DO UPDATE SET value = excluded.value WHERE value != excluded.value",
            [(name, orjson.dumps(value).decode()) for name, value in facts.items()],
        )

    def saved(self) -> Checkpoint:
        facts = self.facts()
        return Checkpoint(
            facts.get("seq", 0), facts.get("edition", 0), self.dossiers(), self._arrays()
        )

    def dossiers(self) -> list[SensorRecord]:
        rows = self.db.execute("SELECT dossier FROM sensors ORDER BY rowid").fetchall()
        with _parsing():
            return [_DOSSIER.validate_json(text) for (text,) in rows]

    def write_saved(self, saved: Checkpoint) -> None:
        """Only what has changed reaches the disk."""
        self.write_facts({"seq": saved.seq, "edition": saved.reading_version})
        if saved.sensors is not None:
            self._write_dossiers(saved.sensors)
        if saved.reference:
            np.savez(arrays := io.BytesIO(), allow_pickle=False, **saved.reference)
            self.db.execute("REPLACE INTO reference VALUES (0, ?)", [arrays.getbuffer()])

    def sound_examples(self, task: str) -> Iterator[Examples]:
        """A task's examples, less the readings of sensors that are still accused."""
        accused = [Masked(d.name, d.onset, -EVER) for d in self.dossiers() if d.fault is not None]
        latest = "SELECT source FROM lessons WHERE task = ? ORDER BY id DESC LIMIT 1"
        (source,) = self.db.execute(latest, [task]).fetchone() or (None,)
        return self.journal.read(task, source, accused)

    def _write_dossiers(self, dossiers: Sequence[SensorRecord]) -> None:
        old = dict(self.db.execute("SELECT name, dossier FROM sensors"))
        new = {dossier.name: _DOSSIER.dump_json(dossier).decode() for dossier in dossiers}
        self.db.executemany("DELETE FROM sensors WHERE name = ?", zip(old.keys() - new.keys()))
        self.db.executemany(
            "INSERT INTO sensors VALUES (?, ?) ON CONFLICT (name) "
            "DO UPDATE SET dossier = excluded.dossier",
            [(name, text) for name, text in new.items() if old.get(name) != text],
        )

    def _arrays(self) -> dict[str, NDArray[Any]]:
        """Nothing, if they fail their checksum: trust can learn them again."""
        (blob,) = self.db.execute("SELECT arrays FROM reference").fetchone() or (b"",)
        try:
            with np.load(io.BytesIO(blob), allow_pickle=False) as arrays:
                return dict(arrays)
        except (EOFError, ValueError, zipfile.BadZipFile):
            return {}


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Damaged("a record cannot be read") from error
