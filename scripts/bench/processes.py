"""Starting the benchmark's processes, and measuring their CPU time and memory."""

import ctypes
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from bench.run import BenchmarkError

HOST = "127.0.0.1"
TIMEOUT = 90.0  # seconds

T = TypeVar("T")


@contextmanager
def running(*command: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([*map(str, command)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def peer(name: str, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    """Start a script from peers/, and wait until it has printed its first line."""
    script = Path(__file__).with_name("peers") / f"{name}.py"
    with running(sys.executable, script, *arguments, stdout=subprocess.PIPE) as process:
        if not process.stdout.readline():
            raise BenchmarkError(f"{script.name} did not start")
        yield process


@contextmanager
def mosquitto(scratch: Path) -> Iterator[int]:
    """Yields the port of a broker."""
    program = shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if not program:
        raise BenchmarkError(
            "Mosquitto is not installed. On Debian and Ubuntu: apt install mosquitto"
        )
    port, config = free_port(), scratch / "mosquitto.conf"
    lines = [f"listener {port} {HOST}", "allow_anonymous true", "log_dest none"]
    lines += ["set_tcp_nodelay true"]  # or it holds small messages for up to 40 ms
    config.write_text("\n".join([*lines, ""]))
    with running(program, "-c", config):
        wait_for(lambda: is_listening(port), "Mosquitto to start")
        yield port


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def wait_for(probe: Callable[[], T], what: str, interval: float = 0.05) -> T:
    deadline = time.monotonic() + TIMEOUT
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise BenchmarkError(f"waited {TIMEOUT:.0f} s for {what}")
        time.sleep(interval)
    return found


def percent_of_a_core(pid: int, seconds: float) -> float:
    """CPU use of all threads, from the process's CPU clock, since /proc rounds to 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise BenchmarkError("a process ended before it was measured")
    used, started = time.clock_gettime(clock.value), time.monotonic()
    time.sleep(seconds)
    return 100 * (time.clock_gettime(clock.value) - used) / (time.monotonic() - started)


def megabytes(pid: int, field: str = "VmRSS") -> float:
    """Resident memory, or with VmHWM its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
