"""The migration from format version 1 to 2, which renames tables, columns and keys.

It imports nothing from the package, so that it still works after the package's classes change.
"""

import io
import json
import sqlite3
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

FACT_NAMES = {
    "edition": "reading_version",
    "age": "uptime",
    "labelled": "labelled_at",
    "overflowed": "overflowed_at",
    "sheltered": "last_snapshotted_id",
}
RECORD_KEYS = {
    "patience": "max_silence",
    "lapses": "failures",
    "charge": "fault",
    "by_peers": "by_detector",
}
# Each array of the trust reference: its new key, and its fields' new names, in their order.
# "-" drops a field.
ARRAYS = {
    "gauges": (
        "features/channel_checks",
        "floor ceiling readings changes last passed lowest highest centre reach run longest "
        "violations onset onset_time on_change masked spiked fault",
    ),
    "reference": ("features/reference", ""),
    "habits": (
        "features/channels",
        "residual random_residual step last outlier_rate excess slow_score bias roughness nearest "
        "seen expected",
    ),
    "channel_norms": ("features/baselines", "residual random_residual step outlier_rate"),
    "cases": (
        "sensors/stats",
        "- excluded reported still present healthy scored healthy_peers checks next_rollover "
        "nearest lost excess strict_excess mean_excess slow_score outlier_rate channel_score score",
    ),
    "sensor_norms": ("sensors/baselines", "variance remoteness"),
    "labels": ("tasks/labels", ""),
    "hours": ("site/hours", ""),
    "born": ("site/added_at", ""),
    "ripe": ("site/usable_from", ""),
    "site": ("site/stats", "checks began anomaly_rate disagreement"),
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
    _convert_sensor_records(db)
    _convert_reference(db)


def _convert_sensor_records(db: sqlite3.Connection) -> None:
    for name, text in db.execute("SELECT name, record FROM sensors").fetchall():
        record = {RECORD_KEYS.get(key, key): value for key, value in json.loads(text).items()}
        if record.get("remark") == "new":
            record["remark"] = None
        db.execute("UPDATE sensors SET record = ? WHERE name = ?", [json.dumps(record), name])


def _convert_reference(db: sqlite3.Connection) -> None:
    for (blob,) in db.execute("SELECT arrays FROM reference").fetchall():
        try:
            with np.load(io.BytesIO(blob), allow_pickle=False) as file:
                arrays = dict(file)
        except (EOFError, ValueError, zipfile.BadZipFile):
            return  # version 1 also ignored a reference that failed its checksum
        for old_key, (key, fields) in ARRAYS.items():
            array = arrays.pop(old_key)
            arrays[key] = _renamed(array, fields.split()) if fields else array
        np.savez(converted := io.BytesIO(), allow_pickle=False, **arrays)
        db.execute("UPDATE reference SET arrays = ?", [converted.getbuffer()])


def _renamed(array: NDArray[Any], names: list[str]) -> NDArray[Any]:
    old_names = dict(zip(names, array.dtype.names or (), strict=True))
    old_names.pop("-", None)
    dtype = np.dtype([(new, array.dtype[old]) for new, old in old_names.items()], align=True)
    renamed = np.zeros(array.shape, dtype)
    for new, old in old_names.items():
        renamed[new] = array[old]
    return renamed
