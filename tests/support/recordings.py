"""Small made-up recordings, and a way to run them through the engine."""

from dataclasses import dataclass

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.events import Prediction, SensorChange
from iobt_edge.settings import EngineSettings, TaskSettings


def classes_in_runs(rng, rows, count=3, run=20):
    return np.repeat(rng.integers(count, size=-(-rows // run)), run)[:rows]


def telling(rng, truth, noise):
    """A reading that follows the class."""
    return truth + noise * rng.standard_normal(len(truth))


def wandering(rng, rows, memory=0.995):
    values = rng.standard_normal(rows)
    for row in range(1, rows):
        values[row] += memory * values[row - 1]
    return values


def taught_until(truth, end):
    return [*truth[:end].tolist(), *[None] * (len(truth) - end)]


def engine_with(background=False, history=4096, **task):
    settings = EngineSettings(history=history, tasks={"default": TaskSettings(**task)})
    return Engine(settings, background)


@dataclass
class Outcome:
    engine: Engine
    events: list

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def predictions(self):
        return self.of(Prediction)

    @property
    def selection(self):
        return self.engine.selection("default")

    @property
    def sensors_used(self):
        return {sensor for member in self.selection.members for sensor in member.sensors}

    @property
    def quarantined(self):
        """At any time."""
        return {change.sensor for change in self.of(SensorChange) if change.state == "quarantined"}

    def changes(self, sensor):
        return [change for change in self.of(SensorChange) if change.sensor == sensor]

    def states(self, sensor):
        return [change.state for change in self.changes(sensor)]

    def accuracy(self, truth, rows):
        said = np.array([str(line.prediction) for line in self.predictions])
        return np.mean(said[rows] == truth[rows].astype(str))


def play(columns, labels, block=10**9, delay=0, times=None, engine=None, **task):
    engine = engine or engine_with(**task)
    values = np.column_stack(list(columns.values()))
    times = np.arange(len(values)) if times is None else times
    events = []
    for start in range(0, len(values), block):
        rows = slice(start, start + block)
        taught = {"default": list(labels[rows])}
        events += engine.feed(list(columns), times[rows], values[rows], taught, delay)
    return Outcome(engine, events)
