"""What a column's name says about it."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import lru_cache

LABEL = "label"
STANDARD_TIMES = frozenset({"time", "timestamp", "datetime", "date"})
TIMES = STANDARD_TIMES | {
    *("date_time", "time_stamp", "ts", "epoch", "unix", "unixtime", "unix_time", "epoch_time"),
    *("unix_timestamp", "utc", "created_at", "last_changed", "last_updated", "elapsed"),
    *("elapsed_time", "time_elapsed", "seconds_elapsed", "elapsed_seconds", "seconds", "secs"),
    *(
        "x_value",
        "millis",
        "micros",
        "uptime",
        "zeit",
        "zeitstempel",
        "uhrzeit",
        "datum",
        "temps",
        "heure",
    ),
    *("horodatage", "fecha", "hora", "tiempo", "tijd", "yyyymmdd"),
}
# Each part's name, and then the spellings that count only beside the part before it.
DATE_PARTS = (
    ("year", "yyyy", "yy", "yr", "jahr"),
    ("month", "mm", "mo", "mon", "monat"),
    ("day", "dd", "dy", "tag"),
    ("hour", "hh", "hr", "stunde"),
    ("minute", "mm", "mn", "min"),
    ("second", "ss", "sec", "sekunde"),
)
COUNTERS = frozenset(
    {"", "record", "rec", "recno", "row", "rownames", "index", "idx", "index_level_0", "unnamed_0"}
    | {"no", "nr", "id", "entry_id", "seq", "sequence", "sample", "scan", "line", "counter", "fcnt"}
)
IDENTIFIERS = frozenset(
    {"serial", "serial_number", "serial_no", "site_no", "sn", "s_n", "uuid", "msgid"}
)
REMARKS = frozenset(
    {"remark", "remarks", "comment", "comments", "note", "notes", "description", "annotation"}
    | {"bemerkung", "bemerkungen", "kommentar", "commentaire", "commentaires", "remarque"}
)

# In long form, a row has one series' value. These name the sensor, the channel and the value.
SENSOR_KEYS = frozenset(
    {"entity_id", "entity", "tag", "tag_id", "tagid", "tag_name", "tagname", "tagindex", "tagpath"}
    | {"tag_path", "varname", "series", "topic", "sensor", "sensor_id", "sensorid", "sensor_name"}
    | {"device", "device_id", "deviceid", "device_name", "dev_eui", "deveui", "node", "node_id"}
    | {"station", "station_id", "statistic_id", "point", "point_name", "item", "measurement"}
)
CHANNEL_KEYS = frozenset(
    {"field", "channel", "metric", "variable", "parameter", "quantity", "signal", "key", "type"}
)
POSSIBLE_KEYS = frozenset({"name", "id", "host", "location", "source", "mac", "site"})
VALUES = (
    "value",
    "varvalue",
    "floatvalue",
    "val",
    "wert",
    "messwert",
    "valeur",
    "valor",
    "reading",
    "payload",
    "state",
)
QUALITIES = frozenset({"quality", "dataquality", "data_quality", "status", "validity"})
ANNOTATIONS = frozenset(
    {
        "unit",
        "units",
        "uom",
        "unit_of_measurement",
        "qos",
        "retain",
        "flags",
        "dataintegrity",
        "marker",
        "millitm",
    }
)

_UNIT = re.compile(r"\s*[(\[]\s*([^()\[\]]*?)\s*[)\]]\s*$|,\s*(.+)$")
_TIME_SUFFIX = re.compile(r"_(ns|us|ms|s|sec|min|h|utc)$")


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """The name in lower case with underscores, and its unit as it is written.

    >>> split_unit("Elapsed Time (ms)"), split_unit("Date Time, GMT+01:00")
    (('elapsed_time', 'ms'), ('date_time', 'GMT+01:00'))
    """
    unit = _UNIT.search(name)
    stem = re.sub(r"[^\w.]+", "_", name[: unit.start()] if unit else name).strip("_.").lower()
    return stem, (unit[1] or unit[2] or "") if unit else ""


def stem(name: str) -> str:
    return split_unit(name)[0]


def is_time(name: str) -> bool:
    """A capital T alone is more often a temperature."""
    base, unit = split_unit(name)
    is_t = _TIME_SUFFIX.sub("", base) == "t" and (name[0] == "t" or unit in ("s", "ms"))
    return is_t or _TIME_SUFFIX.sub("", base) in TIMES


def time_unit(name: str) -> str:
    """The unit or the zone that a time column's name gives, if any."""
    base, unit = split_unit(name)
    suffix = _TIME_SUFFIX.search(base)
    return unit or (suffix[1] if suffix else {"millis": "ms", "micros": "us"}.get(base, ""))


def matches(name: str, patterns: Collection[str]) -> bool:
    """Whether a user's name or pattern with * means this column, in any letter case."""
    if not patterns:
        return False
    literal = (re.sub(r"([\[?])", r"[\1]", pattern.strip().casefold()) for pattern in patterns)
    return any(fnmatchcase(name.casefold(), pattern) for pattern in literal)
