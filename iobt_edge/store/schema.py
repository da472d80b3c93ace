"""The state file: its location, format and migrations, and how one is opened or created."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.store import checksums, migration_1_to_2

STATE_FILE = "state.db"
APPLICATION_ID = int.from_bytes(b"iobt")
MIGRATIONS = [migration_1_to_2.migrate]  # in order: each converts a format version to the next
VERSION = 1 + len(MIGRATIONS)
BUSY_TIMEOUT = 5.0  # seconds to wait for another connection's lock

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};

CREATE TABLE labels (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL,
    key TEXT UNIQUE,  -- by which the later frames of a running label find their record
    sent REAL NOT NULL,
    via TEXT NOT NULL,
    label_id TEXT
);
CREATE TABLE examples (
    id INTEGER PRIMARY KEY,  -- the order in which the labels arrived
    task TEXT NOT NULL,
    source TEXT,  -- the feature that supplied the label, if any did
    seq INTEGER NOT NULL,
    reading_version INTEGER NOT NULL,
    time REAL NOT NULL,
    label NOT NULL,  -- text for a class, a real for a number
    context TEXT,
    record_id INTEGER,  -- in labels, unless a sensor or a recording supplied the label
    taken_back INTEGER NOT NULL,
    layout BLOB NOT NULL  -- the features that it has readings of
);
CREATE TABLE readings (
    example_id INTEGER PRIMARY KEY REFERENCES examples ON DELETE CASCADE,
    floats BLOB NOT NULL
);
CREATE TABLE features (id INTEGER PRIMARY KEY, name TEXT UNIQUE);  -- no name: it was erased
CREATE TABLE contradictions (
    example_id INTEGER REFERENCES examples ON DELETE CASCADE,
    in_context INTEGER,  -- 1: left out of its context's model; 0: left out of the general one
    time REAL NOT NULL,
    sent REAL,
    lifted INTEGER NOT NULL,
    PRIMARY KEY (example_id, in_context)
) WITHOUT ROWID;
CREATE TABLE masks (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL,
    sensor TEXT NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    time REAL,
    sent REAL,
    lifted INTEGER NOT NULL
);
CREATE TABLE checksums (name TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE sensors (name TEXT PRIMARY KEY, record TEXT NOT NULL);  -- JSON
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);  -- JSON
CREATE TABLE reference (id INTEGER PRIMARY KEY, arrays BLOB NOT NULL);  -- one .npz, with no pickles
"""


class Damaged(sqlite3.DatabaseError):
    """The file is corrupt, or is not a state file."""


def is_damage(error: Exception) -> bool:
    """True for a corrupt file; false for a full disk, a lock or a missing permission."""
    code = getattr(error, "sqlite_errorcode", 0)
    corrupt = code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return isinstance(error, Damaged) or corrupt or code == sqlite3.SQLITE_IOERR_READ


@contextmanager
def expecting_format() -> Iterator[None]:
    """Raise Damaged for content that is not as the format says, such as a missing column."""
    try:
        yield
    except (Damaged, Refusal):
        raise
    except (sqlite3.Error, ValueError) as error:
        # An error with no code is Python's, such as for text that is not UTF-8.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT) or is_damage(error):
            raise Damaged(f"its content cannot be read: {error}") from error
        raise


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
    if version != VERSION and _checked_version(db) not in (None, version):
        raise Damaged("its format version is wrong")
    if version > VERSION:
        found = f"has format version {version}, and this iobt-edge reads up to version {VERSION}"
        advice = "upgrade it, or put an older backup in the file's place"
        raise Refusal("newer_format", f"{path} {found}; {advice}")
    return version


def configure(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = FULL")  # a commit survives a power cut
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = FAST")  # some builds would write zeros over each freed page
    db.execute("PRAGMA cache_size = -256")  # kB; the kernel caches the file anyway
    db.execute("PRAGMA temp_store = MEMORY")
    db.execute(f"PRAGMA journal_size_limit = {4 << 20}")


def migrate(db: sqlite3.Connection, version: int, check: Callable[[], None]) -> None:
    """Convert from `version` to the current format in one transaction, unless `check` raises."""
    db.execute("PRAGMA foreign_keys = OFF")  # so that a table can be replaced
    with db, expecting_format():
        db.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[version - 1 :]:
            migration(db)
        db.execute(f"PRAGMA user_version = {VERSION}")
        checksums.seal(db)
        check()
    db.execute("PRAGMA foreign_keys = ON")


def check_integrity(db: sqlite3.Connection) -> None:
    """Raise Damaged unless SQLite's own structures are sound."""
    with expecting_format():
        if (result := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise Damaged(result)


def verify(db: sqlite3.Connection) -> None:
    """Read the whole file, and raise Damaged unless it holds just what was written."""
    check_integrity(db)
    with expecting_format():
        if tables := checksums.mismatches(db):
            raise Damaged(f"the checksum of {', '.join(tables)} is wrong")


def check_writable(db: sqlite3.Connection, path: Path) -> None:
    """Raise Damaged if it is the file's header that forbids writing, and not its permissions."""
    try:
        with db:
            db.execute("DELETE FROM facts WHERE 0")  # takes the write lock, and changes nothing
    except sqlite3.OperationalError as error:
        allowed = all(os.access(file, os.W_OK) for file in [path.parent, *database_files(path)])
        if error.sqlite_errorcode == sqlite3.SQLITE_READONLY and allowed:
            raise Damaged("its header forbids writing") from error


def create(path: Path, original: sqlite3.Connection | None = None, wal: bool = True) -> None:
    """Atomically create an empty store, or a copy of `original`. Raises Damaged for a bad copy."""
    draft = path.with_name(f".{path.name}.part")
    try:
        remove(draft)
        draft.touch(0o600)
        with closing(sqlite3.connect(draft)) as db:
            if original:
                original.backup(db)
                check_writable(db, draft)
                (verify if format_version(db, path) == VERSION else check_integrity)(db)
            else:
                db.executescript(f"BEGIN; {SCHEMA}")
                checksums.seal(db)
                db.commit()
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


def _checked_version(db: sqlite3.Connection) -> int | None:
    """The format version that is kept with the checksums, if the file has any."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'checksums'").fetchone():
        return None
    rows = db.execute("SELECT * FROM checksums WHERE name = ?", [checksums.VERSION_ROW])
    return next((row[1] for row in rows), None)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
