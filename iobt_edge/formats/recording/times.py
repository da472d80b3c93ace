"""A recording's time column as Unix seconds. A time that cannot be read raises a ValueError."""

import math
import re
from bisect import bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import islice

from iobt_edge.durations import DAY, HOUR
from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.cells import is_clock, is_date, is_missing, is_number
from iobt_edge.formats.recording.dates import DateParser, zone_named
from iobt_edge.formats.recording.options import SECONDS_IN, SPREADSHEET_DAYS, ReadOptions

MAX_SECONDS = 1e11  # beyond the year 5000, so a larger number is in another unit
UNIX_TIMES = (1e9, 4.1e9)  # seconds in this century
MAX_OFFSET_CHANGES = 1000  # that are remembered; summer time makes two a year
MIN_CLOCK_CHANGE = 1200  # seconds backwards. A smaller step is a row that came late
DAY_NUMBERS = (42_000, 51_000)  # a spreadsheet's unformatted dates from 2015 to 2039

_EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_COMPACT = re.compile(r"(20\d\d[01]\d[0-3]\d) ?([0-2]\d(?:[0-5]\d){0,2})?")
_ELAPSED = re.compile(r"(\d{1,6})(:\d\d:[\d.,]+)")  # its hours may go past a day
_MINUTES = re.compile(r"(\d{1,4}):([0-5]\d[.,]\d+)")  # Excel's mm:ss.0
_UNIT_NAMES = {
    **{unit: unit for unit in SECONDS_IN},
    **{"sec": "s", "secs": "s", "second": "s", "seconds": "s", "msec": "ms", "milliseconds": "ms"},
    **{"µs": "us", "μs": "us", "minutes": "min", "hr": "h", "hours": "h", "days": "d"},
}


def unix_unit(number: float) -> str | None:
    """The unit in which a number is a Unix time in this century, if there is one."""
    units = ("s", "ms", "us", "ns")
    return next((u for u in units if UNIX_TIMES[0] <= number * SECONDS_IN[u] < UNIX_TIMES[1]), None)


class TimeReader:
    """Parses a time column from top to bottom. `column()` iterates over all its cells again.

    Dates without a zone are counted as UTC, so that a recording reads the same on every machine.
    """

    def __init__(
        self, name: str, unit: str, column: Callable[[], Iterable[str]], options: ReadOptions
    ) -> None:
        """`unit` is what the header says about the column, which may be a zone."""
        self._column, self._given_zone = column, options.time_zone
        self.zone = options.time_zone or zone_named(unit)
        self._dates = DateParser(column, options.date_order, options.time_zone)
        self._unit = options.time_unit or _UNIT_NAMES.get(unit.lower())
        self._is_called_date = bool({"date", "datum"} & {*names.stem(name).split("_")})
        self._kind = ""  # such as "dates" or "numbers", as the first row has
        self._per_second: float = 1  # units of a numeric time
        self._offsets: list[tuple[float, tzinfo | None]] = []  # each with its first row's time
        self.repeated_hours: list[float] = []  # their starts, on a clock whose zone is not known
        self.is_absolute = False  # the times are dates or Unix times
        self.is_local = False  # they are dates whose zone is not known
        self.restart()

    def restart(self) -> None:
        """Begin another pass. The repeated hours that earlier passes found are remembered."""
        self._previous = self._second_time_until = -math.inf  # on the wall clock
        self._turns = 0  # of a clock that starts again each day or each hour

    def read(self, text: str) -> float:
        if text[4:5] == "-" == text[7:8]:  # the usual case, in ISO 8601
            return self._date(self._dates.read(text), text)
        if is_number(text):
            return self._number(text)
        if is_clock(text) and (self._kind == "times of day" or not is_date(text)):
            return self._time_of_day(text)
        if self._kind == "times of day" and _ELAPSED.fullmatch(text):
            return self._time_of_day(text)
        if minutes := _MINUTES.fullmatch(text):
            self._expect("minutes and seconds", text)
            return self._unwrapped(60 * int(minutes[1]) + float(minutes[2].replace(",", ".")), HOUR)
        if len(text) < 12 and is_missing(text):
            raise ValueError("the time is missing; fill it in, or remove the row")
        return self._date(self._dates.read(text), text)

    def read_alone(self, text: str) -> float:
        """Read a time that need not follow the one before."""
        self.restart()
        return self.read(text)

    def for_other_file(
        self, column: Callable[[], Iterable[str]], options: ReadOptions
    ) -> "TimeReader":
        """A reader of times that were noted from the same clock."""
        other = TimeReader("", "", column, options)
        other.zone, other.repeated_hours = self.zone, self.repeated_hours
        other._unit = None if self.is_absolute else self._unit
        return other

    @property
    def date_order(self) -> str | None:
        return self._dates.order or None

    @property
    def is_wall_clock(self) -> bool:
        """Whether all times were dates without a zone, and none was moved for a repeated hour."""
        has_zone = any(zone for _, zone in self._offsets)
        return self.is_local and not has_zone and not self.repeated_hours

    def as_written(self, seconds: float) -> datetime | float:
        """A time that has been read, in the column's own unit or with its own offset."""
        if self._given_zone and self.is_absolute:
            return datetime.fromtimestamp(seconds, self._given_zone)
        if self._kind != "dates":
            number = round(seconds * 1_000_000) * self._per_second
            return number / 1_000_000 if number % 1_000_000 else int(number // 1_000_000)
        place = bisect_right(self._offsets, seconds, key=lambda offset: offset[0])
        if zone := self._offsets[max(place - 1, 0)][1]:
            return datetime.fromtimestamp(seconds, zone)
        for start in self.repeated_hours:
            seconds -= HOUR * (seconds >= start + HOUR)
        return _EPOCH + timedelta(seconds=seconds)

    def remarks(self) -> Iterator[str]:
        """How the times were taken, where there was a choice."""
        if self._kind == "numbers":
            unit = next(
                u for u, size in SECONDS_IN.items() if math.isclose(size * self._per_second, 1)
            )
            yield f"Unix time in {unit}" if self.is_absolute else f"in {unit}"
        elif self._kind != "dates":
            yield self._kind
        if order := self._dates.order:
            yield {"dmy": "day first", "mdy": "month first", "ymd": "year first"}[order]
        yield from (f"{name} as {zone}" for name, zone in self._dates.zone_names.items())
        if self.zone and self.is_absolute:
            yield f"in {self.zone}"
        for start in self.repeated_hours:
            yield f"the clocks went back on {_EPOCH + timedelta(seconds=start):%Y-%m-%d}"

    def _expect(self, kind: str, text: str) -> None:
        if self._kind != kind:
            if self._kind:
                raise ValueError(
                    f"{text!r:.40} follows {self._kind}; use one kind of time, not both"
                )
            self._kind = kind

    def _number(self, text: str) -> float:
        number = float(text.replace(",", "."))
        compact = (len(text) > 11 or self._is_called_date) and _COMPACT.fullmatch(text)
        if compact and not self._unit:
            return self._date(datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}"), text)
        if not self._kind and not self._unit and DAY_NUMBERS[0] <= number < DAY_NUMBERS[1]:
            self._suspect_day_numbers()
        if self._unit == SPREADSHEET_DAYS and abs(number) < MAX_SECONDS / DAY:
            return self._date(_SPREADSHEET_EPOCH + timedelta(seconds=round(number * DAY)), text)
        self._expect("numbers", text)
        unit = unix_unit(number) if abs(number) >= MAX_SECONDS else None
        unit = (self._unit != "s" and self._unit) or unit or "s"
        size = SECONDS_IN.get(unit, DAY)
        self._per_second = round(1 / size) if size <= 1 else 1 / size
        if not abs(seconds := number / self._per_second) < MAX_SECONDS:
            raise ValueError(f"{text!r:.40} is too large for a time in seconds; see --time-unit")
        self.is_absolute = seconds >= UNIX_TIMES[0]
        return seconds

    def _suspect_day_numbers(self) -> None:
        if self._is_called_date:
            self._unit = SPREADSHEET_DAYS
        elif any(is_number(cell) and not cell.isdecimal() for cell in islice(self._column(), 10)):
            problem = "these times look like a spreadsheet's day numbers"
            raise ValueError(f"{problem}; give --time-unit {SPREADSHEET_DAYS} or --time-unit s")

    def _time_of_day(self, text: str) -> float:
        """Seconds since the first midnight."""
        self._expect("times of day", text)
        days, clock = 0, _with_colons(text)
        if elapsed := _ELAPSED.fullmatch(clock):
            days, hours = divmod(int(elapsed[1]), 24)
            clock = f"{hours:02}{elapsed[2]}"
        seconds = DAY * days + (self._dates.read(f"1970-01-01 {clock}") - _EPOCH).total_seconds()
        return self._unwrapped(seconds, DAY)

    def _unwrapped(self, seconds: float, turn: int) -> float:
        """For a clock that starts again after `turn` seconds: a step back of over half is that."""
        self._turns += seconds < self._previous - turn / 2
        self._previous = seconds
        return seconds + turn * self._turns

    def _date(self, moment: datetime, text: str) -> float:
        if self._kind != "dates":
            self._expect("dates", text)
            self.is_absolute = True
        zone = moment.tzinfo or self.zone
        if moment.tzinfo and moment.tzinfo.utcoffset(None) is not None:  # a fixed offset
            seconds = moment.timestamp()
        else:
            wall = ((moment.replace(tzinfo=None) if zone else moment) - _EPOCH).total_seconds()
            fold = self._is_second_time(wall, moment, zone)
            if zone:
                seconds = moment.replace(tzinfo=zone, fold=fold or moment.fold).timestamp()
            else:
                self.is_local = True
                seconds = wall + HOUR * (bisect_right(self.repeated_hours, wall - HOUR) + fold)
        is_new = not self._offsets or self._offsets[-1][1] != zone
        if is_new and len(self._offsets) < MAX_OFFSET_CHANGES:
            insort(self._offsets, (seconds, zone), key=lambda offset: offset[0])
        return seconds

    def _is_second_time(self, wall: float, moment: datetime, zone: tzinfo | None) -> bool:
        """Whether the clocks have gone back, and this hour is being repeated."""
        previous, self._previous = self._previous, wall
        went_back = previous - wall >= MIN_CLOCK_CHANGE and wall // HOUR == previous // HOUR
        if went_back and (zone or _is_night_of_change(moment)):
            start = wall // HOUR * HOUR
            self._second_time_until = start + HOUR
            if not zone and start not in self.repeated_hours:
                insort(self.repeated_hours, start)
        if not self._second_time_until - HOUR <= wall < self._second_time_until:
            self._second_time_until = -math.inf
        return wall < self._second_time_until


def _is_night_of_change(moment: datetime) -> bool:
    """Summer time ends early on a Sunday in autumn, which in the south is March or April."""
    return moment.weekday() == 6 and moment.hour <= 3 and moment.month in (3, 4, 9, 10, 11)


def _with_colons(clock: str) -> str:
    return clock if ":" in clock else re.sub("[.hH]", ":", clock)
