"""The engine's two motors: frames by the clock, and slow jobs in a thread."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from iobt_edge.daemon import runtime, systemd
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.pace import next_beat
from iobt_edge.engine import Engine
from iobt_edge.events import Event
from iobt_edge.threads import in_thread

STALL = 1.0  # seconds late at which a frame's silence is ours, not the sensors'
RIGHT_OF_WAY = 0.005  # seconds before a frame in which a job's result is not taken in
LONGEST_WAIT = 0.05  # seconds that a job or a write may wait, so as to start just after a frame
STUCK = 30.0  # seconds without a pulse at which the frame loop counts as dead


class Drive:
    def __init__(
        self, engine: Engine, period: float, report: Callable[[Iterable[Event]], None]
    ) -> None:
        self.frames = 0
        self.skipped_frames = 0
        self.errors = ErrorCounter("internal error")
        self._engine = engine
        self._period = period
        self._report = report
        self._stirred, self._frame_closed = asyncio.Event(), asyncio.Event()
        self._due = math.inf  # when the next frame is
        self._pulse, self._pulse_interval = time.monotonic(), systemd.pulse_interval()

    def is_turning(self) -> bool:
        return time.monotonic() - self._pulse < STUCK

    def report(self, events: Iterable[Event]) -> None:
        """Pass on what the engine said. Whatever made it speak may have made jobs too."""
        self._stirred.set()
        self._report(events)

    async def close_frames(
        self, gather: Callable[[], None], is_deaf: Callable[[float], bool]
    ) -> NoReturn:
        """`gather` takes in what has come. `is_deaf` says if the silence since a time is ours."""
        runtime.settle()
        origin = closed = time.monotonic()
        beat = 1
        while True:
            self._due = due = origin + beat * self._period
            await self._pulse_until(due)
            with self.surviving("frame"):
                gather()
                now = time.monotonic()
                self.report(self._engine.tick(now, is_deaf(closed) or now - due > STALL))
                self.frames += 1
                self._engine.prepare()
            self._frame_closed.set()
            closed = time.monotonic()
            following = next_beat(beat, closed - origin, self._period)
            self.skipped_frames += following - beat - 1
            beat = following

    async def run_jobs(self) -> NoReturn:
        """One job at a time, which leaves the other cores to the loop and the broker.

        A job and a frame that run together contend for the GIL, so a short job keeps clear.
        """
        lasts = 0.0
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            with self.surviving("job"):
                for job in self._engine.take_jobs():
                    await self.give_way(min(2 * lasts + RIGHT_OF_WAY, LONGEST_WAIT))
                    began = time.monotonic()
                    with self.surviving("job"):
                        await in_thread(job.run)
                    lasts = time.monotonic() - began
                    await self.give_way(RIGHT_OF_WAY)
                    with self.surviving("job"):
                        self.report(self._engine.finish(job))

    async def give_way(self, seconds: float = LONGEST_WAIT) -> None:
        """Wait for a frame that is due within so long, unless frames leave no such gap."""
        if self._due - time.monotonic() < seconds < 0.9 * self._period:
            self._frame_closed.clear()
            await self._frame_closed.wait()

    @contextmanager
    def surviving(self, step: str) -> Iterator[None]:
        """Count a defect and go on: the next frame may well be sound."""
        try:
            yield
        except Exception as error:
            self.errors.add(step, exc_info=error)

    async def _pulse_until(self, due: float) -> None:
        """Sleep, but feed the watchdog meanwhile: a period may be longer than its timeout."""
        while (pulse_due := self._pulse + self._pulse_interval) <= due:
            await asyncio.sleep(pulse_due - time.monotonic())
            self._pulse = time.monotonic()
            systemd.notify("WATCHDOG=1")
        await asyncio.sleep(due - time.monotonic())
