"""Writes a journal's examples as a recording."""

import csv
import gzip
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from iobt_edge.formats.recording.cells import as_heading, as_text
from iobt_edge.journal import Examples


def write_recording(path: Path, journal: Callable[[], Iterable[Examples]]) -> int:
    """Write a row for each example, and return how many. The journal is read twice, in blocks."""
    found = {name for block in journal() for name in _columns_with_values(block)}
    places = {name: place for place, name in enumerate(sorted(found))}
    opener, count = gzip.open if path.suffix == ".gz" else open, 0
    with opener(path, "xt", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["time", *map(as_heading, places), "label"])
        for block in journal():
            columns = _columns_with_values(block)
            targets = [places[name] for name in columns]
            for example, values in zip(
                block.examples, block.values[:, [*columns.values()]], strict=True
            ):
                cells, label = np.full(len(places), "", object), example["label"]
                cells[targets] = np.where(np.isnan(values), "", values.astype(str))
                rows.writerow([f"{example['time']:.3f}", *cells, _label_cell(label)])
            count += len(block)
    return count


def _label_cell(label: str | float | None) -> str:
    if label is None:
        return ""
    return as_text(label) if isinstance(label, str) else str(np.float32(label))


def _columns_with_values(block: Examples) -> dict[str, int]:
    columns = np.flatnonzero(~np.isnan(block.values).all(axis=0)).tolist()
    return {block.features[column]: column for column in columns}
