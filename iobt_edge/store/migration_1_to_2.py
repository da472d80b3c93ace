"""The migration from format version 1 to 2, which adds label records and makes rows sparse.

It imports nothing from the package, so that it still works after the package's classes change.
"""

import io
import json
import sqlite3
import zipfile
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray

FACT_NAMES = {
    "edition": "reading_version",
    "age": "uptime",
    "labelled": "labelled_at",
    "overflowed": "overflowed_at",
}
RECORD_KEYS = {
    "patience": "max_silence",
    "lapses": "failures",
    "charge": "fault",
    "by_peers": "by_detector",
}
# The fields of a channel's checks, in their order.
CHECK_FIELDS = (
    "floor ceiling readings changes last passed lowest highest centre reach run longest "
    "violations onset onset_time on_change masked spiked fault"
)
OLD_OUT_OF_RANGE, OUT_OF_RANGE = 2, 4  # a fault's code
FRAMES_PER_CHECK = 4
FAULT = [("linear", "?"), ("peak", "f8"), ("agreeing", "i8"), ("found", "i8")]

MIN_SEQ = -(2**62)  # where the mask of a relearned sensor begins
MAX_MAGNITUDE = 1e30  # version 1 read any larger reading as missing
MAX_GAP = 60  # seconds between frames that are taken to be of one label
ROWS_AT_ONCE = 512  # SQLite keeps the pages that one statement changes in memory

TABLES = {
    "labels": """(id INTEGER PRIMARY KEY, task TEXT NOT NULL, key TEXT UNIQUE, sent REAL NOT NULL,
        via TEXT NOT NULL, label_id TEXT)""",
    "new_examples": """(id INTEGER PRIMARY KEY, task TEXT NOT NULL, source TEXT,
        seq INTEGER NOT NULL, reading_version INTEGER NOT NULL, time REAL NOT NULL, label NOT NULL,
        context TEXT, record_id INTEGER, taken_back INTEGER NOT NULL, layout BLOB NOT NULL)""",
    "new_features": "(id INTEGER PRIMARY KEY, name TEXT UNIQUE)",
    "new_contradictions": """(example_id INTEGER REFERENCES examples ON DELETE CASCADE,
        in_context INTEGER, time REAL NOT NULL, sent REAL, lifted INTEGER NOT NULL,
        PRIMARY KEY (example_id, in_context)) WITHOUT ROWID""",
    "new_masks": """(id INTEGER PRIMARY KEY, task TEXT NOT NULL, sensor TEXT NOT NULL,
        since INTEGER NOT NULL, until INTEGER NOT NULL, time REAL, sent REAL,
        lifted INTEGER NOT NULL)""",
    "checksums": "(name TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID",
}

# Version 1 kept no label messages. A run of examples with one label and id, on frames that follow
# each other, is taken to be one. Its record has the id of its first example.
EXAMPLES = f"""
    INSERT INTO new_examples
    SELECT id, task, source, seq, edition, time, label, context, record_id, taken_back,
        (SELECT layout(id, floats) FROM readings WHERE example_id = id)
    FROM (
        SELECT *, CASE WHEN source IS NULL THEN max(id * begins) OVER arrival END AS record_id
        FROM (
            SELECT *, NOT coalesce(
                label = lag(label) OVER arrival AND label_id IS lag(label_id) OVER arrival
                AND seq >= lag(seq) OVER arrival AND edition > lag(edition) OVER arrival
                AND (label_id IS NOT NULL OR time - lag(time) OVER arrival <= {MAX_GAP}), 0
            ) AS begins
            FROM examples WINDOW arrival AS (PARTITION BY task, source ORDER BY id)
        ) WINDOW arrival AS (PARTITION BY task, source ORDER BY id)
    )
"""
# A label arrived no sooner than its first frame, or than any frame that was labelled before it.
LABELS = """
    INSERT INTO labels
    SELECT id, task, NULL, round(sent, 3), 'unknown', label_id
    FROM (SELECT *, max(time) OVER (PARTITION BY task ORDER BY id) AS sent FROM examples)
    WHERE id IN (SELECT record_id FROM new_examples)
"""
# The cause of a contradiction was the last label of the frame at its time.
CONTRADICTIONS = """
    INSERT INTO new_contradictions
    SELECT lesson, in_context, mark.time, sent, lifted
    FROM contradictions AS mark JOIN examples ON examples.id = lesson LEFT JOIN (
        SELECT labels.task, round(time, 2) AS moment, max(sent) AS sent
        FROM new_examples JOIN labels ON labels.id = record_id GROUP BY labels.task, moment
    ) AS cause ON cause.task = examples.task AND moment = round(mark.time, 2)
"""
# The cause of a relearning is taken to be the first label that the mask does not cover.
MASKS = f"""
    INSERT INTO new_masks
    SELECT NULL, tasks.task, sensor, since, until, time, sent, coalesce(taken_back, 0)
    FROM masks JOIN (SELECT DISTINCT task FROM examples) AS tasks
    LEFT JOIN new_examples AS cause ON cause.id = (
        SELECT min(id) FROM examples WHERE since = {MIN_SEQ} AND task = tasks.task AND seq >= until
    ) LEFT JOIN labels ON labels.id = record_id
"""


def migrate(db: sqlite3.Connection) -> None:
    """Runs in the caller's transaction, so no step may commit or call `executescript`."""
    _convert_journal(db)
    db.execute("ALTER TABLE sensors RENAME COLUMN dossier TO record")
    for old, new in FACT_NAMES.items():
        db.execute("UPDATE facts SET name = ? WHERE name = ?", [new, old])
    db.execute("DELETE FROM facts WHERE name = 'sheltered'")
    _convert_sensor_records(db)
    _convert_reference(db)


def _convert_journal(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE lessons RENAME TO examples")
    db.execute("ALTER TABLE readings RENAME COLUMN lesson TO example_id")
    db.execute("ALTER TABLE readings RENAME COLUMN slots TO floats")
    for table, columns in TABLES.items():
        db.execute(f"CREATE TABLE {table} {columns}")
    _define_row_converters(db)
    db.execute("INSERT INTO new_features SELECT slot + 1, name FROM features")
    for statement in EXAMPLES, LABELS, CONTRADICTIONS, MASKS:
        db.execute(statement)
    ids = [id for (id,) in db.execute("SELECT example_id FROM readings ORDER BY 1")]
    for start in range(0, len(ids), ROWS_AT_ONCE):
        db.execute(
            "UPDATE readings SET floats = sparse(example_id, floats) "
            "WHERE example_id BETWEEN ? AND ?",
            [ids[start], ids[min(start + ROWS_AT_ONCE, len(ids)) - 1]],
        )
    for table in "contradictions", "masks", "features", "examples":
        db.execute(f"DROP TABLE {table}")
        db.execute(f"ALTER TABLE new_{table} RENAME TO {table}")


def _define_row_converters(db: sqlite3.Connection) -> None:
    """Version 1 gave each feature a slot in every row, which was its own `after` some example."""
    features = db.execute("SELECT slot, after FROM features ORDER BY slot").fetchall()
    slots, after = np.array(features, np.int64).reshape(-1, 2).T

    def present(example_id: int, blob: bytes) -> tuple[NDArray[Any], NDArray[Any]]:
        values = np.frombuffer(blob, "<f4", len(blob) // 4)
        own = slots[(after < example_id) & (slots < len(values))]
        own = own[abs(values[own]) <= MAX_MAGNITUDE]
        return own + 1, values[own]

    def layout(example_id: int, blob: bytes) -> bytes:
        ids, _ = present(example_id, blob)
        starts = np.flatnonzero(np.diff(ids, prepend=-2) != 1)
        runs = np.column_stack([ids[starts], np.diff(starts, append=len(ids))])
        return runs.astype("<i8").tobytes()

    db.create_function("layout", 2, layout)
    db.create_function("sparse", 2, lambda *row: present(*row)[1].tobytes())


def _convert_sensor_records(db: sqlite3.Connection) -> None:
    for name, text in db.execute("SELECT name, record FROM sensors").fetchall():
        record = {RECORD_KEYS.get(key, key): value for key, value in json.loads(text).items()}
        record["dropped"] = bool(record.pop("recovery", 0))
        if record.get("remark") == "new":
            record["remark"] = None
        db.execute("UPDATE sensors SET record = ? WHERE name = ?", [json.dumps(record), name])


def _convert_reference(db: sqlite3.Connection) -> None:
    for (blob,) in db.execute("SELECT arrays FROM reference").fetchall():
        try:
            with np.load(io.BytesIO(blob), allow_pickle=False) as file:
                arrays = dict(file)
        except (EOFError, ValueError, zipfile.BadZipFile):
            db.execute("DELETE FROM reference")  # version 1 ignored one that failed its checksum
            return
        np.savez(converted := io.BytesIO(), allow_pickle=False, **_converted_arrays(arrays))
        db.execute("UPDATE reference SET arrays = ?", [converted.getbuffer()])


def _converted_arrays(old: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Keep each channel's checks and the sample of past frames. The rest is derived from those."""
    checks, seqs = repack_fields(old["gauges"]), old["born"]  # padding is uninitialised memory
    checks.dtype.names = tuple(CHECK_FIELDS.split())
    checks["fault"][checks["fault"] == OLD_OUT_OF_RANGE] = OUT_OF_RANGE
    return {
        "features": old["features"],
        "features/channel_checks": checks,
        "features/latest": checks["passed"].copy(),
        "features/reference": old["reference"][:, : len(seqs)],
        "sensors": old["sensors"],
        "sensors/faults": np.zeros(len(old["sensors"]), FAULT),
        "site/seqs": seqs,
        "site/rounds": old["site"]["hearings"] * FRAMES_PER_CHECK,
    }
