"""A recording's time column as Unix seconds. A time that cannot be read raises a ValueError."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import cached_property, lru_cache

from iobt_edge.formats.recording.cells import read_number

MAX_SECONDS = 1e11  # beyond the year 5000, so a larger number is in another unit
MAX_OFFSET_CHANGES = 1000  # that are remembered; summer time makes two a year
_THIS_CENTURY = (1e9, 4.1e9)  # Unix seconds

_DAY_AND_CLOCK = re.compile(r"(.+?)(?:[ ,T_]+(\d{1,2}:\d\d.*))?", re.DOTALL)
_EITHER_ORDER = re.compile(r"(\d\d?)[/-](\d\d?)(?:[/-]\d{4}|/\d\d)\b")
_DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d %Y", "%B %d %Y"),
)
_CLOCKS = ("%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p")


class TimeReader:
    """Parses a time column from top to bottom. `column()` iterates over all its cells again."""

    def __init__(self, column: Callable[[], Iterable[str]], decimal_commas: bool) -> None:
        self._column = column
        self._decimal_commas = decimal_commas
        self._latest = -math.inf
        self._latest_text = ""
        self._has_dates: bool | None = None
        self._per_second = 1  # units of a numeric time
        self._zones: list[tuple[float, tzinfo | None]] = []  # each with the time of its first row

    def read(self, text: str) -> float:
        try:
            number = read_number(text, self._decimal_commas)
        except ValueError:
            seconds, is_date = self._date(text), True
        else:
            self._per_second = _units_per_second(number, text)
            seconds, is_date = number / self._per_second, False
        if self._has_dates not in (None, is_date):
            advice = "use dates or seconds, not both"
            raise ValueError(f"{text!r:.40} follows {self._latest_text!r:.40}; {advice}")
        if seconds < self._latest:
            raise ValueError(
                f"time goes backwards, from {self._latest_text!r:.40} to {text!r:.40}; sort the "
                "rows, oldest first, and if the clocks changed, give times in UTC or with an offset"
            )
        self._latest, self._latest_text, self._has_dates = seconds, text, is_date
        return seconds

    def as_written(self, seconds: float) -> datetime | float:
        """A time among those read so far, in the column's own unit or with its own offset."""
        if not self._has_dates:
            number = round(seconds * 1_000_000) * self._per_second
            return number / 1_000_000 if number % 1_000_000 else number // 1_000_000
        _, zone = self._zones[max(bisect_right(self._zones, seconds, key=lambda z: z[0]) - 1, 0)]
        return datetime.fromtimestamp(seconds, zone or UTC).replace(tzinfo=zone)

    def _date(self, text: str) -> float:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = self._spelled_date(text)
        # Not the local zone: a recording must read the same on every machine.
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        is_new_zone = not self._zones or self._zones[-1][1] != moment.tzinfo
        if is_new_zone and len(self._zones) < MAX_OFFSET_CHANGES:
            self._zones.append((seconds, moment.tzinfo))
        return seconds

    def _spelled_date(self, text: str) -> datetime:
        formats: tuple[str, ...] | None = _DAYS
        if either := _EITHER_ORDER.match(text):
            formats = _DAY_FIRST if int(either[1]) == int(either[2]) else self._order
        if formats is None:
            raise ValueError(
                f"{text!r:.40} is ambiguous: no date in the file shows whether the day or the "
                "month comes first; write dates like 2024-01-31"
            )
        with suppress(ValueError):
            if parts := _DAY_AND_CLOCK.fullmatch(text):
                return datetime.combine(_day(parts[1], formats), _clock(parts[2] or "00:00"))
        raise ValueError(
            f"{text!r:.40} is not a time; write seconds, or a date like 2024-01-31 14:30:00, "
            "in one spelling throughout and with any zone as an offset like +01:00"
        )

    @cached_property
    def _order(self) -> tuple[str, ...] | None:
        """The date formats to use. The first day after the 12th shows which field is the day."""
        for either in filter(None, map(_EITHER_ORDER.match, self._column())):
            if int(either[1]) > 12:
                return _DAY_FIRST
            if int(either[2]) > 12:
                return _MONTH_FIRST
        return None


def _units_per_second(number: float, text: str) -> int:
    if math.isnan(number):
        raise ValueError("the time is missing; fill it in, or remove the row")
    if abs(number) < MAX_SECONDS:
        return 1
    for per_second in (10**3, 10**6, 10**9):
        if _THIS_CENTURY[0] <= number / per_second < _THIS_CENTURY[1]:
            return per_second
    raise ValueError(f"{text!r:.40} is too large for a time in seconds")


@lru_cache(maxsize=16)  # many rows have the same date
def _day(text: str, formats: tuple[str, ...]) -> date:
    return _parse(text.replace(",", ""), formats).date()


def _clock(text: str) -> time:
    text = re.sub(r"\s", "", text).upper().removesuffix("UTC").removesuffix("GMT")
    if text.endswith(("AM", "PM")):
        return _parse(text, _CLOCKS).time()
    return time.fromisoformat("0" + text if text[1] == ":" else text)


def _parse(text: str, formats: Iterable[str]) -> datetime:
    for spelling in formats:
        with suppress(ValueError):
            return datetime.strptime(text, spelling)
    raise ValueError(text)
