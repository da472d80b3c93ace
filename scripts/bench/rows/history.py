"""A week of history at 50 channels and 1 Hz: its writes, its memory, its charts and its labels."""

import asyncio
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import orjson

from bench.daemon import PREDICTIONS, Daemon
from bench.load import Load
from bench.plant import Plant
from bench.processes import megabytes, mosquitto
from bench.run import BenchmarkError, Run
from bench.table import AtMost, Row, Under
from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.history.events import EventRecorder
from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.process import release_memory
from iobt_edge.durations import DAY, HOUR
from iobt_edge.engine import Engine
from iobt_edge.protocol import DEFAULT_TASK
from iobt_edge.settings import Settings

SENSORS, CHANNELS = 10, 5
DAYS = 8  # on the last day, history also expires
FED_AT_ONCE, TAUGHT = 600, 2400  # frames
POINTS, PLOTS = 240, 6  # of a chart; and the readings that are plotted beside it
LABELLED = 8 * HOUR


class SimulatedSite:
    """The daemon's engine, store and history, on a clock that starts eight days ago."""

    def __init__(self, folder: Path) -> None:
        settings = Settings(state_dir=folder)
        self.plant, self.now = Plant(SENSORS, CHANNELS), time.monotonic() - DAYS * DAY
        self._engine = engine = Engine(settings, journal=True)
        self._bus = bus = EventBus(engine.take_entries, ErrorCounter("internal error"))
        self._writer = StateWriter(settings, engine, bus, lambda: self.now)
        self.history = SiteHistory(settings, engine, bus, lambda: self.now)
        self.history.open()
        self._writer.restore()
        self.history.start()
        EventRecorder(bus, self.history)

    async def live(self, seconds: int, taught: bool = False) -> None:
        for _ in range(seconds // FED_AT_ONCE):
            values, labels = self.plant.frames(FED_AT_ONCE)
            times, self.now = self.now + 1 + np.arange(FED_AT_ONCE), self.now + FED_AT_ONCE
            given = {DEFAULT_TASK: labels} if taught else {}
            self._bus.publish(*self._engine.feed(self.plant.features, times, values, given))
            await self._writer.save_if_due()
            await self.history.write()

    async def chart_milliseconds(self, span: float) -> float:
        end, began = self.now + time.time() - time.monotonic(), time.process_time()
        series = await self.history.series(end - span, end, POINTS, self.plant.features[:PLOTS])
        if np.isnan(series.values).any():
            raise BenchmarkError("a chart has gaps")
        return 1000 * (time.process_time() - began)

    async def close(self) -> None:
        await self.history.close()
        await self._writer.close()


def history(run: Run) -> Iterator[Row]:
    (folder := run.scratch / "week").mkdir()
    with asyncio.Runner() as runner:
        site, written, resident = SimulatedSite(folder), [], []
        runner.run(site.live(TAUGHT, taught=True))
        for day in range(DAYS):
            before = _bytes_written()
            runner.run(site.live(DAY - TAUGHT * (not day)))
            written.append((_bytes_written() - before) / 1e6)
            release_memory()
            resident.append(megabytes(os.getpid()))
            run.advance(0.6 / DAYS)
        spans = (7 * DAY, HOUR)
        charts = run.in_turns(
            *(lambda span=span: runner.run(site.chart_milliseconds(span)) for span in spans),
            share=0.1,
        )
        health = site.history.health()
        runner.run(site.close())

    note = f"a frame every {health['resolution']:g} s; a week takes {health['bytes'] / 1e6:.0f} MB"
    whole = health["resolution"] == 1 and health["ok"] and min(written) > 0
    what = "Written in the worst day of history, at 50 channels"
    yield Row(what, "`write_budget`", "MB", [max(written)], [64], Under(1), note, whole)
    yield Row("A week's chart", "an hour's", "ms", *charts, AtMost(5))
    what = "Resident memory after a week of history"
    yield Row(what, "after two days", "MB", resident[-1:], resident[1:2], AtMost(1.02))

    (results,) = run.in_turns(lambda: _label_eight_hours(run.scratch, folder), share=0.3)
    late, seconds, frames, skipped = zip(*results, strict=True)
    note = f"{min(frames):,} frames in {max(seconds):.1f} s; {sum(skipped)} frames skipped"
    what, periods = "The latest frame while eight hours are labelled", [1000] * len(late)
    valid = not sum(skipped) and min(frames) >= LABELLED
    yield Row(what, "the period", "ms", late, periods, Under(0.5), note, valid)


def _label_eight_hours(scratch: Path, week: Path) -> tuple[float, float, int, int]:
    """How late the latest frame was, in ms; the seconds taken; frames labelled; frames skipped."""
    load = Load(Plant(SENSORS, CHANNELS), reports=1)
    with tempfile.TemporaryDirectory(dir=scratch) as temporary, mosquitto(Path(temporary)) as port:
        folder = shutil.copytree(week, Path(temporary, "state"))
        with closing(Daemon(port, folder)) as daemon, daemon.running(1), load.flowing(port):
            daemon.wait_for_a_prediction()
            began, start = time.monotonic(), time.time() - 3 * DAY
            span = {"start": start, "end": start + LABELLED}
            frames = daemon.ask("label", signed=True, value="idle", **span)["frames"]
            seconds = time.monotonic() - began
            time.sleep(5)  # for the refit and the writes that follow
            heard = [(at, orjson.loads(sent)["seq"]) for at, sent in daemon.unread(PREDICTIONS)]
            offsets = [at - seq for at, seq in heard]
            skipped = daemon.health()["dropped"]["frames"]
    return 1000 * (max(offsets) - min(offsets)), seconds, frames, skipped


def _bytes_written() -> int:
    return int(re.search(r"^write_bytes: (\d+)", Path("/proc/self/io").read_text(), re.M)[1])
