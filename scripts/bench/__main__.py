"""The command line of scripts/benchmark."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import structlog
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

import bench
from bench.rows import (
    choosing,
    cold_start,
    footprint,
    healing,
    history,
    latency,
    learning,
    scaling,
    serving,
)
from bench.run import BenchmarkError, Run
from bench.table import markdown
from iobt_edge.engine import warm_up
from iobt_edge.protocol import Refusal

ROWS = {
    "live": learning.live,
    "learn": learning.learn,
    "daemon": serving.daemon,
    "heal": healing.heal,
    "latency": latency.latency,
    "choose": choosing.choose,
    "scale": scaling.scale,
    "tasks": scaling.tasks,
    "memory": footprint.memory,
    "start": footprint.start,
    "cold": cold_start.cold,
    "history": history.history,
    "idle": serving.idle,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=bench.__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="holds the recordings, each as NAME.csv or NAME.csv.gz (default: simulate them)",
    )
    parser.add_argument(
        "--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS)
    )
    parser.add_argument(
        "--repeats", type=int, default=3, metavar="N", help="runs to take the median of (3)"
    )
    parser.add_argument(
        "--no-page", dest="page", action="store_false", help="in the daemon row, hold no page open"
    )
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if args.folder and not args.folder.is_dir():
        parser.error(f"{args.folder} is not a folder")
    return args


def main() -> int:
    args, rows, console = parse_arguments(), [], Console(stderr=True)
    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    failed = False
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    with (
        tempfile.TemporaryDirectory(prefix="iobt-edge-benchmark-") as scratch,
        # It is drawn only between measurements, so that drawing disturbs none.
        Progress(*columns, console=console, transient=True, auto_refresh=False) as progress,
    ):
        bar = progress.add_task("loading kernels", total=len(args.only))
        show = partial(progress.update, bar, refresh=True)
        warm_up()
        run = Run(
            args.folder, args.repeats, args.page, Path(scratch), lambda share: show(advance=share)
        )
        for done, name in enumerate(args.only):
            show(description=name, completed=done)
            try:
                rows += ROWS[name](run)
            except (BenchmarkError, Refusal) as problem:
                console.print(f"{name} was not measured: {problem}", markup=False, soft_wrap=True)
                failed = True
    print(markdown(rows))
    return int(failed or not all(row.is_met for row in rows))


if __name__ == "__main__":
    sys.exit(main())
