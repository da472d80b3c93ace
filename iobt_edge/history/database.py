"""The history file. Every time in it is on history's own clock.

Rows are keyed by their time and only ever appended, so a write touches few pages. There is no
write-ahead log, which would write everything twice.
"""

import shutil
import sqlite3
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import orjson

from iobt_edge.history import blocks
from iobt_edge.history.blocks import Block
from iobt_edge.history.clock import FAR, Run
from iobt_edge.history.renames import Rename, renamed_columns
from iobt_edge.history.series import Series
from iobt_edge.protocol import Refusal
from iobt_edge.store.schema import Damaged, connect

APPLICATION_ID, VERSION = int.from_bytes(b"iobh"), 2
TICKS = 1_000_000  # of a key, in a second
MERGED_SUMMARIES = 12  # of blocks, that become one row, so that a week is read in a few dozen
MAX_EVENTS = 50_000  # of each kind, so that frequent ones cannot push out those that matter
DISK_RESERVE = 128 << 20  # bytes that history leaves free, for what was taught

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE runs (start REAL PRIMARY KEY, end REAL, offset REAL, stopped INTEGER) WITHOUT ROWID;
CREATE TABLE blocks (
    key INTEGER PRIMARY KEY,  -- here and below, the time of its end in microseconds
    start REAL, step REAL, seq INTEGER, reading_version INTEGER,  -- the last two are of its end
    data BLOB
);
CREATE TABLE summaries (key INTEGER PRIMARY KEY, start REAL, merged INTEGER, data BLOB);
CREATE TABLE events (key INTEGER PRIMARY KEY, kind TEXT, subject TEXT, details TEXT);  -- JSON
CREATE TABLE renames (key INTEGER PRIMARY KEY, old TEXT, new TEXT);
COMMIT;
"""

_FREE_KEY = "max(?, (SELECT coalesce(max(key), 0) + 1 FROM {}))"  # two may come in a microsecond

T = TypeVar("T")


class HistoryEvent(NamedTuple):
    time: float
    kind: str
    subject: str  # a sensor, a task, an alarm or a command; or empty
    details: dict[str, Any]


class Reach(NamedTuple):
    start: float | None = None  # of the oldest frame
    step: float | None = None  # seconds between the latest frames that were kept
    seq: int = -1  # of the latest frame
    reading_version: int = 0
    size: int = 0  # bytes


class HistoryFile:
    """One thread at a time may use it. A block that fails its checksum is passed over."""

    def __init__(self, path: Path | None, writable: bool) -> None:
        """With no `path`, it is in RAM. Raises `sqlite3.DatabaseError` if the file is damaged."""
        self._path, mode = path, "rwc" if writable else "rw"  # even a reader may have to roll back
        self.db = (
            connect(path, mode) if path else sqlite3.connect(":memory:", check_same_thread=False)
        )
        try:
            self._prepare(writable)
        except Exception:
            self.db.close()
            raise

    def close(self) -> None:
        self.db.close()

    def runs(self) -> list[Run]:
        return [Run(*row) for row in self.db.execute("SELECT * FROM runs ORDER BY start")]

    def reach(self) -> Reach:
        first = self.db.execute("SELECT start FROM blocks ORDER BY key LIMIT 1").fetchone()
        latest = "SELECT step, seq, reading_version FROM blocks ORDER BY key DESC LIMIT 1"
        known = (*first, *self.db.execute(latest).fetchone()) if first else ()
        return Reach(*known)._replace(size=self._used())

    def blocks(self, start: float, end: float = FAR, from_time: bool = False) -> Iterator[Block]:
        """Those that have a frame from `start` to `end`, under today's names."""
        renames = self._renames()
        for block in self._decoded("blocks", start, end, lambda b: blocks.decode(b, from_time)):
            named = block.named
            names, values = renamed_columns(named.names, named.frames.values, renames, block.end)
            frames = replace(named.frames, values=values)
            yield replace(block, named=replace(named, names=names, frames=frames))

    def summaries(self, start: float, end: float) -> Iterator[Series]:
        renames = self._renames()
        for series in self._decoded("summaries", start, end, Series.decode):
            names, values = renamed_columns(series.names, series.values, renames, series.ends[-1])
            yield replace(series, names=names, values=values)

    def events(
        self, start: float, end: float, kinds: Collection[str], subject: str | None, limit: int
    ) -> list[HistoryEvent]:
        """The latest, oldest first. No `kinds` means any."""
        query = """SELECT * FROM events WHERE key BETWEEN ?1 AND ?2
            AND (?3 = '[]' OR kind IN (SELECT value FROM json_each(?3)))
            AND (?4 IS NULL OR subject = ?4) ORDER BY key DESC LIMIT ?5"""
        wanted = _key(start), _key(end), orjson.dumps([*kinds]).decode(), subject, limit
        return [
            HistoryEvent(key / TICKS, kind, subject, orjson.loads(details))
            for key, kind, subject, details in reversed(self.db.execute(query, wanted).fetchall())
        ]

    def add_run(self, run: Run) -> None:
        self.db.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", run)

    def add_block(self, block: Block, data: bytes, summary: bytes) -> int:
        """Returns the bytes that merging summaries wrote besides."""
        frames, key = block.named.frames, _key(block.end)
        position = int(frames.seqs[-1]), int(frames.reading_versions[-1])
        row = key, block.start, block.step, *position, data
        self.db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", row)
        self.db.execute("INSERT INTO summaries VALUES (?, ?, 0, ?)", [key, block.start, summary])
        return self._merge_summaries(at_least=MERGED_SUMMARIES)

    def add_events(self, events: Sequence[HistoryEvent]) -> None:
        rows = [
            (_key(time), *ids, orjson.dumps(details).decode()) for time, *ids, details in events
        ]
        self.db.executemany(
            f"INSERT INTO events VALUES ({_FREE_KEY.format('events')}, ?, ?, ?)", rows
        )

    def add_rename(self, rename: Rename) -> None:
        """It applies to the rows so far, so none of those may be merged with a later one."""
        self._merge_summaries(at_least=1)
        row = _key(rename.time) + 1, rename.old, rename.new
        self.db.execute(f"INSERT INTO renames VALUES ({_FREE_KEY.format('renames')}, ?, ?)", row)

    def expire(self, before: float) -> None:
        for table in "blocks", "summaries", "events", "renames":
            self.db.execute(f"DELETE FROM {table} WHERE key < ?", [_key(before)])
        self.db.execute("DELETE FROM runs WHERE end < ?", [before])

    def make_room(self, needed: int, max_size: float) -> bool:
        """Expire the oldest blocks until so many more bytes fit. Says whether they do."""
        if self._path:
            spare = shutil.disk_usage(self._path.parent).free - DISK_RESERVE
            max_size = min(max_size, self._path.stat().st_size + max(spare, 0))
        while self._used() + needed > max_size:
            if (oldest := self.db.execute("SELECT min(key) FROM blocks").fetchone()[0]) is None:
                return False
            self.expire((oldest + 2) / TICKS)
        return True

    def shrink(self) -> None:
        """Give space back if most of the file is unused, as after its setting was shortened."""
        if self._path and self._path.stat().st_size > 2 * self._used() + (1 << 20):
            self.db.execute("VACUUM")

    def _prepare(self, writable: bool) -> None:
        self.db.execute("PRAGMA secure_delete = FAST")  # some builds would overwrite expired pages
        self.db.execute("PRAGMA cache_size = -256")  # KiB
        ids = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_count"
        application, version, pages = self.db.execute(ids).fetchone()
        if writable and not pages:
            self.db.executescript(SCHEMA)
        elif application != APPLICATION_ID:
            raise Damaged("it is not a history file")
        elif version != VERSION:
            raise Refusal("newer_format", f"{self._path} is from a later version of iobt-edge")

    def _used(self) -> int:
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        query = f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}"
        return int(self.db.execute(query).fetchone()[0])

    def _renames(self) -> list[Rename]:
        rows = self.db.execute("SELECT * FROM renames ORDER BY key")
        return [Rename(key / TICKS, old, new) for key, old, new in rows]

    def _decoded(
        self, table: str, start: float, end: float, decode: Callable[[bytes], T]
    ) -> Iterator[T]:
        """A query for each row, so that a slow reader never holds up the daemon's writes."""
        query = f"SELECT key, start, data FROM {table} WHERE key > ? ORDER BY key LIMIT 1"
        key = _key(start) - 1
        while (rows := self.db.execute(query, [key]).fetchall()) and rows[0][1] <= end:
            key, _, data = rows[0]
            with suppress(zlib.error, TypeError):
                yield decode(data)

    def _merge_summaries(self, at_least: int) -> int:
        latest = "SELECT key, start, merged FROM summaries ORDER BY key DESC LIMIT ?"
        rows = [row for row in self.db.execute(latest, [MERGED_SUMMARIES]) if not row[2]]
        if len(rows) < at_least:
            return 0
        (last, _, _), (first, start, _) = rows[0], rows[-1]
        parts = self._decoded("summaries", (first - 1) / TICKS, last / TICKS, Series.decode)
        data = Series.joined([*parts]).encode()
        self.db.execute("DELETE FROM summaries WHERE key >= ?", [first])
        self.db.execute("INSERT INTO summaries VALUES (?, ?, 1, ?)", [last, start, data])
        self._cap_events()
        return 2 * len(data)  # the pages of the old rows go to the rollback journal

    def _cap_events(self) -> None:
        crowded = (
            f"SELECT kind, count(*) - {MAX_EVENTS} AS over FROM events GROUP BY 1 HAVING over > 0"
        )
        oldest = "SELECT key FROM events WHERE kind = ? ORDER BY key LIMIT ?"
        surplus = self.db.execute(crowded).fetchall()
        self.db.executemany(f"DELETE FROM events WHERE key IN ({oldest})", surplus)


def _key(time: float) -> int:
    return round(time * TICKS)
