"""Temporary storage on disk, so that a file of any size is read in bounded memory."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

PAGE_SIZE = 2**16  # bytes, which is the most that SQLite allows. Each page costs a system call

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Takes pairs of a key and an item. It gives the items back in order of key, and then as given.

    SQLite puts a nameless database in /var/tmp, which unlike /tmp is seldom held in RAM.
    """

    def __init__(self, items: Iterable[tuple[float, Item]]) -> None:
        self._database = database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, database.close)
        try:
            database.execute(f"PRAGMA page_size = {PAGE_SIZE}")
            database.execute("CREATE TABLE items (key REAL, item BLOB)")
            pickled = ((key, pickle.dumps(item)) for key, item in items)
            self._count = database.executemany("INSERT INTO items VALUES (?, ?)", pickled).rowcount
            database.execute("CREATE INDEX by_key ON items (key)")
        except sqlite3.OperationalError as error:
            advice = "make room in /var/tmp, or set TMPDIR to another folder"
            raise OSError(f"cannot keep a working copy of the file ({error}); {advice}") from None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        return self.every(1)

    def every(self, stride: int) -> Iterator[Item]:
        query = "SELECT item FROM items WHERE (rowid - 1) % ? = 0 ORDER BY key, rowid"
        for (item,) in self._database.execute(query, (stride,)):
            yield pickle.loads(item)
