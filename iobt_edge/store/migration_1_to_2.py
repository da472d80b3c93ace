"""The migration from format version 1 to 2, which renames tables, columns and keys.

It imports nothing from the package, so that it still works after the package's classes change.
"""

import sqlite3

FACT_NAMES = {
    "edition": "reading_version",
    "age": "uptime",
    "labelled": "labelled_at",
    "overflowed": "overflowed_at",
    "sheltered": "last_snapshotted_id",
}


def migrate(db: sqlite3.Connection) -> None:
    """Runs in the caller's transaction, so no step may commit or call `executescript`."""
    db.execute("ALTER TABLE lessons RENAME TO examples")
    db.execute("ALTER TABLE examples RENAME COLUMN edition TO reading_version")
    db.execute("ALTER TABLE readings RENAME COLUMN lesson TO example_id")
    db.execute("ALTER TABLE contradictions RENAME COLUMN lesson TO example_id")
    db.execute("ALTER TABLE sensors RENAME COLUMN dossier TO record")
    for old, new in FACT_NAMES.items():
        db.execute("UPDATE facts SET name = ? WHERE name = ?", [new, old])
