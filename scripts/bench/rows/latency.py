"""How late predictions are, under load, while one reselection follows another."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import orjson

from bench.daemon import LABELS, PREDICTIONS, ROOT, SELECTIONS, SENSORS, Daemon, trained_daemon
from bench.load import PERIOD, Load
from bench.plant import Plant
from bench.processes import HOST, peer
from bench.run import Run
from bench.table import Row, Under
from iobt_edge.kernels import Reals

CHANNELS = 10
REPORTS = 10  # a frame, from each sensor
SETTLING, WINDOW = 1.0, 12.0  # seconds


class LatencyRun(NamedTuple):
    delays: Reals  # milliseconds, by frame
    reselections: int
    skipped: int  # frames


def latency(run: Run) -> Iterator[Row]:
    load = Load(Plant(SENSORS, CHANNELS), REPORTS, LABELS)
    with trained_daemon(run.scratch, CHANNELS) as daemon, daemon.running():
        daemon.wait_until_online()
        with load.flowing(daemon.port):
            daemon.wait_for_a_prediction()
            time.sleep(SETTLING)
            (turns,) = run.in_turns(lambda: _reselecting(daemon))
        shed = daemon.health()["dropped"]["readings"]
    skipped = sum(turn.skipped for turn in turns)
    delays = np.concatenate([turn.delays for turn in turns])
    yield Row(
        "A frame's end to its prediction, 99th percentile",
        "the period",
        "ms",
        [np.percentile(turn.delays, 99) for turn in turns],
        [1000 * PERIOD] * len(turns),
        Under(0.1),
        f"median {np.median(delays):.1f} ms and worst {delays.max():.1f}, over {len(delays)} "
        f"frames and {sum(turn.reselections for turn in turns)} reselections; "
        f"{skipped} frames skipped and {shed:,} messages shed",
        valid=not (skipped or shed),
    )


def _reselecting(daemon: Daemon) -> LatencyRun:
    skipped, reselections = daemon.health()["dropped"]["frames"], 0
    with peer("stopwatch", HOST, daemon.port, f"{ROOT}/{PREDICTIONS}") as stopwatch:
        started = time.time()
        while time.time() < started + WINDOW:
            daemon.unread(SELECTIONS)
            daemon.ask("reselect", signed=True)
            daemon.next(SELECTIONS)
            reselections += 1
        stopwatch.terminate()
        received = orjson.loads(stopwatch.communicate()[0])
    skipped = daemon.health()["dropped"]["frames"] - skipped
    if skipped:  # that frame was at least a period late, and the others' due times are unknown
        return LatencyRun(np.array([1000 * PERIOD]), reselections, skipped)
    arrivals, closings, seqs = np.transpose(
        [(at, sent["time"], sent["seq"]) for at, sent in received if sent["time"] >= started]
    )
    # No frame closes early, so the earliest one gives the schedule.
    due = seqs * PERIOD + (closings - seqs * PERIOD).min()
    return LatencyRun(1000 * (arrivals - due), reselections, skipped)
