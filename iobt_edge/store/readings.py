"""How readings are stored: an example holds only those that it has, and lists their features.

That list, its *layout*, is feature ids in run-length encoding. It is usually a single run, however
many names have come and gone.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import orjson
from numpy.typing import NDArray

READING = np.dtype("<f4")
RUN = np.dtype(("<i8", 2))  # the first id, and how many consecutive ids there are

Ids = NDArray[np.int64]


def encode_layout(ids: Ids) -> bytes:
    starts = np.flatnonzero(np.diff(ids, prepend=-2) != 1)
    runs = np.column_stack([ids[starts], np.diff(starts, append=len(ids))])
    return runs.astype(RUN.base).tobytes()


def decode_layout(layout: bytes) -> Ids:
    firsts, lengths = np.frombuffer(layout, RUN).T
    ids: Ids = np.arange(lengths.sum()) + np.repeat(firsts - lengths.cumsum() + lengths, lengths)
    return ids


def json_list(items: Iterable[object]) -> str:
    """A parameter for SQLite's `json_each`."""
    return orjson.dumps(list(items)).decode()


class Features:
    """The names of the features that stored examples have."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def pack(
        self, features: Sequence[str], values: NDArray[np.float32]
    ) -> list[tuple[bytes, bytes]]:
        """The layout and the readings of each row. New names are added."""
        present = ~np.isnan(values) & np.array([bool(name) for name in features], bool)
        used = np.flatnonzero(present.any(axis=0))
        ids = np.zeros(len(features), np.int64)
        ids[used] = self.ids_of([features[column] for column in used.tolist()])
        layouts: dict[bytes, bytes] = {}
        packed = []
        for row, has in zip(values, present, strict=True):
            if (pattern := has.tobytes()) not in layouts:
                layouts[pattern] = encode_layout(ids[has])
            packed.append((layouts[pattern], row[has].astype(READING).tobytes()))
        return packed

    def unpack(self, rows: Sequence[tuple[bytes, bytes]]) -> tuple[list[str], NDArray[np.float32]]:
        """The reverse of `pack`. The name of an erased feature is empty, and its readings NaN."""
        layouts = {layout: decode_layout(layout) for layout in {layout for layout, _ in rows}}
        ids = np.unique(np.concatenate(list(layouts.values())))
        columns = {layout: ids.searchsorted(own) for layout, own in layouts.items()}
        values = np.full((len(rows), len(ids)), np.nan, np.float32)
        for row, (layout, readings) in zip(values, rows, strict=True):
            row[columns[layout]] = np.frombuffer(readings, READING)
        names = self._names(ids.tolist())
        values[:, [column for column, name in enumerate(names) if not name]] = np.nan
        return names, values

    def most_used(self, tasks: Iterable[str], count: int) -> list[str]:
        """The features of these tasks' examples, starting with those that most examples have."""
        uses: Counter[int] = Counter()
        for layout, examples in self._db.execute(
            "SELECT layout, count(*) FROM examples WHERE NOT taken_back "
            "AND task IN (SELECT value FROM json_each(?)) GROUP BY layout",
            [json_list(tasks)],
        ):
            uses.update(dict.fromkeys(decode_layout(layout).tolist(), examples))
        return self._names(sorted(uses, key=lambda id: (-uses[id], id))[:count])

    def names(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM features") if name]

    def of_sensor(self, sensor: str) -> list[str]:
        query = "SELECT name FROM features WHERE substr(name, 1, length(:start)) = :start"
        return [name for (name,) in self._db.execute(query, {"start": f"{sensor}."})]

    def ids_of(self, names: Sequence[str]) -> list[int]:
        """New names are added."""
        query = "SELECT name, id FROM features WHERE name IN (SELECT value FROM json_each(?))"
        ids = dict(self._db.execute(query, [json_list(names)]))
        if new := [name for name in names if name not in ids]:
            self._db.executemany("INSERT INTO features (name) VALUES (?)", zip(new))
            ids.update(self._db.execute(query, [json_list(new)]))
        return [ids[name] for name in names]

    def erase(self, names: Iterable[str]) -> None:
        """Their readings can no longer be read. A name that returns gets a new id."""
        self._db.executemany("UPDATE features SET name = NULL WHERE name = ?", zip(names))

    def drop_unused(self) -> None:
        unused = {id for (id,) in self._db.execute("SELECT id FROM features")}
        for (layout,) in self._db.execute("SELECT DISTINCT layout FROM examples"):
            unused.difference_update(decode_layout(layout).tolist())
        self._db.executemany("DELETE FROM features WHERE id = ?", zip(sorted(unused)))

    def _names(self, ids: Sequence[int]) -> list[str]:
        query = "SELECT id, name FROM features WHERE id IN (SELECT value FROM json_each(?))"
        names = dict(self._db.execute(query, [json_list(ids)]))
        return [names[id] or "" for id in ids]
