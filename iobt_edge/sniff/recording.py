"""Builds a recording from the readings that `sniff` receives."""

import csv
import math
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import TextIO

from iobt_edge.formats.devices.messages import Waves
from iobt_edge.formats.recording.cells import as_heading
from iobt_edge.formats.states import is_event_feature
from iobt_edge.protocol import ReportingMode, sensor_name


class RecordingBuilder:
    """Each row is a frame, except that each sample of a waveform has a row at its own time.

    The header is known only at the end, and blocks of samples reach back in time, so the cells are
    collected in a temporary SQLite database on disk.
    """

    def __init__(self, period: float) -> None:
        self.has_samples = False
        self._period = period
        self.columns: dict[tuple[str, str], int] = {}  # by sensor and channel
        self._ends: dict[int, float] = {}  # by column, the time of its last sample
        self._cells = sqlite3.connect("")
        self._cells.execute("CREATE TABLE cells (time, place, value, held_for)")

    def observe(
        self, sensor: str, readings: Mapping[str, float], time: float, mode: ReportingMode
    ) -> None:
        if mode.window:
            self.has_samples = True
        else:
            time = self._frame_end(time)
        self._add(
            (time, self._column(sensor, channel), float(value), mode.max_silence)
            for channel, value in readings.items()
        )

    def observe_samples(self, sensor: str, channels: Waves, rate: float, time: float) -> None:
        self.has_samples = True
        for channel, samples in channels.items():
            column, values = self._column(sensor, channel), samples.tolist()
            # Join a block to the previous one if it arrives about on time, to remove jitter.
            length = len(values) / rate
            adjoining = self._ends.get(column, -math.inf) + length
            end = self._ends[column] = adjoining if time < adjoining + length / 2 else time
            newest_first = enumerate(values[::-1])
            self._add((end - age / rate, column, value, None) for age, value in newest_first)

    def lose(self, sensor: str, time: float) -> None:
        columns = [column for (owner, _), column in self.columns.items() if owner == sensor]
        self._add((self._frame_end(time), column, None, 0.0) for column in columns)

    def write(self, file: TextIO, clock_offset: float) -> int:
        """Write the CSV and return its row count. Adding `clock_offset` gives Unix seconds."""
        features = (f"{sensor_name(sensor)}.{channel}" for sensor, channel in self.columns)
        header = ["time", *map(as_heading, features), "label"]
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(header)
        writer, count = csv.writer(file, lineterminator="\n"), 0
        for time, cells in self._rows():
            writer.writerow([f"{time + clock_offset:.6f}", *cells, None])
            count += 1
        return count

    def close(self) -> None:
        self._cells.close()

    def _rows(self) -> Iterator[tuple[float, list[float | None]]]:
        """Yield the rows. A CSV cannot mark a sensor as on-change, so its value is repeated."""
        held: dict[int, tuple[float | None, float]] = {}  # by column: the value, and until when
        events = {column for (_, name), column in self.columns.items() if is_event_feature(name)}
        cells = self._cells.execute("SELECT * FROM cells ORDER BY time, rowid")
        for time, arrivals in groupby(cells, key=itemgetter(0)):
            row: list[float | None] = [None] * len(self.columns)
            for column, (value, until) in held.items():
                row[column] = value if time <= until else None
            for _, column, value, held_for in arrivals:
                row[column] = value
                if held_for is not None:
                    held[column] = 0.0 if value and column in events else value, time + held_for
            yield time, row

    def _add(self, cells: Iterable[tuple[float, int, float | None, float | None]]) -> None:
        self._cells.executemany("INSERT INTO cells VALUES (round(?, 6), ?, ?, ?)", cells)

    def _column(self, sensor: str, channel: str) -> int:
        return self.columns.setdefault((sensor, channel), len(self.columns))

    def _frame_end(self, time: float) -> float:
        return math.ceil(round(time / self._period, 6)) * self._period
