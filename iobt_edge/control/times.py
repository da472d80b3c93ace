"""Parsing times and durations in the forms that people type."""

import re
from contextlib import suppress
from datetime import date, datetime, time

TIME_FORMS = 'Unix seconds, a date such as "2026-01-31 14:30", an age such as 10m, or now'
UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86_400),
    **dict.fromkeys(["w", "week", "weeks"], 604_800),
}
# Valid Unix times. A smaller number is probably an age with no unit; a larger one, milliseconds.
UNIX_SECONDS = (1e8, 1e11)

_NUMBER = r"\d+(?:\.\d+)?"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+) *")


def read_duration(text: str) -> float:
    """Parse a duration such as "90", "1.5m" or "1 min 30 s" into seconds."""
    seconds = float(text) if re.fullmatch(_NUMBER, text.strip()) else _with_units(text)
    if seconds is None:
        raise ValueError("should be a duration such as 90, 10m or 1h30m")
    return seconds


def read_age(text: str) -> float | None:
    """Parse "now", "10m" or "2 hours ago" into seconds ago. Returns None for other text."""
    words = text.strip().lower()
    return 0.0 if words == "now" else _with_units(words.removesuffix("ago"))


def read_time(text: str, now: float) -> float:
    """Parse a time into Unix seconds. With no zone it is local, and with no date it is today."""
    if (age := read_age(text)) is not None:
        return now - age
    text = text.strip().upper()
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(_NUMBER, text):
            if float(text) == 0 or UNIX_SECONDS[0] <= float(text) < UNIX_SECONDS[1]:
                return float(text)
        elif clock := re.fullmatch(r"(\d\d?)(:.*)", text):
            today = time.fromisoformat(clock[1].zfill(2) + clock[2])
            return datetime.combine(date.fromtimestamp(now), today).timestamp()
        else:
            return datetime.fromisoformat(text).timestamp()
    raise ValueError(f"should be {TIME_FORMS}")


def _with_units(text: str) -> float | None:
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART.pattern})+", text):
        return None
    parts = _PART.findall(text)
    if any(unit not in UNITS for _, unit in parts):
        return None
    return sum(float(number) * UNITS[unit] for number, unit in parts)
