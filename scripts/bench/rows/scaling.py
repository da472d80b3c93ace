"""The cost of ten times the features, of ten times the frames in memory, and of twenty tasks."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from bench.plant import CLASS_FRAMES, Plant
from bench.processes import megabytes
from bench.run import Run
from bench.table import AtMost, Row, Under
from iobt_edge.engine import Engine, warm_up
from iobt_edge.protocol import DEFAULT_TASK, Label
from iobt_edge.settings import EngineSettings, TaskSettings

SENSORS, CHANNELS = 100, 10
MEMORY = TaskSettings().memory
BLOCK = 128  # frames made at once: few, since they count towards the peak
TASKS = 20
LABELS = 2 * CLASS_FRAMES  # for each task: two classes, so that it has members

T = TypeVar("T")


def scale(run: Run) -> Iterator[Row]:
    sizes = (SENSORS, MEMORY), (10 * SENSORS, MEMORY), (SENSORS, 10 * MEMORY)
    usual, *larger = run.in_turns(*(partial(_in_a_fresh_process, _fill, *size) for size in sizes))
    against = "1,000 features, default memory"
    for what, turns in zip(("10,000 features", "Ten times `memory`"), larger, strict=True):
        for place, (cost, unit) in enumerate((("time", "s"), ("memory above the base", "MB"))):
            sides = ([turn[place] for turn in side] for side in (turns, usual))
            yield Row(f"{what}: {cost}", against, unit, *sides, AtMost(12))


def tasks(run: Run) -> Iterator[Row]:
    many, one = run.in_turns(*(partial(_in_a_fresh_process, _teach, n) for n in (TASKS, 1)))
    what = "Resident memory with twenty tasks, at 1,000 features"
    yield Row(what, "one task", "MB", many, one, Under(2), f"after {LABELS} labels each")


def _in_a_fresh_process(measure: Callable[..., T], *arguments: int) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, *arguments).result()


def _teach(count: int) -> float:
    """The process's resident memory once each of `count` tasks has had its labels."""
    warm_up()
    plant, names = Plant(SENSORS, CHANNELS), [f"task{number}" for number in range(count)]
    engine = Engine(EngineSettings(tasks=dict.fromkeys(names, TaskSettings())))
    for now, (row, label) in enumerate(zip(*plant.frames(LABELS), strict=True)):
        for sensor, readings in plant.readings(row).items():
            engine.observe(sensor, readings)
        engine.tick(now)
        for name in names:
            engine.label(name, Label(label), now)
    return megabytes(os.getpid())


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
