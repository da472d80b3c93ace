"""A state file: its format, and opening, making and copying one."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from iobt_edge.protocol import Refusal

STATE_FILE = "state.db"
APPLICATION = int.from_bytes(b"iobt")
VERSION = 1
BUSY_TIMEOUT = 5.0  # seconds

SCHEMA = f"""
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {VERSION};
PRAGMA journal_mode = WAL;

CREATE TABLE lessons (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- the order in which labels came
    task TEXT NOT NULL,
    source TEXT,  -- the feature that supplied the label; NULL if it was sent
    seq INTEGER NOT NULL,
    edition INTEGER NOT NULL,
    time REAL NOT NULL,
    label NOT NULL,  -- text for a class, a real for a number
    label_id TEXT,
    context TEXT,
    taken_back INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE readings (
    lesson INTEGER PRIMARY KEY REFERENCES lessons ON DELETE CASCADE,
    slots BLOB NOT NULL  -- little-endian 32-bit floats; NaN, or past the end, where missing
);
CREATE TABLE features (
    slot INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    after INTEGER NOT NULL  -- up to this lesson, the slot was another feature's
);
CREATE TABLE contradictions (
    lesson INTEGER REFERENCES lessons ON DELETE CASCADE,
    in_context INTEGER,  -- it no longer teaches its context; else, no longer the task in general
    time REAL NOT NULL,
    lifted INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (lesson, in_context)
) WITHOUT ROWID;
CREATE TABLE masks (sensor TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER NOT NULL);
CREATE TABLE sensors (name TEXT PRIMARY KEY, dossier TEXT NOT NULL);  -- JSON
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);  -- JSON
CREATE TABLE reference (id INTEGER PRIMARY KEY, arrays BLOB NOT NULL);  -- one .npz, with no pickles
"""


class Damaged(sqlite3.DatabaseError):
    """The file is not a whole store."""


def is_damage(error: Exception) -> bool:
    """As against a disk that is full, or a file that is locked or out of reach."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect(path: Path, alone: bool = False) -> sqlite3.Connection:
    """To a file that exists. `alone` locks others out, and so needs no room on the disk."""
    db = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=rw",
        BUSY_TIMEOUT,
        check_same_thread=False,
        uri=True,
        cached_statements=0,  # a cached one keeps a copy of the last blob that it was given
    )
    if alone:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


def check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
        raise Damaged("it is empty, or is not iobt-edge's")
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise Refusal(
            "newer_format",
            f"{path} has format version {version}, and this iobt-edge reads up to version "
            f"{VERSION}; upgrade it, or put an older backup in the file's place",
        )
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA synchronous = FULL")  # a commit survives a power cut
    db.execute("PRAGMA cache_size = -256")  # kB; the kernel caches the file anyway
    db.execute("PRAGMA temp_store = MEMORY")
    db.execute(f"PRAGMA journal_size_limit = {4 << 20}")


def check_whole(db: sqlite3.Connection) -> None:
    if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise Damaged(verdict)


def create(path: Path, original: sqlite3.Connection | None = None, live: bool = True) -> None:
    """Make a new store, or a copy. The file appears whole or not at all.

    One that is not to be `live` has no write-ahead log, so that reading it writes nothing.
    """
    draft = path.with_name(f".{path.name}.part")
    try:
        remove(draft)
        draft.touch(0o600)
        with closing(sqlite3.connect(draft)) as db:
            if original:
                original.backup(db)
            else:
                db.executescript(SCHEMA)
            db.execute(f"PRAGMA journal_mode = {'WAL' if live else 'DELETE'}")
        _sync(draft)
        draft.replace(path)
        _sync(path.parent)
    finally:
        remove(draft)


def with_companions(path: Path) -> list[Path]:
    """The file, and those that SQLite may keep beside it."""
    return [path.with_name(path.name + suffix) for suffix in ("", "-wal", "-shm", "-journal")]


def remove(path: Path) -> None:
    for file in with_companions(path):
        file.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
