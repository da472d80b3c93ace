"""Recordings, read into memory before any timing starts."""

import csv
from pathlib import Path
from typing import NamedTuple

from bench.plant import Plant
from bench.run import BenchmarkError, Run
from iobt_edge.formats.recording.block import Block
from iobt_edge.formats.recording.reader import LABEL_COLUMN, Recording

SHAPES = {  # rows, sensors and channels of the plant that stands in for each
    "wall_robot": (5456, 24, 1),
    "room_occupancy": (10_129, 8, 2),
    "gas_drift": (6697, 16, 8),
    "hydraulic_valve": (2205, 17, 60),
    "fs_madelon": (2600, 500, 1),
}


class Rows(NamedTuple):
    title: str
    path: Path
    features: list[str]
    blocks: list[Block]

    @property
    def count(self) -> int:
        return sum(len(block.times) for block in self.blocks)


def read(run: Run, name: str) -> Rows:
    if run.folder:
        title, path = f"`{name}`", _find(run.folder, name)
    else:
        count, *shape = SHAPES[name]
        plant, path = Plant(*shape), run.scratch / f"{name}.csv"
        title = f"a simulated {count:,} by {len(plant.features):,}"
        _simulate(path, plant, count)
    recording = Recording(path, LABEL_COLUMN)
    return Rows(title, path, list(recording.features), list(recording.blocks()))


def _find(folder: Path, name: str) -> Path:
    for path in folder / f"{name}.csv", folder / f"{name}.csv.gz":
        if path.exists():
            return path
    raise BenchmarkError(f"{folder} has neither {name}.csv nor {name}.csv.gz")


def _simulate(path: Path, plant: Plant, count: int) -> None:
    values, labels = plant.frames(count)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*plant.features, LABEL_COLUMN])
        writer.writerows([*row, label] for row, label in zip(values.tolist(), labels, strict=True))
