"""What a user can say about a recording, to overrule what the reader would work out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

DATE_ORDERS = ("dmy", "mdy", "ymd")
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86_400}
SPREADSHEET_DAYS = "excel"  # a unit of time: days since the end of 1899
NO_COLUMN = "none"  # for `time` and `series`


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """Each field but the last is the flag of the same name."""

    time: Sequence[str] = ()  # one column, or a date and a time of day
    time_unit: str | None = None
    time_zone: tzinfo | None = None
    date_order: str | None = None
    series: Sequence[str] = ()  # the columns that say whose reading a row holds
    ignore: Sequence[str] = ()  # names, or patterns with *
    keep: Sequence[str] = ()  # likewise
    missing: Sequence[str] = ()  # VALUE, or COLUMN=VALUE
    empty: str | None = None  # "missing" or "unchanged"
    decimal: str | None = None  # "." or ","
    encoding: str | None = None
    sheet: str | None = None
    label_file: Path | None = None
    # Matches the Statestream topics of the daemon's own entities. It comes from the settings.
    own_entity_topics: re.Pattern[str] | None = field(default=None, compare=False)


DEFAULT_OPTIONS = ReadOptions()
