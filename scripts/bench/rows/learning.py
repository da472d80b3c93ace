"""Rows a second on each recording, beside River's adaptive random forest."""

import argparse
import io
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from river.forest import ARFClassifier

from bench.recordings import Rows, read
from bench.run import Run
from bench.table import AtLeast, Row
from iobt_edge.cli import replay
from iobt_edge.engine import Engine
from iobt_edge.protocol import DEFAULT_TASK, Label, LabelValue, split_feature

NAMES = ("wall_robot", "room_occupancy", "gas_drift", "hydraulic_valve")
AGAINST, UNIT = "River's forest", "rows/s"
LIVE_ROWS = 3000  # from the start of a recording

Stream = list[tuple[dict[str, float], LabelValue | None]]  # readings by feature, and the label
Frame = tuple[dict[str, dict[str, float]], LabelValue | None]  # by sensor and channel

_split_feature = cache(split_feature)  # every row has the same names


class Rates(NamedTuple):
    """Rows a CPU second on one recording, for each repeat."""

    title: str
    ours: Sequence[float]
    theirs: Sequence[float]


def live(run: Run) -> Iterator[Row]:
    learning, predicting = [], []
    for name in NAMES:
        rows = read(run, name)
        stream = _stream(rows)[:LIVE_ROWS]
        frames = [(_by_sensor(readings), label) for readings, label in stream]
        measures = partial(_our_frames, frames), partial(_their_frames, stream)
        ours, theirs = run.in_turns(*measures, share=1 / len(NAMES))
        for place, results in enumerate((learning, predicting)):
            sides = ([turn[place] for turn in side] for side in (ours, theirs))
            results.append(Rates(rows.title, *sides))
    yield from _table("A frame at a time, predict and learn", learning, AtLeast(1))
    yield from _table("A frame at a time, predict only", predicting, AtLeast(0.7))


def learn(run: Run) -> Iterator[Row]:
    blocks, command = [], []
    for name in NAMES:
        rows = read(run, name)
        our_blocks, our_command, theirs = run.in_turns(
            partial(_our_blocks, rows),
            partial(_our_command, rows, run.scratch / "predictions.jsonl"),
            partial(_their_rows, _stream(rows)),
            share=1 / len(NAMES),
        )
        blocks.append(Rates(rows.title, our_blocks, theirs))
        command.append(Rates(rows.title, our_command, theirs))
    yield from _table("In blocks, predict and learn", blocks, AtLeast(5), each=AtLeast(3))
    yield from _table("The whole `replay` command", command, AtLeast(3))


def _table(
    what: str, results: Sequence[Rates], target: AtLeast, each: AtLeast | None = None
) -> Iterator[Row]:
    """A row for each recording, with the target `each`, and one for their geometric mean."""
    for title, ours, theirs in results:
        yield Row(f"{what}: {title}", AGAINST, UNIT, ours, theirs, each)
    _, *sides = zip(*results, strict=True)
    means = ([*map(geometric_mean, zip(*side, strict=True))] for side in sides)
    yield Row(f"{what}: geometric mean", AGAINST, UNIT, *means, target)


def _our_frames(frames: Sequence[Frame]) -> tuple[float, float]:
    """The rate while learning the frames, and then while only predicting them again."""
    engine = Engine()

    def rate(first_time: int, with_labels: bool) -> float:
        started = time.process_time()
        for now, (sensors, label) in enumerate(frames, first_time):
            for sensor, readings in sensors.items():
                engine.observe(sensor, readings)
            engine.tick(now)
            if with_labels and label is not None:
                engine.label(DEFAULT_TASK, Label(label), now)
        return len(frames) / (time.process_time() - started)

    return rate(0, with_labels=True), rate(len(frames), with_labels=False)


def _their_frames(stream: Stream) -> tuple[float, float]:
    forest = _new_forest()
    learning = _forest_rate(forest, stream)
    return learning, _forest_rate(forest, [(readings, None) for readings, _ in stream])


def _our_blocks(rows: Rows) -> float:
    started, engine = time.process_time(), Engine()
    for block in rows.blocks:
        engine.feed(rows.features, block.times, block.values, {DEFAULT_TASK: block.labels})
    return rows.count / (time.process_time() - started)


def _our_command(rows: Rows, out: Path) -> float:
    """It runs in this process, where its modules and kernels are already loaded."""
    started, parser = time.process_time(), argparse.ArgumentParser()
    replay.add_arguments(parser)
    with redirect_stdout(io.StringIO()):
        replay.execute(parser.parse_args([str(rows.path), "--out", str(out)]))
    return rows.count / (time.process_time() - started)


def _their_rows(stream: Stream) -> float:
    return _forest_rate(_new_forest(), stream)


def _new_forest() -> ARFClassifier:
    return ARFClassifier(n_models=10, seed=0)


def _forest_rate(forest: ARFClassifier, stream: Stream) -> float:
    started = time.process_time()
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


def _by_sensor(readings: dict[str, float]) -> dict[str, dict[str, float]]:
    sensors: dict[str, dict[str, float]] = defaultdict(dict)
    for feature, value in readings.items():
        sensor, channel = _split_feature(feature)
        sensors[sensor][channel] = value
    return sensors
