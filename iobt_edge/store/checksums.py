"""Checksums of the store's tables. SQLite itself does not notice a changed value.

A table's checksum is the sum of the CRC-32 of its rows, so it also shows a row that was lost or
duplicated. Triggers adjust it by each change and never compute it afresh. So a write costs little,
and cannot hide damage that came before it.
"""

import sqlite3
from zlib import crc32

VERSION_ROW = "user_version"  # a second copy of the format version in the file's header

Value = bytes | str | float | None

_OURS = "FROM sqlite_master AS entry WHERE entry.name NOT LIKE 'sqlite%'"


def row_checksum(*values: Value) -> int:
    checksum = 0
    for value in values:
        if isinstance(value, bytes):
            kind, data = b"b", value
        elif isinstance(value, str):
            kind, data = b"t", value.encode()
        elif value is None:
            kind, data = b"0", b""
        else:  # SQLite may give a whole number as either type
            kind, data = b"n", b"%d" % value if value % 1 == 0 else float(value).hex().encode()
        checksum = crc32(data, crc32(b"%b%d:" % (kind, len(data)), checksum))
    return checksum


def seal(db: sqlite3.Connection) -> None:
    """Store the checksums of a file that was just created or migrated."""
    computed = _compute(db)
    db.execute("DELETE FROM checksums")
    rows = ", ".join(["(?, ?)"] * len(computed))
    db.execute(f"INSERT INTO checksums VALUES {rows}", sum(computed.items(), ()))


def mismatches(db: sqlite3.Connection) -> list[str]:
    """Read every row, and name the tables whose checksums are wrong."""
    computed, stored = _compute(db), dict(db.execute("SELECT name, total FROM checksums"))
    return [name for name, total in computed.items() if stored.get(name) != total]


def maintain(db: sqlite3.Connection) -> None:
    """Keep the checksums up to date with all that this connection writes."""
    db.create_function("row_checksum", -1, row_checksum, deterministic=True)
    for table, columns in _columns(db).items():
        old, new = (_call(row, columns) for row in ("old", "new"))
        changes = {"INSERT": f"+ {new}", "DELETE": f"- {old}", "UPDATE": f"+ {new} - {old}"}
        for event, change in changes.items():
            db.execute(
                f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON main.{table} BEGIN "
                f"UPDATE checksums SET total = total {change} WHERE name = '{table}'; END"
            )


def _compute(db: sqlite3.Connection) -> dict[str, int]:
    queries = {table: f"SELECT * FROM {table}" for table in _columns(db)}
    queries["sqlite_master"] = f"SELECT type, name, tbl_name, sql {_OURS}"
    totals = {
        name: sum(row_checksum(*row) for row in db.execute(query))
        for name, query in queries.items()
    }
    return totals | {VERSION_ROW: db.execute("PRAGMA user_version").fetchone()[0]}


def _columns(db: sqlite3.Connection) -> dict[str, list[str]]:
    tables = db.execute(f"SELECT name {_OURS} AND type = 'table' AND name != 'checksums'")
    return {
        table: [column[0] for column in db.execute(f"SELECT * FROM {table} LIMIT 0").description]
        for (table,) in tables.fetchall()
    }


def _call(row: str, columns: list[str]) -> str:
    return f"row_checksum({', '.join(f'{row}.{column}' for column in columns)})"
