"""Seeded properties of the parsers: what is written is read back, and damage is only refused."""

import csv
import io
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import partial

import numpy as np
import pytest

from iobt_edge.formats.recording import numbers
from iobt_edge.formats.recording.dates import DateParser
from iobt_edge.protocol import Refusal

DAYS = {"%Y-%m-%d": None, "%Y/%m/%d": None, "%d %b %Y": None, "%B %d, %Y": None, "%d.%m.%y": None}
DAYS |= {"%d/%m/%Y": "dmy", "%d-%m-%y": "dmy", "%m/%d/%y": "mdy", "%y/%m/%d": "ymd"}
CLOCKS = ["%H:%M:%S", "%H.%M.%S", "%I:%M:%S %p", "%H:%M:%S.000", "%H:%M:%S,0"]
ZONES = {"": None, " +0530": 5.5, " GMT-07:00": -7, " UTC+1": 1, " CEST": 2, " -0400 EDT": -4}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("iobt_edge.formats.recording.parsing.CHUNK_ROWS", 8)


def test_a_number_is_read_back_in_any_style():
    rng = random.Random(1)
    for _ in range(2000):
        number = round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 8), rng.randint(0, 3))
        mark, other = rng.sample(".,", 2)
        group = rng.choice(["", other, " ", "'", "\N{NARROW NO-BREAK SPACE}"])
        unit = rng.choice(["", "%", " °C", "kWh", " m³/h", " ppm"])
        digits = f"{number:,}".translate({ord(","): group, ord("."): mark})
        found, found_unit = numbers.split_quantity(digits + unit)
        assert (numbers.read_digits(found, mark), found_unit) == (number, unit.strip())


def test_the_fast_parser_of_numbers_never_differs_from_the_careful_one():
    rng, parsed = random.Random(2), 0
    for _ in range(5000):
        cell, mark = "".join(rng.choices("01234.,-+e_ nt", k=rng.randint(1, 5))), rng.choice(".,")
        if cell.strip() and (fast := numbers.read_plain(cell, 1, partial(str, mark))) is not None:
            assert fast.tolist() == [numbers.read_digits(numbers.split_quantity(cell)[0], mark)]
            parsed += 1
    assert parsed > 300


def test_a_date_is_read_back_in_any_spelling():
    rng = random.Random(3)
    for _ in range(600):
        (day, order), (zone, hours) = rng.choice([*DAYS.items()]), rng.choice([*ZONES.items()])
        moment = datetime(2015, 1, 1) + timedelta(seconds=rng.randrange(600_000_000))
        text = moment.strftime(f"{day} {rng.choice(CLOCKS)}") + zone
        expected = moment.replace(tzinfo=hours and timezone(timedelta(hours=hours)))
        assert DateParser(list, order, None).read(text) == expected, text


def random_file(rng):
    """A table with gaps, in a random dialect and order, wide or long."""
    rows, width = rng.randint(14, 40), rng.randint(2, 4)
    values = np.array([[round(rng.gauss(0, 20), 2) for _ in range(width)] for _ in range(rows)])
    values[rng.sample(range(1, rows - 1), 3), rng.randrange(width)] = np.nan
    times = [datetime(2025, 5, 20, tzinfo=UTC) + timedelta(minutes=n) for n in range(rows)]
    labels = rng.choices(["idle", 'a "b", c', "x;y"], k=rows)
    mark, gap, day = rng.choice(".,"), rng.choice(["NA", "-", "null"]), rng.choice([*DAYS][:6])
    cells = [[gap if np.isnan(v) else str(v).replace(".", mark) for v in row] for row in values]
    stamps = [time.strftime(f"{day} %H:%M") for time in times]
    if rng.random() < 0.5:
        header = ["when", *(f"s{n}.x" for n in range(width)), "label"]
        body = [[stamps[n], *cells[n], labels[n]] for n in range(rows)][:: rng.choice([1, -1])]
    else:
        header = ["tag", "when", "value", "label"]
        body = [
            [f"s{c}.x", stamps[n], cells[n][c], labels[n]]
            for c in range(width)
            for n in range(rows)
        ]
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
    )
    writer.writerows([*[["Site", "Köln"], []] * rng.randint(0, 2), header, *body])
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return content, [time.timestamp() for time in times], values, labels


def test_a_table_is_read_back_in_any_dialect(read):
    rng = random.Random(4)
    for _ in range(60):
        content, times, values, labels = random_file(rng)
        block = read(content)
        np.testing.assert_array_equal(block.values, values)
        assert (block.times.tolist(), block.labels) == (times, labels)


def test_a_damaged_file_is_refused_or_gives_sound_frames(read):
    rng, accepted = random.Random(5), 0
    for _ in range(150):
        content = bytearray(random_file(rng)[0])
        for _ in range(rng.randint(1, 3)):
            start = int(rng.random() ** 3 * len(content))
            junk = bytes(rng.choices(b'0123456789,;:.-/"\n e', k=rng.randint(0, 3)))
            content[start : start + rng.choice([0, 1, 5, 50, 5000])] = junk
        with suppress(Refusal):
            times, values, labels = read(bytes(content))
            assert values.shape == (len(labels), len(read.recording.features))
            assert (np.diff(times) >= 0).all()
            assert not np.isinf(values).any()
            accepted += 1
    assert accepted > 20


def test_held_values_are_those_of_a_plain_loop(read):
    rng = random.Random(6)
    for _ in range(20):
        cells = rng.choices(["", "", "", "unavailable", "1.5", "2.5", "on"], k=50)
        expected, value = [], np.nan
        for cell in cells:
            value = {"": value, "unavailable": np.nan, "on": 1, "1.5": 1.5, "2.5": 2.5}[cell]
            expected.append(value)
        content = "x,y\n" + "".join(f"{cell},0\n" for cell in cells)
        np.testing.assert_array_equal(read(content, empty="unchanged").values[:, 0], expected)
