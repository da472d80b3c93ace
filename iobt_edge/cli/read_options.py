"""The flags that overrule how a recording is read. Every command that reads one has them."""

import argparse
from dataclasses import fields
from datetime import tzinfo
from pathlib import Path
from typing import Any

from iobt_edge.daemon.ingest.own_entities import own_entity_topics
from iobt_edge.formats.recording.options import (
    DATE_ORDERS,
    NO_COLUMN,
    SECONDS_IN,
    SPREADSHEET_DAYS,
    ReadOptions,
)
from iobt_edge.settings import Settings

FORMATS = "CSV, JSON lines, a workbook or Parquet"

_DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


def add_read_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading the file", "Each of these is worked out from the file, unless it is given."
    )

    def add(flag: str, meaning: str, default: object = None, **how: Any) -> None:
        group.add_argument(flag, help=meaning, default=default, **how)

    def add_list(flag: str, metavar: str, meaning: str) -> None:
        add(flag, f"{meaning}; may be repeated", action="append", default=[], metavar=metavar)

    add_list("--time", "COLUMN", f"the time, or a date and then a time of day, or {NO_COLUMN}")
    add("--time-unit", "of a time that is a number", choices=[*SECONDS_IN, SPREADSHEET_DAYS])
    add("--time-zone", "the site's, such as Europe/Berlin or +01:00", type=_zone, metavar="ZONE")
    add("--date-order", "of a date such as 01/02/24", choices=DATE_ORDERS)
    add_list("--series", "COLUMN", f"says whose reading a row holds, or {NO_COLUMN}")
    add_list("--ignore", "COLUMN", "leave out this column, or those that match a pattern with *")
    add_list("--keep", "COLUMN", "take this column, even if it looks like a counter or has a code")
    add_list("--missing", "[COLUMN=]VALUE", "a number or a text that stands for no reading")
    add("--empty", "what an empty cell means", choices=["missing", "unchanged"])
    add("--decimal", "the decimal mark", type=_decimal_mark, metavar="{point,comma}")
    add("--encoding", "of the text, such as cp1251", type=_encoding, metavar="NAME")
    add("--sheet", "of a workbook", metavar="NAME")
    add("--label-file", "labels as rows of start, end and class", type=Path, metavar="FILE")


def read_options(args: argparse.Namespace, settings: Settings) -> ReadOptions:
    given: dict[str, Any] = {
        field.name: getattr(args, field.name, None) for field in fields(ReadOptions)
    }
    given["own_entity_topics"] = own_entity_topics(settings)
    return ReadOptions(**{name: value for name, value in given.items() if value})


def _zone(text: str) -> tzinfo:
    from iobt_edge.formats.recording.dates import zone_named  # loads dateutil

    if zone := zone_named(text):
        return zone
    raise argparse.ArgumentTypeError(f"{text!r} is not a zone like Europe/Berlin, UTC or +01:00")


def _decimal_mark(text: str) -> str:
    if text not in _DECIMAL_MARKS:
        raise argparse.ArgumentTypeError(f"{text!r} is neither point nor comma")
    return _DECIMAL_MARKS[text]


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding like cp1252") from None
    return text
