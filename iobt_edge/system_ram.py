"""Reads how much RAM this process holds and can have, on Linux."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FILESYSTEM = Path("/")  # where /proc and /sys are


class CgroupLayout(NamedTuple):
    mount: str
    limit_files: tuple[str, ...]
    anonymous: str  # the key in memory.stat for what the group's processes hold, without caches


CGROUP_V1 = CgroupLayout("sys/fs/cgroup/memory", ("memory.limit_in_bytes",), "total_rss")
CGROUP_V2 = CgroupLayout("sys/fs/cgroup", ("memory.max", "memory.high"), "anon")


def resident_bytes() -> int:
    return _own_bytes()[0]


def spare_bytes() -> int:
    """The RAM that no process holds now, of the machine's or under a lower limit of our cgroup."""
    machine = 1024 * _read_figures(FILESYSTEM / "proc/meminfo")["MemAvailable:"]
    return min([machine, *_cgroup_headrooms()])


def available_bytes() -> int:
    """The RAM that this process can have in all, beside what other processes hold now."""
    resident, file_backed = _own_bytes()  # the kernel counts file-backed pages as available
    return spare_bytes() + resident - file_backed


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
