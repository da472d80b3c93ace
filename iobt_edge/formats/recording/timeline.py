"""A table's rows with their times, oldest first."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.entities import entities_among
from iobt_edge.formats.recording.layout import Layout, heading
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.rows import Row
from iobt_edge.formats.recording.spool import Spool
from iobt_edge.formats.recording.table import Table
from iobt_edge.formats.recording.times import TimeReader
from iobt_edge.protocol import Refusal

TimedRow = tuple[float, int, Sequence[str]]  # its time in seconds, its line and its cells


class Series(NamedTuple):
    """A sensor's channel, or the label: a column of a wide table, or the rows that share a key."""

    cell: int  # its place in a row
    heading: str  # what the file calls it
    feature: str
    place: str  # where a refusal says that it is
    is_entity: bool = False  # from Home Assistant's history, which lists only changes

    def is_named(self, patterns: Sequence[str]) -> bool:
        return names.matches(self.heading, patterns) or names.matches(self.feature, patterns)

    def values_in(self, settings: Sequence[str]) -> list[str]:
        """Those that apply to it, among settings of the form VALUE or COLUMN=VALUE."""
        pairs = (setting.rpartition("=") for setting in settings)
        return [value.strip() for name, _, value in pairs if not name or self.is_named([name])]


class Wide(NamedTuple):
    """Rows that have a cell for each series."""

    series: Sequence[Series]
    rows: Iterable[TimedRow]
    cells: Callable[[], Iterable[Row]]  # a fresh pass, in any order


class OutOfOrder(Exception):
    """The rows have to be sorted."""


class Timeline:
    """Without a time column, rows are `period` seconds apart."""

    def __init__(self, table: Table, layout: Layout, options: ReadOptions, period: float) -> None:
        self._table, self._layout, self._options, self._period = table, layout, options, period
        self.clock = self._new_clock() if layout.time else None
        self.is_reversed = bool(layout.time) and self._starts_newest_first()
        self.steps_back = 0  # in the file, if it was sorted
        self._rows: Callable[[], Iterable[Row]] = table.rows
        if self.is_reversed:
            self._rows = Spool((-row[0], row) for row in table.rows()).__iter__

    def streamed(self) -> Iterator[TimedRow]:
        """Raises OutOfOrder if sorting would help, which it does not if a clock was restarted."""
        latest: TimedRow = -math.inf, 0, []
        for row in self._timed():
            if row[0] < latest[0]:
                if self.clock and self.clock.is_absolute:
                    raise OutOfOrder
                before, after = (self._layout.time_text(cells) for _, _, cells in (latest, row))
                problem = f"time goes backwards, from {before!r:.40} to {after!r:.40}"
                advice = "sort the rows, or to take them as they are, give --time none"
                raise self._table.refusal(f"{problem}; {advice}", row[1], self._layout.time[0])
            yield (latest := row)

    def sorted(self, visit: Callable[[Sequence[str]], None] = lambda _: None) -> Spool[TimedRow]:
        """`visit` is called with each row's cells, in the file's order."""

        def keyed() -> Iterator[tuple[float, TimedRow]]:
            self.steps_back, latest = 0, -math.inf
            for row in self._timed():
                self.steps_back, latest = self.steps_back + (row[0] < latest), row[0]
                visit(row[2])
                yield row[0], row

        rows = Spool(keyed())
        # A repeated hour moves all later times, also those of rows that were read before it.
        return Spool(keyed()) if self.clock and self.clock.repeated_hours else rows

    def description(self) -> str:
        if not self.clock:
            return "none, so rows are a period apart"
        name = " and ".join(heading(self._table, column) for column in self._layout.time)
        remarks = ", ".join(self.clock.remarks())
        return f"{name} ({remarks})" if remarks else name

    def _timed(self) -> Iterator[TimedRow]:
        if not self.clock:
            yield from (
                (n * self._period, line, cells) for n, (line, cells) in enumerate(self._rows())
            )
            return
        self.clock.restart()
        read, text = self.clock.read, self._layout.time_text
        for line, cells in self._rows():
            try:
                yield read(text(cells)), line, cells
            except Refusal:  # about a later line, met in the search for the order of day and month
                raise
            except ValueError as error:
                raise self._table.refusal(str(error), line, self._layout.time[0]) from None

    def _new_clock(self) -> TimeReader:
        table, time = self._table, self._layout.time
        name = table.names[time[-1]]
        unit = names.time_unit(name) or table.units[time[-1]]

        def column() -> Iterator[str]:
            return (self._layout.time_text(cells) for _, cells in table.rows())

        return TimeReader(name, unit, column, self._options)

    def _starts_newest_first(self) -> bool:
        clock, times = self._new_clock(), []
        with suppress(ValueError):  # which the first full pass reports
            for cells in self._table.sample:
                times.append(clock.read(self._layout.time_text(cells)))
        steps = [after > before for before, after in pairwise(times) if after != before]
        return 4 * sum(steps) < len(steps)


def wide_table(table: Table, layout: Layout, rows: Iterable[TimedRow]) -> Wide:
    columns = [*layout.readings, *([] if layout.label is None else [layout.label])]
    entities = entities_among([table.names[column] for column in layout.readings])
    series = [
        Series(column, heading(table, column), entities.get(name, name), table.place(column))
        for column in columns
        for name in [table.names[column]]
    ]
    return Wide(series, rows, table.rows)


def check_overlap(table: Table, rows: Spool[TimedRow], steps_back: int) -> None:
    """Refuse a few long runs of rows that cover the same time. Sorting would shuffle them."""
    jumps = sum(abs(after[1] - before[1]) > 1 for before, after in pairwise(rows))
    if jumps > len(rows) / 4 and jumps > 10 * steps_back:
        advice = "if a column says whose readings a row holds, name it with --series"
        raise table.refusal(f"time goes backwards, and covers the same span again; {advice}")
