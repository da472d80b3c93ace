from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from iobt_edge.protocol import Refusal

BERLIN = ZoneInfo("Europe/Berlin")
AUTUMN = [datetime(2025, 10, 25, 22, tzinfo=UTC) + timedelta(minutes=15 * n) for n in range(20)]
WALL = [f"{moment.astimezone(BERLIN):%Y-%m-%d %H:%M}" for moment in AUTUMN]
SHAPES = {
    "wide": "time,x\n" + "".join(f"{time},1\n" for time in WALL),
    "newest first": "time,x\n" + "".join(f"{time},1\n" for time in WALL[::-1]),
    "long": f"time,tag,value\n{WALL[-1]},b,1\n" + "".join(f"{time},a,1\n" for time in WALL),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_repeated_hour_in_autumn_follows_the_first(read, shape):
    times = read(SHAPES[shape]).times
    assert np.diff(times).tolist() == [900] * 19
    assert [f"{read.recording.as_written(time):%Y-%m-%d %H:%M}" for time in times] == WALL
    assert read(SHAPES[shape], time_zone=BERLIN).times.tolist() == [m.timestamp() for m in AUTUMN]


def test_a_zone_gives_the_local_time_of_unix_times(read):
    [time] = read("time,x\n1750000000,1\n", time_zone=BERLIN).times
    assert read.recording.as_written(time).isoformat() == "2025-06-15T17:06:40+02:00"


def test_a_step_over_midnight_or_a_flag_shows_the_order_of_day_and_month(read):
    assert np.diff(read("time,x\n1/2/24 23:50,1\n1/3/24 0:00,1\n").times).tolist() == [600]
    assert "month first" in read.said
    days = "time,x\n01/02/2024,1\n01/03/2024,1\n"
    assert np.diff(read(days, date_order="mdy").times).tolist() == [86_400]
    assert np.diff(read(days, date_order="dmy").times).tolist() == [29 * 86_400]


def test_times_of_day_run_on_over_midnight(read):
    assert read("when,x\n23:59:58,1\n00:00:01.5,1\n").times.tolist() == [86_398, 86_401.5]


def test_a_flag_names_the_time_or_says_that_there_is_none(read):
    assert read("tick,x\n5,1\n9,1\n", time=["Tick"], time_unit="min").times.tolist() == [300, 540]
    assert read("time,x\n5,1\n2,1\n", time=["none"]).times.tolist() == [0, 1]


def test_labels_come_from_a_file_of_spans(read, tmp_path):
    spans = tmp_path / "spans.csv"
    content = "time,x\n" + "".join(f"2025-03-14T08:0{minute}Z,1\n" for minute in range(6))
    spans.write_text(
        "Start;End;Activity\n14.03.2025 09:03;14.03.2025 09:04;Busy\n"
        "14.03.2025 09:01;14.03.2025 09:03;idle\n"
    )
    with pytest.raises(Refusal, match=r"line 2.*--time-zone"):
        read(content, label_file=spans)
    labels = read(content, label_file=spans, time_zone=BERLIN).labels
    assert labels == [None, "idle", "idle", "Busy", "Busy", None]


@pytest.mark.parametrize(
    ("spans", "problem"),
    [
        ("start,end,class\n0,2,a\n1,3,b\n", "line 3: .*overlaps"),
        ("start,end,class\n2,1,a\n", "line 2: .*before its start"),
        ("start,end,class\n7,9,a\n", "none of its spans"),
        ("start,class\n0,a\n", "needs the columns"),
    ],
)
def test_a_mistake_in_the_spans_is_refused(read, tmp_path, spans, problem):
    (path := tmp_path / "spans.csv").write_text(spans)
    with pytest.raises(Refusal, match=problem):
        read("time,x\n0,1\n1,2\n", label_file=path)


def test_an_hour_is_joined_to_its_date_but_a_minimum_is_no_minute(read):
    times = read("YYYYMMDD,HH,x,min\n20250314,23,5,1\n20250314,24,7,2\n20250315,1,6,2\n").times
    assert np.diff(times).tolist() == [3600, 3600]
    assert read.recording.features == ("x", "min")


def test_elapsed_hours_run_on_past_a_day(read):
    times = read("Elapsed,x\n23:00:00,1\n25:00:00,1\n100:00:00.5,1\n").times
    assert times.tolist() == [82_800, 90_000, 360_000.5]


def test_a_year_a_month_and_a_day_need_no_hour(read):
    assert np.diff(read("year,month,day,x\n2025,3,9,1\n2025,3,10,2\n").times).tolist() == [86_400]
