"""Labels a range of history a part at a time, between frames."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, NoReturn

import numpy as np

from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.engine import Engine
from iobt_edge.features.frames import NamedFrames
from iobt_edge.history import outputs
from iobt_edge.history.blocks import Block
from iobt_edge.journal import Masked
from iobt_edge.labels.resolver import range_slack
from iobt_edge.numeric import blank
from iobt_edge.protocol import Label, Refusal

MAX_FRAMES = 32_768  # that one label teaches, evenly spaced: nine hours at 1 Hz
PART_READINGS = 1 << 16  # that are taught between two chances for a frame
FLUSH_BYTES = 8 << 20  # of examples, after which the disk is given time to catch up
MAX_AT_ONCE = 512  # recent frames that a label from a topic may teach without being queued
MAX_QUEUED = 1000  # labels from topics
GAP_STEPS = 3  # the frames missing in a row that count as a gap
MAX_GAPS = 20  # that are reported: the longest

Teach = Callable[[str, Label, str], Awaitable[object]]  # takes a task, a label, and how it came


class QueuedRange(NamedTuple):
    task: str
    label: Label
    refuse: Callable[[Exception], None]


@dataclass
class Coverage:
    """The frames that a label has taught, and the parts of its range that had none."""

    until: float
    frames: int = 0
    step: float = 0.0  # between the latest frames
    gaps: list[tuple[float, float]] = field(default_factory=list)
    is_repeat: bool = False  # the label has been taught before, so it changed nothing

    def add(self, times: Sequence[float], step: float) -> None:
        edges = np.array([self.until, *times])
        found = np.flatnonzero(np.diff(edges) > GAP_STEPS * max(step, self.step))
        gaps = self.gaps + [(float(edges[at]), float(edges[at + 1])) for at in found]
        self.gaps = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[:MAX_GAPS])
        self.until, self.step = float(edges[-1]), step


class PastLabeller:
    """Labels carry Unix times."""

    def __init__(
        self,
        engine: Engine,
        bus: EventBus,
        history: SiteHistory,
        writer: StateWriter,
        period: float,
        pause: Callable[[], Awaitable[None]],
    ) -> None:
        """`pause` lets a frame or a refit that is due have its turn."""
        self._engine, self._bus, self._history, self._writer = engine, bus, history, writer
        self._period, self._pause = period, pause
        self._queue: deque[QueuedRange] = deque()
        self._queued = asyncio.Event()

    def must_queue(self, label: Label) -> bool:
        """Whether a label is too old or too long to teach at once, or must keep its turn."""
        if label.start is None or label.end is None:
            return False
        is_long = min(label.end, time.time()) - label.start > MAX_AT_ONCE * self._period
        is_old = not self._engine.past.holds(label.start - clock_offset())
        return is_long or is_old or bool(self._queue)

    def queue(self, queued: QueuedRange) -> None:
        if len(self._queue) >= MAX_QUEUED:
            raise Refusal(
                "busy", "labels for the past are arriving faster than they can be learned"
            )
        self._queue.append(queued)
        self._queued.set()

    async def run(self, turn: asyncio.Lock, teach: Teach) -> NoReturn:
        """Teach the queued labels, taking turns with commands."""
        while True:
            await self._queued.wait()
            self._queued.clear()
            await self.finish(turn, teach)

    async def finish(self, turn: asyncio.Lock, teach: Teach) -> None:
        """Return once no label is queued or half taught."""
        while True:
            async with turn:
                if not self._queue:
                    return
                task, label, refuse = self._queue[0]
                try:
                    await teach(task, label, "topic")
                except Exception as error:
                    refuse(error)
                self._queue.popleft()

    async def teach(self, task_name: str, label: Label, via: str) -> Coverage:
        """With no frame in the range, nothing changes, and the caller may try the present one."""
        assert label.start is not None
        assert label.end is not None
        task, offset = self._engine.task(task_name), clock_offset()
        own_times = replace(label, start=label.start - offset, end=label.end - offset)
        message = self._engine.past.message(own_times, time.monotonic(), via)
        if task.resolver.has_seen(label):
            return Coverage(label.start, is_repeat=True)
        coverage, unsaved = Coverage(label.start), 0
        masks = await self._writer.read(lambda store, _: store.journal.marks.masks(task_name))
        async for part in self._parts(label.start, label.end, masks, coverage):
            while task.is_busy:
                await self._pause()
            self._writer.check_room()
            features = outputs.features_of(part).at_times(part.frames.times - offset)
            contexts = outputs.contexts_in(part, task_name)
            self._bus.publish(*self._engine.past.label(task, message, features, contexts))
            coverage.frames += len(part)
            if (unsaved := unsaved + part.frames.values.nbytes) > FLUSH_BYTES:
                unsaved = 0
                await self._writer.flush()
            await self._pause()
        if not coverage.frames and not self._engine.past.holds(own_times.start or 0):
            self._refuse_if_past(label.end)
        coverage.add([min(label.end, time.time())], self._period)
        return coverage

    async def _parts(
        self, start: float, end: float, masks: Sequence[Masked], coverage: Coverage
    ) -> AsyncIterator[NamedFrames]:
        """The frames of a range that have sound readings. Their times are noted in `coverage`."""
        spacing = (min(end, time.time()) - max(start, self._history.since)) / MAX_FRAMES
        last_slot = -math.inf
        async for block in self._blocks(start, end):
            named = _without_masked(block.named, masks)
            named = named[~blank(outputs.readings_of(named))]
            coverage.add(named.frames.times.tolist(), block.step)
            if spacing > block.step and len(named):
                slots = (named.frames.times - start).clip(min=0) // spacing
                named, last_slot = named[np.diff(slots, prepend=last_slot) > 0], slots[-1]
            size = max(PART_READINGS // max(len(named.names), 1), 1)
            for first in range(0, len(named), size):
                yield named[first : first + size]

    async def _blocks(self, start: float, end: float) -> AsyncIterator[Block]:
        """A range that lies between two frames gets the later one."""
        slack, is_first = range_slack(self._period), True
        async for block in self._history.blocks_from(start - slack):
            count = int(block.named.frames.times.searchsorted(end + slack, side="right"))
            if is_first and block.start - start <= GAP_STEPS * block.step:
                count = max(count, 1)
            yield replace(block, named=block.named[:count])
            if count < len(block.named):
                return
            is_first = False

    def _refuse_if_past(self, end: float) -> None:
        if end < (since := self._history.since):
            reach = datetime.fromtimestamp(since).astimezone().isoformat(" ", "seconds")
            raise Refusal("too_old", f"the range ends before history begins, at {reach}")
        if end < time.time() - self._period:
            why = "the daemon was not running, or no sensor was reporting"
            raise Refusal("no_frames", f"history has no readings in that range: {why}")


def _without_masked(named: NamedFrames, masks: Sequence[Masked]) -> NamedFrames:
    """Blank the readings of faults that have ended. The engine itself hides those of open ones."""
    seqs = named.frames.seqs
    for mask in masks:
        if (during := (mask.since <= seqs) & (seqs < mask.until)).any():
            columns = np.char.startswith(named.names, f"{mask.sensor}.")
            named.frames.values[np.ix_(during, columns)] = np.nan
    return named
