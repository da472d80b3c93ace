"""Closes frames on the clock, and runs the engine's slow jobs between them."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

from iobt_edge.daemon import process
from iobt_edge.daemon.bus import CommandCompleted, EventBus
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.threads import in_thread

STALL = 1.0  # seconds late at which a frame counts as our outage, so that no sensor is blamed
MIN_GAP = 0.005  # seconds by which a job, or applying its result, should end before a frame
MAX_GAP = 0.05  # seconds that a write may wait in order to start just after a frame
MAX_JOB_GAP = 0.1  # the same for a job
GAP_SHARE = 0.7  # of the period: with this much of it left, waiting for the next gains little
DURATION_DECAY = 0.8  # by which the expected duration of work may fall each time that it is done
PAUSE = 0.002  # seconds between the steps of long work
DEAD_AFTER = 30.0  # seconds without a heartbeat at which the frame loop counts as dead
MAX_FAILED_FRAMES = 2  # in a row, at which it does too. One alone is not worth a restart


def next_slot(slot: int, elapsed: float, period: float) -> int:
    """The slot of the next frame, given that the frame of `slot` closed at `elapsed` seconds.

    Slot n is due at n periods, so lateness does not accumulate. Slots missed in a stall, or due
    in under half a period, are skipped: frames in a burst would all hold the same readings.
    """
    return max(slot + 1, math.ceil(elapsed / period + 0.5))


class FrameScheduler:
    """Closes a frame every period, and feeds systemd's watchdog for as long as that succeeds."""

    def __init__(self, engine: Engine, bus: EventBus, period: float, errors: ErrorCounter) -> None:
        self.closed = self.skipped = 0  # frames
        self._engine, self._bus, self._period, self._errors = engine, bus, period, errors
        self._frame_closed = asyncio.Event()
        self._failures = 0  # frames since the last that succeeded
        self._due = math.inf  # the time of the next frame
        self._heartbeat, self._heartbeat_interval = time.monotonic(), process.watchdog_interval()

    def is_alive(self) -> bool:
        running = time.monotonic() - self._heartbeat < DEAD_AFTER
        return running and self._failures < MAX_FAILED_FRAMES

    async def run(
        self, ingest: Callable[[], None], in_outage_since: Callable[[float], bool]
    ) -> NoReturn:
        """`ingest` passes the readings that have arrived to the engine, before each frame."""
        origin = closed_at = time.monotonic()
        slot = 1
        while True:
            self._due = due = origin + slot * self._period
            await self._sleep_until(due)
            self._failures += 1
            with self._errors.catching("frame"):
                ingest()
                now = time.monotonic()
                outage = in_outage_since(closed_at) or now - due > STALL
                self._bus.publish(*self._engine.tick(now, outage))
                self.closed += 1
                closed_at = time.monotonic()  # what follows leaves the next frame its readings
                self._engine.prepare()
                self._failures = 0
            self._frame_closed.set()
            closed_at = time.monotonic() if self._failures else closed_at
            following = next_slot(slot, closed_at - origin, self._period)
            self.skipped += following - slot - 1
            slot = following

    async def wait_for_gap(self, seconds: float = MAX_GAP) -> None:
        """If a frame is due within `seconds`, wait for it, unless the period has no such gap."""
        if self._due - time.monotonic() < seconds < 0.9 * self._period:
            self._frame_closed.clear()
            await self._frame_closed.wait()

    async def wait_to_fit(self, duration: float) -> None:
        """Wait for the next frame if work of about this many seconds might otherwise delay it."""
        await self.wait_for_gap(min(2 * duration + MIN_GAP, MAX_JOB_GAP, GAP_SHARE * self._period))

    async def _sleep_until(self, due: float) -> None:
        """Send heartbeats meanwhile, since a period may be longer than the watchdog's timeout."""
        while (heartbeat_due := self._heartbeat + self._heartbeat_interval) <= due:
            await asyncio.sleep(heartbeat_due - time.monotonic())
            self._heartbeat = time.monotonic()
            if self.is_alive():
                process.notify_systemd("WATCHDOG=1")
        await asyncio.sleep(due - time.monotonic())


class GapFitter:
    """Fits recurring work between frames, going by the longest that it has lately taken."""

    def __init__(self, frames: FrameScheduler) -> None:
        self._frames, self._duration = frames, 0.0

    @asynccontextmanager
    async def between_frames(self) -> AsyncIterator[None]:
        await self._frames.wait_to_fit(self._duration)
        began = time.monotonic()
        yield
        self._duration = max(time.monotonic() - began, DURATION_DECAY * self._duration)


class JobRunner:
    """Runs jobs in a thread, one at a time, to leave the other cores to the loop and the broker."""

    def __init__(
        self, engine: Engine, bus: EventBus, frames: FrameScheduler, errors: ErrorCounter
    ) -> None:
        self._engine, self._bus, self._frames, self._errors = engine, bus, frames, errors
        self._requested = asyncio.Event()
        bus.subscribe(Prediction | CommandCompleted, lambda _: self.request_jobs())

    def request_jobs(self) -> None:
        """Have `run` ask the engine for jobs. It does so anyway after a frame or a command."""
        self._requested.set()

    async def pause(self) -> None:
        """Call it between the steps of long work on the loop, to let jobs and frames go first."""
        self.request_jobs()
        await asyncio.sleep(PAUSE)
        await self._frames.wait_for_gap()

    async def run(self) -> NoReturn:
        """A job and a frame would contend for the GIL, so short jobs are fitted between frames."""
        running, finishing = GapFitter(self._frames), GapFitter(self._frames)
        while True:
            self._requested.clear()
            with self._errors.catching("job"):
                for job in self._engine.take_jobs():
                    async with running.between_frames():
                        with self._errors.catching("job"):
                            await in_thread(job.run)
                    async with finishing.between_frames():
                        with self._errors.catching("job"):
                            self._bus.publish(*self._engine.finish(job))
                            self.request_jobs()
            await self._requested.wait()
