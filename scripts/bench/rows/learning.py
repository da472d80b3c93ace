"""Predict and then learn every row, beside River's adaptive random forest."""

import math
import time
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

from river.forest import ARFClassifier

from bench.recordings import Rows, read
from bench.run import Run
from bench.table import AtLeast, Row
from iobt_edge.engine import Engine
from iobt_edge.protocol import DEFAULT_TASK, LabelValue

NAMES = ("wall_robot", "room_occupancy", "gas_drift", "hydraulic_valve")
AGAINST, UNIT = "River's forest", "rows/s"

Stream = list[tuple[dict[str, float], LabelValue | None]]


def learn(run: Run) -> Iterator[Row]:
    ours, theirs = [], []
    for name in NAMES:
        rows = read(run.folder, name)
        measures = partial(_ours, rows), partial(_theirs, _stream(rows))
        our_rates, their_rates = run.in_turns(*measures, share=1 / len(NAMES))
        ours.append(our_rates)
        theirs.append(their_rates)
        yield Row(
            f"Learn and predict {rows.title}", AGAINST, UNIT, our_rates, their_rates, AtLeast(3)
        )
    means = ([*map(geometric_mean, zip(*side, strict=True))] for side in (ours, theirs))
    yield Row("Their geometric mean", AGAINST, UNIT, *means, AtLeast(5))


def _ours(rows: Rows) -> float:
    started, engine = time.process_time(), Engine()
    for block in rows.blocks:
        engine.feed(rows.features, block.times, block.values, {DEFAULT_TASK: block.labels})
    return sum(len(block.times) for block in rows.blocks) / (time.process_time() - started)


def _theirs(stream: Stream) -> float:
    started, forest = time.process_time(), ARFClassifier(n_models=10, seed=0)
    for readings, label in stream:
        forest.predict_one(readings)
        if label is not None:
            forest.learn_one(readings, label)
    return len(stream) / (time.process_time() - started)


def _stream(rows: Rows) -> Stream:
    return [
        ({f: v for f, v in zip(rows.features, row, strict=True) if not math.isnan(v)}, label)
        for block in rows.blocks
        for row, label in zip(block.values.tolist(), block.labels, strict=True)
    ]
