"""Recordings, read into memory before any timing starts."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.plant import Plant
from bench.run import BenchmarkError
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
    features: list[str]
    blocks: list[Block]


def read(folder: Path | None, name: str) -> Rows:
    if folder is None:
        count, *shape = SHAPES[name]
        plant = Plant(*shape)
        block = Block(np.arange(count, dtype=float), *plant.frames(count))
        return Rows(f"a simulated {count:,} by {len(plant.features):,}", plant.features, [block])
    for path in folder / f"{name}.csv", folder / f"{name}.csv.gz":
        if path.exists():
            recording = Recording(path, LABEL_COLUMN)
            return Rows(f"`{name}`", list(recording.features), list(recording.blocks()))
    raise BenchmarkError(f"{folder} has neither {name}.csv nor {name}.csv.gz")
