import gzip
import re
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pytest

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.formats.recording.text import MAX_LINE_LENGTH
from iobt_edge.protocol import Kind, Refusal

NAN = np.nan
CLEAN = "time,s1.temp,door,label\n0.5,21.5,0,empty\n1.5,,1,\n2.5,-3.25,1,busy\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25")


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', SEMICOLONS).replace(";", ","),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces around commas": CLEAN.replace(",", " , "),
    "title": "Hall 2, east wing, second floor, March, final\n\n" + CLEAN,
    "padded title": "Hall 2,,,\nDate,2024-03-01,,\n,,,\n" + CLEAN,
    "title with a stray quote": '"Hall 2\n' + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("time", "Timestamp").replace("label", "LABEL"),
    "true and false": CLEAN.replace(",0,", ",False,").replace(",1,", ",TRUE,"),
    "full-width digits": CLEAN.replace("21", "\uff12\uff11"),
    "switches as typed": CLEAN.replace(",0,", ",Closed.,").replace(",1,", ",open,"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    **{
        f"{word} reading": CLEAN.replace(",,1", f",{word},1")
        for word in ["NA", "nan", "#N/A", "NULL", "None", "inf", "-Infinity", "1e999", "1e31"]
    },
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, form):
    times, values, labels = read(SAVED[form])
    assert read.recording.features == ("s1.temp", "door")
    assert times.tolist() == [0.5, 1.5, 2.5]
    np.testing.assert_array_equal(values, [[21.5, 0], [NAN, 1], [-3.25, 1]])
    assert labels == ["empty", None, "busy"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M:%S",
        "%d-%m-%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y %H:%M",
        "%d %b %Y %H:%M:%S +0000",
        "%d-%b-%y %H:%M",
        "%B %d, %Y, %I:%M %p",
    ],
)
def test_date_spellings_give_the_same_times(read, spelling):
    # Only the last date, in a later block, shows whether the day or the month comes first.
    moments = [datetime(2024, 3, day, day + 8, 30, tzinfo=UTC) for day in (1, 2, 4, 13)]
    rows = "".join(f'"{moment.strftime(spelling)}",1\n' for moment in moments)
    assert read("time,x\n" + rows).times.tolist() == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize(
    "text",
    [
        "time,x\n2024-03-01T10:30:00+01:00,1",
        "Time,x,Date\n9:30,1,01.03.2024",
        "time,x\n1709285400,1",
        "time,x\n1709285400000,1",
        "time,x\n1709285400000000000,1",
    ],
)
def test_offsets_split_columns_and_unix_units_give_the_same_time(read, text):
    assert read(text).times.tolist() == [1709285400]


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(read):
    in_doubt, march_1 = "time,x\n45352,1\n45352.25,2\n", 1709251200
    with pytest.raises(Refusal, match=r"day numbers.*--time-unit"):
        read(in_doubt)
    assert read(in_doubt, time_unit="excel").times.tolist() == [march_1, march_1 + 21_600]
    assert read(in_doubt, time_unit="s").times.tolist() == [45352, 45352.25]
    assert read("Date,x\n45352,1\n45353,2\n").times.tolist() == [march_1, march_1 + 86_400]
    assert read("time,x\n45352,1\n45353,2\n").times.tolist() == [45352, 45353]


def test_rows_without_a_time_are_a_period_apart(read):
    assert read("x\n1\n\n2\n3\n", period=0.25).times.tolist() == [0, 0.25, 0.5]


def test_a_row_with_only_a_time_is_a_frame(read):
    times, values, _ = read("time,x,label\n0,1,a\n1,,\n1,2,a\n")
    assert times.tolist() == [0, 1, 1]
    np.testing.assert_array_equal(values, [[1], [NAN], [2]])


def test_exporters_marks_are_no_label_but_words_are_classes(read):
    cells = ["NA", "nan", "#N/A", "None", "Na", "73.0", "007", "cafe\u0301"]
    labels = read("x,label\n" + "".join(f"1,{cell}\n" for cell in cells)).labels
    assert labels == [None, None, None, "None", "Na", "73", "007", "caf\xe9"]


def test_regression_labels_are_numbers(read):
    assert read("x;label\n1;2,5\n2;None\n", kind=Kind.REGRESSION).labels == [2.5, None]


def test_another_column_can_be_the_label_and_neither_is_a_feature(read):
    assert read(CLEAN, label="Door").labels == ["0", "1", "1"]
    assert read.recording.features == ("s1.temp",)


@pytest.mark.parametrize(
    ("text", "first"),
    [("x;y\n1,234;2\n", 1.234), ("x;y\n1.234;2\n", 1.234), ("x\ty\n1,234\t2\n1\t0,5\n", 1.234)],
)
def test_three_decimals_are_read_by_the_rest_of_the_file(read, text, first):
    assert read(text).values[0, 0] == first


MISTAKES = {
    "Title\n\nx,y\n\n1,2\n3,about 5\n": r"line 6, column 2 \('y'\): 'about 5' is not a number",
    "x;y\n1.5;2.5\n1.5;2,5\n": r"line 3, column 2 .*'2,5' is not a number",
    "x\n1 kW\n2 bar\n": r"line 3, column 1 .*another unit",
    "x\n950\n1.2 K\n": r"line 3, column 1 .*another unit",
    "x\ty\n1,234\t2\n": r"line 2, column 1 .*thousands",
    "x,label,Label\n1,a,b\n": r"line 1, column 3 .*duplicate",
    "x,time\n1,01/02/2024\n2,01/03/2024\n": r"line 2, column 2 .*ambiguous.*--date-order",
    "time,x\n13/01/2024,1\n01/14/2024,1\n": r"line 3, column 1 .*not a time",
    "time,x\n2024-03-01 10:00 XYZT,1\n": r"line 2, column 1 .*XYZT .*--time-zone",
    "time,x\nsoon,1\n": r"line 2, column 1 .*not a time",
    "time,x\n1,1\n2,1\n1.5,1\n": r"line 4, column 1 .*backwards, from '2' to '1.5'",
    "Time,a,Time,b\n1,1,5,1\n2,1,9,1\n": r"line 1: each column has times of its own.*--time",
    "time,x\n1,1\n,1\n": r"line 3, column 1 .*missing",
    "time,x\n1e30,1\n": r"line 2, column 1 .*too large",
    "time,x\n5,1\n2024-03-01,1\n": r"line 3, column 1 .*not both",
    "x,y,label\n1,2,a\n1,2\n1,2,a\n": r"line 3: the header has 3 columns but this row has 2",
    "x,y,label\n1,5,2,a\n": r"line 2: the header has 3 columns but this row has 4",
    ",x,label\n0,1,a\n": r"column 1: .*no name",
    'x,label\n1,"a\n2,b\n': r"line 2: not valid CSV",
    "x,label\n1,\x1b[2J\n": r"line 2, column 2 .*printable",
    ".x,label\n1,a\n": r"column 1 .*sensor",
    "1,2,a\n3,4,b\n": "no header",
    "time,label\n1,a\n": "no feature columns",
    "x,label\n": "no rows",
    "\n": "empty",
    b"x,label\n" + b"1,a\n" * 60_000 + b"1,caf\xe9\n": "not utf-8 text.*--encoding",
    bytes(range(256)) * 9: "not utf-8 text",
    b"PK\x03\x04 and no more": "not a workbook",
    b"PAR1 and no more": "not a Parquet table",
    '{"x": 1}\n{"x": \n{"x": 3}\n': "line 2: not a JSON object",
    gzip.compress(CLEAN.encode(), mtime=0)[:-12]: "cut short",
}


@pytest.mark.parametrize("content", MISTAKES, ids=MISTAKES.values())
def test_a_mistake_is_refused_with_its_place_and_cause(read, content):
    with pytest.raises(Refusal, match=MISTAKES[content]):
        read(content)


def test_a_word_is_refused_as_a_regression_label(read):
    with pytest.raises(Refusal, match=r"line 2, column 4 .*--kind"):
        read(CLEAN, kind=Kind.REGRESSION)


def test_an_endless_line_is_refused(read):
    with pytest.raises(Refusal, match="line 2: longer than"):
        read("x,label\n" + "1" * MAX_LINE_LENGTH)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(Refusal, match="no such file"):
        Recording(tmp_path / "*.csv")


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("iobt_edge.formats.recording.survey.SAMPLE_CELLS", 2000)
    path = tmp_path / "long.csv"
    path.write_text("x,label\n" + f"0.5,{'a' * 190}\n" * 40_000)
    Recording(path)  # loads what the libraries load once
    tracemalloc.start()
    rows = sum(len(block.times) for block in Recording(path).blocks(max_rows=100))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == 40_000
    assert peak < path.stat().st_size / 5


def test_a_time_with_a_unit_is_never_a_feature(read):
    assert read(CLEAN.replace("time", "Time (s)")).times.tolist() == [0.5, 1.5, 2.5]
    assert read.recording.features == ("s1.temp", "door")
    assert read(CLEAN.replace("time", "Time [ms]")).times.tolist() == [0.0005, 0.0015, 0.0025]


def test_a_date_with_no_separators_is_a_date(read):
    assert np.diff(read("Date,x\n20240131,1\n20240201,2\n").times).tolist() == [86_400]
