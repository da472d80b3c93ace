"""Limits the engine's features to those that will fit in RAM.

A new feature takes next to nothing, and grows as history and the tasks' memories fill. So the
limit comes from what a feature will cost in the end, and not from what is resident now.
"""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from iobt_edge.engine import Engine
from iobt_edge.features.registry import MAX_OPTIONAL
from iobt_edge.settings import EngineSettings

FILESYSTEM = Path("/")  # where /proc and /sys are

# Measured bytes that a feature takes at the peak. Tables of 4-byte readings have 25% of slack.
FIXED_BYTES = 8704  # for its name, its past, trust's statistics, and its part in a block of frames
HISTORY_BYTES = 5  # for each frame of history
MEMORY_BYTES = 9  # for each frame of each memory: the reading, its bin, and a refit's work
COPY_BYTES = 4  # for each frame of the longest table, which is copied when it grows

FEATURE_SHARE = 0.75  # of the spare RAM. The rest is for queues, writes and waveform samples
MIN_BUDGET = 16 * 2**20  # bytes for features however short RAM is, so that a small site still runs
FROM_TIME_SHARE = 1 / 3  # the most of what fits that is set aside for features from time


class CgroupLayout(NamedTuple):
    mount: str
    limit_files: tuple[str, ...]
    anonymous: str  # the key in memory.stat for what the group's processes hold, without caches


CGROUP_V1 = CgroupLayout("sys/fs/cgroup/memory", ("memory.limit_in_bytes",), "total_rss")
CGROUP_V2 = CgroupLayout("sys/fs/cgroup", ("memory.max", "memory.high"), "anon")


class FeatureLimiter:
    """Make it before the state is restored, and `update` it only afterwards."""

    def __init__(self, settings: EngineSettings, engine: Engine) -> None:
        self.limit = self._max_features = settings.max_features
        self.available = 0  # bytes
        self._engine, self._cost = engine, feature_bytes(settings)
        self._base = resident_bytes()  # the code, and what compiling it has left behind

    def update(self) -> None:
        """Call it now and then, since other programs' needs and a cgroup's limit may change."""
        self.available = available_bytes()
        budget = max(FEATURE_SHARE * (self.available - self._base), MIN_BUDGET)
        fitting = int(budget / self._cost)
        from_time = min(int(FROM_TIME_SHARE * fitting), MAX_OPTIONAL)
        self.limit = min(fitting - from_time, self._max_features)
        self._engine.limit_features(
            self.limit,
            f"the {self.available >> 20} MB of RAM that the daemon can have hold {self.limit} "
            "features. Add RAM, lower history or memory, or switch sensors off",
            from_time,
        )


def feature_bytes(settings: EngineSettings) -> int:
    """What a feature takes once history, and the memory of every task and context, are full."""
    tasks = settings.tasks.values()
    remembered = sum(task.memory * (1 + len(task.contexts)) for task in tasks)
    longest = max(settings.history, *(task.memory for task in tasks))
    tables = HISTORY_BYTES * settings.history + MEMORY_BYTES * remembered + COPY_BYTES * longest
    return FIXED_BYTES + tables


def resident_bytes() -> int:
    return _own_bytes()[0]


def available_bytes() -> int:
    """The RAM that this process can have in all, beside what other processes hold now."""
    machine = 1024 * _read_figures(FILESYSTEM / "proc/meminfo")["MemAvailable:"]
    resident, file_backed = _own_bytes()  # the kernel counts file-backed pages as available
    return min([machine, *_cgroup_headrooms()]) + resident - file_backed


def _own_bytes() -> tuple[int, int]:
    _, resident, file_backed, *_ = (FILESYSTEM / "proc/self/statm").read_text().split()
    return int(resident) * resource.getpagesize(), int(file_backed) * resource.getpagesize()


def _cgroup_headrooms() -> Iterator[int]:
    """The bytes left under each limit of our cgroup and of its ancestors."""
    for folder, layout in _cgroups():
        with suppress(OSError):  # it has no memory controller, or a container hides it
            figures = _read_figures(folder / "memory.stat")
            held = figures.get(layout.anonymous, 0)
            if inherited := figures.get("hierarchical_memory_limit"):  # v1, from hidden ancestors
                yield inherited - held
            for name in layout.limit_files:
                if (limit := (folder / name).read_text().strip()) != "max":
                    yield int(limit) - held


def _cgroups() -> Iterator[tuple[Path, CgroupLayout]]:
    with suppress(FileNotFoundError):  # a kernel without cgroups
        for line in (FILESYSTEM / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                layout, group = CGROUP_V1 if controllers else CGROUP_V2, Path(name.lstrip("/"))
                for each in group, *group.parents:
                    yield FILESYSTEM / layout.mount / each, layout


def _read_figures(path: Path) -> dict[str, int]:
    lines = map(str.split, path.read_text().splitlines())
    return {key: int(number) for key, number, *_ in lines}
