"""CSV recordings for `select`, `compare` and `report`, with or without times."""

import csv

import numpy as np


def write_recording(path, columns, labels, times=None):
    columns = ({} if times is None else {"time": times}) | columns | {"label": labels}
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def write_spread_recording(path, timed=True):
    """Only the spread of `pump.x` tells the class, and one reading says little about that."""
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(12) % 2, rng.integers(150, 250, 12))
    pump, idle = rng.normal(size=(2, len(truth)))
    columns = {"pump.x": pump * (1 + truth), "idle.x": idle}
    return str(write_recording(path, columns, truth, 30 * np.arange(len(truth)) if timed else None))
