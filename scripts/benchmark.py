"""Learn and predict every row, beside River's adaptive random forest, in one run.

    scripts/setup bench
    .venv/bin/python scripts/benchmark.py [RECORDING ...]

With no recordings it uses the demo's simulated site. Reading the file and loading the kernels
are not timed; reselection is.
"""

import argparse
import math
import os
import statistics
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, before NumPy loads

import numpy as np
from rich.console import Console
from rich.progress import track
from river.forest import ARFClassifier

from iobt_edge.demo.site import simulate
from iobt_edge.engine import Engine, warm_up
from iobt_edge.formats.recording import LABEL_COLUMN, Block, Recording
from iobt_edge.protocol import DEFAULT_TASK

SIMULATED_ROWS = 10_000


class Rows(NamedTuple):
    name: str
    features: tuple[str, ...]
    blocks: list[Block]


def recorded(path: Path) -> Rows:
    recording = Recording(path, LABEL_COLUMN)
    return Rows(path.name.partition(".")[0], recording.features, list(recording.blocks()))


def simulated() -> Rows:
    moments = list(islice(simulate(), SIMULATED_ROWS))
    sensors = moments[0].readings
    features = tuple(f"{sensor}.{channel}" for sensor in sensors for channel in sensors[sensor])
    values = [[v for own in moment.readings.values() for v in own.values()] for moment in moments]
    labels = [str(moment.condition) for moment in moments]
    block = Block(np.arange(len(moments), dtype=float), np.array(values), labels)
    return Rows("simulated", features, [block])


def engine_run(rows: Rows) -> Callable[[], None]:
    def run() -> None:
        engine = Engine()
        for block in rows.blocks:
            engine.feed(rows.features, block.times, block.values, {DEFAULT_TASK: block.labels})

    return run


def river_run(rows: Rows) -> Callable[[], None]:
    stream = [
        ({f: v for f, v in zip(rows.features, row, strict=True) if not math.isnan(v)}, label)
        for block in rows.blocks
        for row, label in zip(block.values.tolist(), block.labels, strict=True)
    ]

    def run() -> None:
        forest = ARFClassifier(n_models=10, seed=0)
        for readings, label in stream:
            forest.predict_one(readings)
            if label is not None:
                forest.learn_one(readings, label)

    return run


def cpu_seconds(run: Callable[[], None]) -> float:
    started = time.process_time()
    run()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recordings", nargs="*", type=Path, metavar="RECORDING")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    args = parser.parse_args()
    warm_up()
    lines, ratios = [], []
    sets = [recorded(path) for path in args.recordings] or [simulated()]
    for rows in track(sets, "Measuring", console=Console(stderr=True), transient=True):
        runs, count = (engine_run(rows), river_run(rows)), sum(len(b.times) for b in rows.blocks)
        seconds = [[cpu_seconds(run) for run in runs] for _ in range(args.repeats)]
        ours, river = (count / statistics.median(own) for own in zip(*seconds, strict=True))
        ratios.append(ours / river)
        lines.append(f"| {rows.name} | {ours:,.0f} | {river:,.0f} | {ours / river:.1f} |")
    print("| rows per CPU second | iobt-edge | River ARF | ratio |\n| --- | --- | --- | --- |")
    print(*lines, f"| geometric mean | | | {statistics.geometric_mean(ratios):.1f} |", sep="\n")


if __name__ == "__main__":
    main()
