"""Dates in any spelling. Text that is not one raises a ValueError."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from dateutil import parser

from iobt_edge.formats.recording.cells import is_date

MAX_STEP_OVER_MIDNIGHT = timedelta(hours=6)
# Hours from UTC. A few of these names have other meanings too, which --time-zone can give.
ZONE_NAMES = {
    **{"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1},
    **{"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "IST": 5.5, "SGT": 8, "HKT": 8},
    **{"JST": 9, "KST": 9, "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11},
    **{"NZST": 12, "NZDT": 13, "BRT": -3, "AST": -4, "ADT": -3, "EST": -5, "EDT": -4, "CST": -6},
    **{"CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
}

_CLOCKS = (
    re.compile(r"(?<![^\s,T_])(\d\d?):(\d\d)(?::(\d\d)(?:[.,:](\d+))?)?"),
    re.compile(r"(?<=[\sT_])(\d\d?)[-.h](\d\d)(?:[-.](\d\d)(?:[.,](\d+))?)?(?![\d.])"),
)
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(\d\d?):?(\d\d)?")
_REGION = re.compile(r"\[?\b([A-Z][a-z]+(?:/[A-Z][\w-]+)+)\]?")
# A name beside an offset adds nothing, and dateutil would take GMT+1 as POSIX does, for -01:00.
_NAME_BESIDE_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[-+]\d)|(?<=[-+]\d{4}) (?:[A-Z]+|\(.*\))$")
_NO_YEAR = datetime(4, 1, 1)


def zone_named(text: str) -> tzinfo | None:
    """The zone for a name such as Europe/Berlin or CET, or an offset such as GMT+01:00."""
    if offset := _OFFSET.fullmatch(text):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size) if size.days == 0 else None
    if text.upper() in ZONE_NAMES:
        return timezone(timedelta(hours=ZONE_NAMES[text.upper()]))
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(text)
    return None


class DateParser:
    """`column()` iterates over all the column's cells, in case the order of a date is in doubt."""

    def __init__(
        self, column: Callable[[], Iterable[str]], order: str | None, zone: tzinfo | None
    ) -> None:
        self._column, self._given_order, self._zone = column, order, zone
        self.order = ""  # of the dates with the year last, once one has been read
        self.zone_names: dict[str, tzinfo] = {}  # those met, as they were taken
        # dateutil takes 0.1 ms for a date, so it is asked once for each hour.
        self._hour = lru_cache(maxsize=64)(self._parse)

    def read(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return self._spelled(text, None)

    def _spelled(self, text: str, order: str | None) -> datetime:
        hour, into_hour = text, timedelta()
        if clock := _CLOCKS[0].search(text) or _CLOCKS[1].search(text):
            day = text[: clock.start()].rstrip("_ ")
            is_midnight = clock[1] == "24"  # at the end of the day
            hour = f"{day} {0 if is_midnight else clock[1]}:00{text[clock.end() :]}"
            minutes, seconds = int(clock[2]), float(f"{clock[3] or 0}.{clock[4] or 0}")
            into_hour = timedelta(is_midnight, 60 * minutes + seconds)
            if minutes > 59 or seconds >= 61:
                hour = ""
        if moment := self._hour(hour, order):
            return moment + into_hour
        advice = "write seconds, or a date like 2024-01-31 14:30:00, in one spelling throughout"
        raise ValueError(f"{text!r:.40} is not a time; {advice}")

    def _parse(self, text: str, order: str | None) -> datetime | None:
        if not is_date(text):
            return None
        order = order or self._order_in(text)
        region = _REGION.search(text)
        plain = _NAME_BESIDE_OFFSET.sub("", _REGION.sub("", text)).replace("_", " ")
        fields = {"dayfirst": order == "dmy", "yearfirst": order == "ymd"}
        try:
            moment: datetime = parser.parse(
                plain, default=_NO_YEAR, tzinfos=self._zone_of, **fields
            )
        except (parser.ParserError, OverflowError):
            return None
        if numeric := _YEAR_LAST.search(text):  # dateutil swaps fields that do not fit the order
            month = numeric[1] if order == "mdy" else numeric[3]
            if moment.month != int(month):
                return None
        if region and not moment.tzinfo:
            moment = moment.replace(tzinfo=zone_named(region[1]))
        return None if moment.year == _NO_YEAR.year else moment

    def _zone_of(self, name: str | None, offset: int | None) -> tzinfo | int | None:
        if offset is not None or name is None:
            return offset
        if not (zone := self._zone or zone_named(name)):
            raise ValueError(f"the zone {name} is not known; give it with --time-zone")
        self.zone_names[name] = zone
        return zone

    def _order_in(self, text: str) -> str | None:
        if not (date := _YEAR_LAST.search(text)):
            return None
        order = self._given_order or ("dmy" if date[2] == "." else self._order_in_column)
        if not order and int(date[1]) != int(date[3]):
            problem = "no date in the file shows whether the day or the month comes first"
            advice = "give --date-order dmy or --date-order mdy"
            raise ValueError(f"{date[0]!r} is ambiguous: {problem}; {advice}")
        self.order = order or ""
        return order or "dmy"

    @cached_property
    def _order_in_column(self) -> str | None:
        """A day after the 12th shows the order. Failing that, a step over midnight does."""
        over_midnight, previous, previous_date = set[str](), "", ""
        for text in self._column():
            if not (date := _YEAR_LAST.search(text)):
                continue
            if max(int(date[1]), int(date[3])) > 12:
                return "dmy" if int(date[1]) > 12 else "mdy"
            for order in ("dmy", "mdy") if previous and date[0] != previous_date else ():
                with suppress(ValueError, TypeError):
                    step = self._spelled(text, order) - self._spelled(previous, order)
                    if abs(step) <= MAX_STEP_OVER_MIDNIGHT:
                        over_midnight.add(order)
            previous, previous_date = text, date[0]
        return over_midnight.pop() if len(over_midnight) == 1 else None
