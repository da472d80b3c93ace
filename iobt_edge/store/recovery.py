"""Opening a state folder for writing: locking it, upgrading old formats, recovering from damage."""

import fcntl
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import structlog

from iobt_edge.protocol import Refusal
from iobt_edge.store import checksums, schema
from iobt_edge.store.snapshots import Snapshots
from iobt_edge.store.store import Store

log = structlog.get_logger()


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Lock the folder against other writers. The kernel unlocks it however the process ends."""
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"another iobt-edge is using {folder}; stop it, or choose another state_dir"
            raise Refusal("state_in_use", message) from None
        except OSError as error:
            message = f"state_dir: cannot write in {folder}: {error.strerror}"
            raise Refusal("bad_config", message) from None
        yield


def open_store(folder: Path, verify: bool = True, exclusive: bool = False) -> Store:
    """Open a claimed folder's store. If it is damaged or missing, a snapshot replaces it.

    `verify` reads the whole file to look for damage. `exclusive` locks readers out, and in return
    needs no free disk space.
    """
    with suppress(schema.Damaged):  # it has been set aside, so the second call recreates it
        return _open(folder / schema.STATE_FILE, verify, exclusive)
    return _open(folder / schema.STATE_FILE, verify, exclusive)


def read_store(folder: Path, read: Callable[[Store], None]) -> None:
    """Verify a claimed folder's store and pass it to `read`. This works on a full disk too."""
    try:
        store = open_store(folder)
    except sqlite3.OperationalError:
        store = open_store(folder, exclusive=True)
    with closing(store):
        read(store)


def count_set_aside(folder: Path) -> int:
    return len(list(folder.glob("damaged-*")))


def _open(path: Path, verify: bool, exclusive: bool) -> Store:
    if not path.exists():
        if schema.database_files(path):  # SQLite would apply a leftover log to the new file
            _set_aside(path, "only its write-ahead log was there")
        _recreate(path)
    store = Store(db := schema.connect(path, "rw"))
    try:
        with schema.expecting_format():
            db.execute(f"PRAGMA locking_mode = {'EXCLUSIVE' if exclusive else 'NORMAL'}")
            version = schema.format_version(db, path)
            schema.configure(db)
            schema.check_writable(db, path)
            if version < schema.VERSION:
                _upgrade(store, path, version)
            elif verify:
                store.verify()
            db.execute("PRAGMA journal_mode = WAL")  # a backup that was put in place has no log
            checksums.maintain(db)
    except Exception as error:
        with closing(store):  # close after the move, or SQLite would write its log into the file
            if not schema.is_damage(error):
                raise
            _set_aside(path, str(error))
        raise schema.Damaged(error) from error
    return store


def _upgrade(store: Store, path: Path, version: int) -> None:
    """Keep a copy of a store that has an older format, and then migrate the store in place."""
    schema.check_integrity(store.db)
    try:
        store.check_disk_space(path.parent)
        store.copy_to(copy := path.with_name(f"state.version-{version}.db"))
        schema.migrate(store.db, version, store.verify)
    except (sqlite3.OperationalError, OSError) as error:
        failure = f"the upgrade from format version {version} failed"
        raise OSError(f"{failure}, and the store is unchanged: {error}") from None
    log.info("the store was upgraded", version=schema.VERSION, old_copy=str(copy))


def _set_aside(path: Path, reason: str) -> None:
    candidates = (path.with_name(f"damaged-{number}") for number in count(1))
    aside = next(folder for folder in candidates if not folder.exists())
    aside.mkdir(0o700)
    for file in schema.database_files(path):
        file.rename(aside / file.name)
    log.error("the store is damaged, and was set aside", kept_in=str(aside), reason=reason[:200])


def _recreate(path: Path) -> None:
    """Create the store from the newest readable snapshot, or empty if there is none."""
    for snapshot in reversed(Snapshots(path.parent).all()):
        name = snapshot.path.stem
        try:
            with closing(Store.frozen(snapshot.path)) as store:
                store.verify()
                schema.create(path, store.db)
        except (sqlite3.Error, Refusal) as error:
            if not (schema.is_damage(error) or isinstance(error, Refusal)):
                raise
            log.warning("a snapshot cannot be read", name=name, reason=str(error))
        else:
            log.error("going on from a snapshot; later labels and decisions are lost", name=name)
            return
    schema.create(path)
