"""Loads kernels for a command, with a progress bar if they must be compiled first.

Run as a module, it compiles them all, as deploy/install and the Docker image's build do.
"""

import sys
from collections.abc import Collection
from contextlib import ExitStack

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from iobt_edge.kernels.loading import load_kernels
from iobt_edge.kernels.variants import Part
from iobt_edge.settings import EngineSettings
from iobt_edge.warming import parts_used


def load_kernels_for(settings: EngineSettings) -> None:
    _load(parts_used(settings))


def _load(parts: Collection[Part]) -> None:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1)
    task = bar.add_task("")
    with ExitStack() as stack:

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if not done:
                plan = f"Compiling {total} kernels, the slowest first. Later runs will load them."
                print(plan, file=sys.stderr)
                if sys.stderr.isatty():
                    stack.enter_context(bar)

        load_kernels(parts, show)


if __name__ == "__main__":
    _load(set(Part))
