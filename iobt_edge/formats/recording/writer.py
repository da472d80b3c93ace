"""Writes a journal's examples as a recording."""

import csv
import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from iobt_edge.formats.recording.cells import as_heading, as_text
from iobt_edge.journal import Examples


def write_recording(path: Path, journal: Sequence[Examples]) -> int:
    """Write blocks that share their features, in time order. Returns the number of rows."""
    latest = {
        example["reading_version"]: (example["time"], example["seq"], example["label"], values)
        for block in journal
        for example, values in zip(block.examples, block.values, strict=True)
    }
    has_values = np.any([~np.isnan(block.values).all(axis=0) for block in journal], axis=0)
    columns = sorted(np.flatnonzero(has_values).tolist(), key=lambda c: journal[0].features[c])
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "xt", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["time", *(as_heading(journal[0].features[c]) for c in columns), "label"])
        for time, _, label, values in sorted(latest.values(), key=lambda row: row[:2]):
            cells = np.where(np.isnan(values[columns]), "", values[columns].astype(str))
            label_cell = as_text(label) if isinstance(label, str) else str(np.float32(label))
            rows.writerow([f"{time:.3f}", *cells, label_cell])
    return len(latest)
