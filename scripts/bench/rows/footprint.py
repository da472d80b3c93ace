"""The daemon's memory and start-up time at 1,000 features, against one cached Numba kernel."""

import time
from collections.abc import Iterator

from bench.daemon import LABELS, MEMORY, SENSORS, trained_daemon
from bench.load import Load
from bench.plant import Plant
from bench.processes import megabytes, peer, wait_for
from bench.run import BenchmarkError, Run
from bench.table import AtMost, Row
from iobt_edge.protocol import DEFAULT_TASK
from iobt_edge.settings import Settings

CHANNELS = 10
AGAINST = "one cached Numba kernel"
FAST_PERIOD = 0.002  # seconds: at 10 Hz, history would take seven minutes to fill
REPORTS = 3  # from each sensor in a tenth of a second, which leaves the daemon time for frames


def memory(run: Run) -> Iterator[Row]:
    load = Load(Plant(SENSORS, CHANNELS), REPORTS, LABELS)

    def ours() -> tuple[float, float]:
        with trained_daemon(run.scratch, CHANNELS) as daemon, daemon.running(FAST_PERIOD) as pid:
            daemon.wait_until_online()
            with load.flowing(daemon.port):
                history = Settings().history
                wait_for(lambda: daemon.health()["frames"] > history, "a full history", 0.5)
                if (held := daemon.ask("status")["tasks"][DEFAULT_TASK]["frames"]) < MEMORY:
                    raise BenchmarkError(f"memory holds only {held:,} frames")
                return megabytes(pid), megabytes(pid, "VmHWM")

    def theirs() -> float:
        with peer("one_kernel") as process:
            return megabytes(process.pid)

    theirs()  # fills its cache
    turns, base = run.in_turns(ours, theirs)
    resident, peaks = zip(*turns, strict=True)
    what, note = "Resident memory at 1,000 features", f"peak {max(peaks):.0f} MB"
    yield Row(what, AGAINST, "MB", resident, base, AtMost(1.7), note)


def start(run: Run) -> Iterator[Row]:
    load = Load(Plant(SENSORS, CHANNELS), reports=1)

    def ours() -> float:
        with trained_daemon(run.scratch, CHANNELS) as daemon, load.flowing(daemon.port):
            started = time.monotonic()
            with daemon.running():
                daemon.wait_for_a_prediction()
                return time.monotonic() - started

    def theirs() -> float:
        with trained_daemon(run.scratch, CHANNELS) as daemon, load.flowing(daemon.port):
            started = time.monotonic()
            with peer("one_kernel"):
                return time.monotonic() - started

    theirs()  # fills its cache
    yield Row(
        "Warm start to first prediction", AGAINST, "s", *run.in_turns(ours, theirs), AtMost(3)
    )
