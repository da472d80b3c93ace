"""Made-up sites for the tests of trust, which assert rates over many seeds."""

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.settings import EngineSettings
from tests.support.recordings import classes_in_runs, play, taught_until, telling

SEEDS = range(20)
TAUGHT, ONSET, ROWS = 600, 1210, 1600
SETTLED = slice(ONSET + 250, None)


def rate(trial):
    """The share of seeds on which a trial, given a random generator, comes out true."""
    return np.mean([bool(trial(np.random.default_rng(seed))) for seed in SEEDS])


def site(rng, rows=ROWS, others="bcde"):
    truth = classes_in_runs(rng, rows)
    columns = {"best.x": telling(rng, truth, 0.1)}
    return truth, columns | {f"{name}.x": telling(rng, truth, 0.25) for name in others}


def run(columns, truth=None, taught=TAUGHT, times=None, **settings):
    """With few members, since they take most of the time. No `truth` means no labels."""
    rows = len(next(iter(columns.values())))
    labels = [None] * rows if truth is None else taught_until(truth, min(taught, rows))
    engine = Engine(EngineSettings(tasks={"default": {"members": 3}}, **settings))
    return play(columns, labels, times=times, engine=engine)


def first(outcome, sensor, state):
    return next((change for change in outcome.changes(sensor) if change.state == state), None)


def memory_of(outcome):
    """The frames in memory, oldest first."""
    (memory,) = outcome.engine.task("default").memories()
    return memory.values[memory.slots()]
