"""A journal's examples as a recording."""

import csv
import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from iobt_edge.formats.recording.cells import FORMULA_STARTS, as_text
from iobt_edge.journal import Examples


def write_recording(path: Path, journal: Sequence[Examples]) -> int:
    """Write blocks that share their features, in time order. Returns the number of rows."""
    latest = {
        example["reading_version"]: (example["time"], example["seq"], example["label"], values)
        for taught in journal
        for example, values in zip(taught.examples, taught.values, strict=True)
    }
    held = np.any([~np.isnan(taught.values).all(axis=0) for taught in journal], axis=0)
    columns = sorted(np.flatnonzero(held).tolist(), key=lambda column: journal[0].features[column])
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "xt", encoding="utf-8", newline=""
    ) as file:
        rows = csv.writer(file)
        rows.writerow(["time", *(_heading(journal[0].features[c]) for c in columns), "label"])
        for time, _, label, values in sorted(latest.values(), key=lambda row: row[:2]):
            cells = np.where(np.isnan(values[columns]), "", values[columns].astype(str))
            said = as_text(label) if isinstance(label, str) else str(np.float32(label))
            rows.writerow([f"{time:.3f}", *cells, said])
    return len(latest)


def _heading(feature: str) -> str:
    """A sensor's name is percent-encoded anyway, so this reads back as the same feature."""
    return f"%{ord(feature[0]):02X}{feature[1:]}" if feature[0] in FORMULA_STARTS else feature
