"""The state file: its location, format and migrations, and how one is opened or created."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.store import migration_1_to_2

STATE_FILE = "state.db"
APPLICATION_ID = int.from_bytes(b"iobt")
MIGRATIONS = [migration_1_to_2.migrate]  # in order: each converts a format version to the next
VERSION = 1 + len(MIGRATIONS)
BUSY_TIMEOUT = 5.0  # seconds to wait for another connection's lock

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};

CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- the order in which the labels arrived
    task TEXT NOT NULL,
    source TEXT,  -- the feature that supplied the label; NULL if it was sent as a message
    seq INTEGER NOT NULL,
    reading_version INTEGER NOT NULL,
    time REAL NOT NULL,
    label NOT NULL,  -- text for a class, a real for a number
    label_id TEXT,
    context TEXT,
    taken_back INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE readings (
    example_id INTEGER PRIMARY KEY REFERENCES examples ON DELETE CASCADE,
    slots BLOB NOT NULL  -- little-endian 32-bit floats; NaN, or past the end, where missing
);
CREATE TABLE features (
    slot INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    after INTEGER NOT NULL  -- up to this example id, the slot belonged to another feature
);
CREATE TABLE contradictions (
    example_id INTEGER REFERENCES examples ON DELETE CASCADE,
    in_context INTEGER,  -- 1: left out of its context's model; 0: left out of the general one
    time REAL NOT NULL,
    lifted INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (example_id, in_context)
) WITHOUT ROWID;
CREATE TABLE masks (sensor TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER NOT NULL);
CREATE TABLE sensors (name TEXT PRIMARY KEY, record TEXT NOT NULL);  -- JSON
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);  -- JSON
CREATE TABLE reference (id INTEGER PRIMARY KEY, arrays BLOB NOT NULL);  -- one .npz, with no pickles
"""


class Damaged(sqlite3.DatabaseError):
    """The file is corrupt, or is not a state file."""


def is_damage(error: Exception) -> bool:
    """True for a corrupt file; false for a full disk, a lock or a missing permission."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def state_folder(settings: Settings) -> Path:
    if given := settings.state_dir or os.environ.get("STATE_DIRECTORY"):
        return Path(given).expanduser()
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(home, "iobt-edge", settings.node)


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """Open an existing file. `mode` is SQLite's "ro" or "rw"."""
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    # A cached statement would keep a copy of the last blob that it was given.
    return sqlite3.connect(
        uri, BUSY_TIMEOUT, check_same_thread=False, cached_statements=0, uri=True
    )


def format_version(db: sqlite3.Connection, path: Path) -> int:
    """Raises Damaged if this is not a state file, and Refusal if its format is too new."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version < 1 or db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise Damaged("it is empty, or is not iobt-edge's")
    if version > VERSION:
        found = f"has format version {version}, and this iobt-edge reads up to version {VERSION}"
        advice = "upgrade it, or put an older backup in the file's place"
        raise Refusal("newer_format", f"{path} {found}; {advice}")
    return version


def configure(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = FULL")  # a commit survives a power cut
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA cache_size = -256")  # kB; the kernel caches the file anyway
    db.execute("PRAGMA temp_store = MEMORY")
    db.execute(f"PRAGMA journal_size_limit = {4 << 20}")


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Convert from `version` to the current format, in one transaction that the caller commits."""
    db.execute("BEGIN IMMEDIATE")
    try:
        for migration in MIGRATIONS[version - 1 :]:
            migration(db)
    except ValueError as error:
        raise Damaged("a record cannot be converted") from error
    db.execute(f"PRAGMA user_version = {VERSION}")


def check_integrity(db: sqlite3.Connection) -> None:
    if (result := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise Damaged(result)


def create(path: Path, original: sqlite3.Connection | None = None, wal: bool = True) -> None:
    """Atomically create an empty store, or a copy of `original`."""
    draft = path.with_name(f".{path.name}.part")
    try:
        remove(draft)
        draft.touch(0o600)
        with closing(sqlite3.connect(draft)) as db:
            if original:
                original.backup(db)
            else:
                db.executescript(f"BEGIN; {SCHEMA} COMMIT;")
            db.execute(f"PRAGMA journal_mode = {'WAL' if wal else 'DELETE'}")
        _sync(draft)
        draft.replace(path)
        _sync(path.parent)
    finally:
        remove(draft)


def database_files(path: Path) -> list[Path]:
    """Those that exist of a database file and the files that SQLite keeps beside it."""
    files = (path.with_name(path.name + suffix) for suffix in ("", "-wal", "-shm", "-journal"))
    return [file for file in files if file.exists()]


def remove(path: Path) -> None:
    for file in database_files(path):
        file.unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
