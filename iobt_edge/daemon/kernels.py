"""Loads the kernels that the config needs at the start, and those for waveforms once they come."""

import math
import time
from threading import Thread
from typing import Any

import structlog

from iobt_edge.daemon.clock import local_time
from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.daemon.process import notify_systemd
from iobt_edge.engine import Engine
from iobt_edge.kernels.loading import compile_and_load, load_cached, load_kernels
from iobt_edge.kernels.variants import Part, Variant
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.warming import parts_used

LOG_INTERVAL = 5.0  # seconds between lines of progress
RETRY_INTERVAL = 60.0  # seconds after a compile for waveforms has failed

log = structlog.get_logger()


def load_for(settings: Settings) -> list[Variant]:
    """Load the config's kernels. Returns those that waveforms would need and the cache lacks."""
    parts = parts_used(settings)
    if any(source.window for source in settings.sources):
        parts.add(Part.WAVEFORMS)
    log.info("loading kernels")
    load_kernels(parts, _ProgressLog())
    missing = load_cached({*parts, Part.WAVEFORMS})
    log.info("kernels loaded")
    return [variant for variant in missing if Part.WAVEFORMS in variant.only_with]


class LiveEngine(Engine):
    """The daemon's engine, which never waits for a compiler.

    Any sensor may send a block of samples, with no word of it in the config. If the kernels for
    those are `missing`, a child process compiles them, and samples are refused until it has.
    """

    def __init__(self, settings: Settings, missing: list[Variant]) -> None:
        super().__init__(settings, background=True, journal=True, local_time=local_time)
        self._missing_kernels, self._may_compile_from = missing, -math.inf

    def observe_samples(self, *arguments: Any, **keywords: Any) -> None:
        if self._missing_kernels:
            if time.monotonic() >= self._may_compile_from:
                self._may_compile_from = math.inf
                Thread(target=self._compile_missing_kernels, daemon=True).start()
            raise Refusal(
                "busy", "the kernels for waveforms are being compiled, which is done once"
            )
        super().observe_samples(*arguments, **keywords)

    def _compile_missing_kernels(self) -> None:
        try:  # with one child, which leaves the other cores to frames
            self._missing_kernels = compile_and_load(self._missing_kernels, 1, _ProgressLog())
        finally:
            self._may_compile_from = time.monotonic() + RETRY_INTERVAL
        if not self._missing_kernels:
            log.info("kernels for waveforms loaded")


class _ProgressLog:
    """Shows progress in the log, and in `systemctl status`."""

    def __init__(self) -> None:
        self._lines = RateLimiter(1, LOG_INTERVAL)

    def __call__(self, done: int, total: int) -> None:
        notify_systemd(
            f"STATUS=compiling kernels: {done} of {total}, the slowest first"
            if done < total
            else "STATUS="
        )
        if self._lines.allow(time.monotonic()):
            log.info("compiling kernels", done=done, total=total)
