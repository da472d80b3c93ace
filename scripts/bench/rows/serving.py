"""The processor time of the whole daemon, under load and idle."""

import pickle
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import orjson
from river.forest import ARFClassifier

from bench.daemon import PREDICTIONS, SENSORS, trained_daemon
from bench.load import Load
from bench.page import page_open
from bench.plant import Plant
from bench.processes import HOST, mosquitto, peer, percent_of_a_core
from bench.run import BenchmarkError, Run
from bench.table import AtMost, Row, Under
from iobt_edge.daemon.health import INTERVAL
from iobt_edge.settings import Settings

CHANNELS = 8
REPORTS = 10  # a frame, from each sensor
SETTLING, WINDOW, DRAINING = 1.5, 4.0, 0.3  # seconds
RIVER_EXAMPLES = 1000  # fewer than ours, which only makes its trees smaller


class Usage(NamedTuple):
    percent: float
    lost: int  # messages
    unanswered: int = 0  # frames


def daemon(run: Run) -> Iterator[Row]:
    load, forest = Load(Plant(SENSORS, CHANNELS), REPORTS), _trained_forest(run.scratch)
    ours, bare, script = run.in_turns(
        lambda: _ours(run, load),
        lambda: _theirs(run, load, "bare_subscriber"),
        lambda: _theirs(run, load, "river_script", forest),
    )
    lost, unanswered = sum(turn.lost for turn in ours), sum(turn.unanswered for turn in ours)
    for what, against, turns, target in (
        (f"The daemon, at {load.rate:,.0f} messages a second", "bare paho", bare, AtMost(1.5)),
        ("The same load", "paho, `json` and River", script, Under(1)),
    ):
        note = f"{lost:,} messages shed or lost; {unanswered} frames unanswered"
        note += "; a page open" * run.page
        if missed := sum(turn.lost for turn in turns):
            note += f"; the peer lost {missed:,}"
        percents = ([turn.percent for turn in side] for side in (ours, turns))
        yield Row(what, against, "% of a core", *percents, target, note, not (lost or unanswered))


def idle(run: Run) -> Iterator[Row]:
    with trained_daemon(run.scratch, CHANNELS) as daemon, daemon.running(Settings().period) as pid:
        daemon.next("health")  # by when its members are grown
        (ours,) = run.in_turns(lambda: percent_of_a_core(pid, INTERVAL))
    yield Row("The daemon, idle", "one core", "% of a core", ours, [100] * len(ours), Under(0.01))


def _ours(run: Run, load: Load) -> Usage:
    with trained_daemon(run.scratch, CHANNELS) as daemon, daemon.running() as pid:
        daemon.wait_until_online()
        with load.flowing(daemon.port) as count, page_open(daemon) if run.page else nullcontext():
            daemon.wait_for_a_prediction()
            time.sleep(SETTLING)
            skipped = daemon.health()["dropped"]["frames"]
            percent = percent_of_a_core(pid, WINDOW)
            skipped = daemon.health()["dropped"]["frames"] - skipped
            predictions = [orjson.loads(payload) for _, payload in daemon.unread(PREDICTIONS)]
        time.sleep(DRAINING)
        health = daemon.health()
    if distrusted := predictions[-1]["distrusted"]:
        raise BenchmarkError(f"healthy sensors were distrusted: {', '.join(distrusted)}")
    lost = max(count.sent - health["taken"]["readings"], health["dropped"]["readings"])
    return Usage(percent, lost, skipped + sum(p["prediction"] is None for p in predictions))


def _theirs(run: Run, load: Load, name: str, *arguments: object) -> Usage:
    with mosquitto(run.scratch) as port, peer(name, HOST, port, *arguments) as process:
        with load.flowing(port) as count:
            time.sleep(SETTLING)
            percent = percent_of_a_core(process.pid, WINDOW)
        time.sleep(DRAINING)
        process.terminate()
        return Usage(percent, count.sent - int(process.stdout.readline()))


def _trained_forest(scratch: Path) -> Path:
    plant, forest = Plant(SENSORS, CHANNELS), ARFClassifier(n_models=10, seed=0)
    values, labels = plant.frames(RIVER_EXAMPLES)
    for row, label in zip(values.tolist(), labels, strict=True):
        forest.learn_one(dict(zip(plant.features, row, strict=True)), label)
    path = scratch / "forest.pickle"
    path.write_bytes(pickle.dumps(forest))
    return path
