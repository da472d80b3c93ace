"""A start with no cached kernels: its time, and the memory that it leaves in the daemon."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from bench.daemon import SENSORS, trained_daemon
from bench.load import Load
from bench.plant import Plant
from bench.processes import megabytes, peer
from bench.rows.footprint import CHANNELS
from bench.run import Run
from bench.table import AtMost, Row


def cold(run: Run) -> Iterator[Row]:
    load = Load(Plant(SENSORS, CHANNELS), reports=1)

    def start() -> tuple[float, float]:
        """The seconds until the first prediction, and the resident memory then."""
        with trained_daemon(run.scratch, CHANNELS) as daemon, load.flowing(daemon.port):
            started = time.monotonic()
            with daemon.running() as pid:
                daemon.wait_for_a_prediction()
                return time.monotonic() - started, megabytes(pid)

    def ours() -> tuple[float, float, float]:
        with _empty_cache(run):
            (seconds, cold_megabytes), (_, warm_megabytes) = start(), start()
        return seconds, cold_megabytes, warm_megabytes

    def theirs() -> float:
        with _empty_cache(run):
            started = time.monotonic()
            with peer("one_compiler"):
                return time.monotonic() - started

    turns, alone = run.in_turns(ours, theirs)
    seconds, after_cold, after_warm = zip(*turns, strict=True)
    what, against = "Cold start to first prediction", "Numba compiling in one process"
    yield Row(what, against, "s", seconds, alone, AtMost(0.5), f"on {os.cpu_count()} cores")
    what = "Resident memory after a cold start"
    yield Row(what, "a warm start", "MB", after_cold, after_warm, AtMost(1.1))


@contextmanager
def _empty_cache(run: Run) -> Iterator[None]:
    """For the processes that are started inside. This one has already chosen its cache."""
    with (
        tempfile.TemporaryDirectory(dir=run.scratch) as cache,
        patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
    ):
        yield
