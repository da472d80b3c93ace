"""Opening a folder's store, whatever has befallen it."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path

import structlog

from iobt_edge.protocol import Refusal
from iobt_edge.store.schema import (
    STATE_FILE,
    check_format,
    check_whole,
    connect,
    create,
    is_damage,
    with_companions,
)
from iobt_edge.store.snapshots import Snapshots
from iobt_edge.store.store import Store

log = structlog.get_logger()


def open_store(folder: Path, inspect: bool = True, alone: bool = False) -> Store:
    """For the holder of the folder's claim. To `inspect` is to read the whole file for damage.

    A damaged store is set aside. The newest sound snapshot takes its place, or a missing one's.
    """
    try:
        return _open(folder, inspect, alone)
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
    return _open(folder, inspect, alone)


def _open(folder: Path, inspect: bool, alone: bool) -> Store:
    path = folder / STATE_FILE
    if not path.exists():
        if any(file.exists() for file in with_companions(path)):
            _set_aside(path, "only its write-ahead log was there")  # or the new file would take it
        _revive(folder)
    store = Store(connect(path, alone))
    try:
        check_format(store.db, path)
        if inspect:
            _inspect(store)
        store.db.execute("PRAGMA journal_mode = WAL")  # a backup that was put in place has none
    except Exception as error:
        with closing(store):  # only after the move, or SQLite would write its log into the file
            if is_damage(error):
                _set_aside(path, str(error))
        raise
    return store


def read_store(folder: Path, read: Callable[[Store], None]) -> None:
    """Inspect and read a folder's store, even on a disk that has no byte to spare."""
    try:
        store = open_store(folder)
    except sqlite3.OperationalError:
        store = open_store(folder, alone=True)
    with closing(store):
        read(store)


def count_set_aside(folder: Path) -> int:
    return sum(1 for _ in folder.glob("damaged-*"))


def _inspect(store: Store) -> None:
    check_whole(store.db)
    store.facts()
    store.dossiers()


def _set_aside(path: Path, why: str) -> None:
    aside = next(own for n in count(1) if not (own := path.with_name(f"damaged-{n}")).exists())
    aside.mkdir(0o700)
    for file in with_companions(path):
        if file.exists():
            file.rename(aside / file.name)
    log.error("the store is damaged, and was set aside", kept_in=str(aside), reason=why[:200])


def _revive(folder: Path) -> None:
    for snapshot in reversed(Snapshots(folder).all()):
        try:
            with closing(Store.frozen(snapshot.path)) as store:
                _inspect(store)
                create(folder / STATE_FILE, store.db)
        except (sqlite3.Error, Refusal) as error:
            if not (is_damage(error) or isinstance(error, Refusal)):
                raise
            log.warning("a snapshot cannot be read", name=snapshot.path.stem, reason=str(error))
        else:
            log.error(
                "going on from a snapshot; later labels and decisions are lost",
                name=snapshot.path.stem,
            )
            return
    create(folder / STATE_FILE)
