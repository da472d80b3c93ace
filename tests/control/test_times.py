import time

import pytest

from iobt_edge.control.times import read_age, read_duration, read_time

NOW = 1_769_869_800  # 2026-01-31 14:30 UTC


@pytest.fixture(autouse=True)
def an_hour_east(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "ago"),
    [
        (" Now ", 0),
        ("10m", 600),
        ("1h30m", 5400),
        ("2 Days ago", 172_800),
        ("1769869799.5", 0.5),
        ("0", NOW),
        ("2026-01-31t14:00:00z", 1800),
        ("2026-01-31 15:00", 1800),
        ("2026-01-31 16:00+02:00", 1800),
        ("2026-01-31", 55_800),
        ("9:30", 21_600),
    ],
)
def test_a_time_may_be_typed_in_many_ways(text, ago):
    assert read_time(text, NOW) == NOW - ago


@pytest.mark.parametrize(
    "text",
    ["", "ago", "600", "20260131", "1769869800000", "01/02/2026", "3 months", "nan", "25:00"],
)
def test_a_time_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match="should be Unix seconds"):
        read_time(text, NOW)


@pytest.mark.parametrize("text", ["90", "1.5m", "1 min 30 s"])
def test_a_duration_is_seconds_or_has_units(text):
    assert read_duration(text) == 90


def test_a_date_is_not_an_age():
    assert [read_age(text) for text in ("now", "2 hours ago", "2026-01-31")] == [0, 7200, None]
