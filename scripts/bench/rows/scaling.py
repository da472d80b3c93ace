"""The cost of filling a memory, with ten times the features or ten times the frames."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from bench.plant import Plant
from bench.processes import megabytes
from bench.run import Run
from bench.table import AtMost, Row
from iobt_edge.engine import Engine, warm_up
from iobt_edge.protocol import DEFAULT_TASK
from iobt_edge.settings import EngineSettings, TaskSettings

SENSORS, CHANNELS = 100, 10
MEMORY = TaskSettings().memory
BLOCK = 128  # frames made at once: few, since they count towards the peak


def scale(run: Run) -> Iterator[Row]:
    sizes = (SENSORS, MEMORY), (10 * SENSORS, MEMORY), (SENSORS, 10 * MEMORY)
    usual, *larger = run.in_turns(*(partial(_in_a_fresh_process, *size) for size in sizes))
    against = "1,000 features, default memory"
    for what, turns in zip(("10,000 features", "Ten times `memory`"), larger, strict=True):
        for place, (cost, unit) in enumerate((("time", "s"), ("memory above the base", "MB"))):
            sides = ([turn[place] for turn in side] for side in (turns, usual))
            yield Row(f"{what}: {cost}", against, unit, *sides, AtMost(12))


def _in_a_fresh_process(sensors: int, memory: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_fill, sensors, memory).result()


def _fill(sensors: int, memory: int) -> tuple[float, float]:
    """CPU seconds in the engine, and the peak of resident memory above that of loaded kernels."""
    warm_up()
    plant, base, seconds = Plant(sensors, CHANNELS), megabytes(os.getpid()), 0.0
    engine = Engine(EngineSettings(tasks={DEFAULT_TASK: TaskSettings(memory=memory)}))
    for times in np.arange(memory).reshape(-1, BLOCK):
        values, labels = plant.frames(BLOCK)
        started = time.process_time()
        engine.feed(plant.features, times, values, {DEFAULT_TASK: labels})
        seconds += time.process_time() - started
    return seconds, megabytes(os.getpid(), "VmHWM") - base
