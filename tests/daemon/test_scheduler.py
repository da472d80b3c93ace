import asyncio
import time

import pytest

from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.scheduler import FrameScheduler, next_slot
from iobt_edge.engine import Engine


def test_a_frame_a_little_late_does_not_move_the_next():
    assert next_slot(1000, elapsed=100.03, period=0.1) == 1001


def test_slots_missed_in_a_stall_are_skipped():
    assert next_slot(3, elapsed=60.2, period=1) == 61
    assert next_slot(3, elapsed=60.9, period=1) == 62


@pytest.mark.parametrize(
    ("duration", "left", "waits"),
    [
        (0.002, 0.02, False),
        (0.008, 0.02, True),
        (0.04, 0.06, True),
        (0.04, 0.08, False),  # a frame has only just closed
        (0.2, 0.02, True),  # it then overlaps one frame fewer
    ],
)
def test_work_waits_for_a_frame_that_it_would_delay(monkeypatch, duration, left, waits):
    now, engine, errors = 0.0, Engine(), ErrorCounter("error")
    monkeypatch.setattr(time, "monotonic", lambda: now)  # which is also the event loop's clock
    frames = FrameScheduler(engine, EventBus(engine.take_entries, errors), 0.1, errors)

    async def frames_closed_first():
        nonlocal now
        running = asyncio.create_task(frames.run(lambda: None, lambda _: False))
        await asyncio.sleep(0)
        now = 0.1 - left
        work = asyncio.create_task(frames.wait_to_fit(duration))
        await asyncio.sleep(0)
        waited, now = not work.done(), 0.1
        await work
        running.cancel()
        return frames.closed if waited else 0

    assert asyncio.run(frames_closed_first()) == waits


def test_work_between_frames_that_ends_before_the_next_one_skips_none(monkeypatch):
    now, engine, errors = 0.0, Engine(), ErrorCounter("error")
    monkeypatch.setattr(time, "monotonic", lambda: now)
    frames = FrameScheduler(engine, EventBus(engine.take_entries, errors), 0.1, errors)

    def prepare_slowly():
        nonlocal now
        now += 0.08

    async def close_a_frame():
        nonlocal now
        running = asyncio.create_task(frames.run(lambda: None, lambda _: False))
        await asyncio.sleep(0)
        now = 0.1
        await frames.wait_for_gap()
        running.cancel()

    monkeypatch.setattr(engine, "prepare", prepare_slowly)
    asyncio.run(close_a_frame())
    assert (frames.closed, frames.skipped) == (1, 0)
