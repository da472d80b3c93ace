"""What the Arduino IDE and Excel put around readings."""

import pytest

from iobt_edge.protocol import Refusal

READINGS = [[21.5, 40], [22, 41], [-3, 42]]
STAMP = "12:00:0{n}.250 -> "


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("12:00:00.000 -> Starting\n12:00:00.100 -> a,b\n", STAMP + "{a},{b}"),
        ("12:00:00.100 -> a\tb\n12:00:00.100 -> \n", STAMP + "{a}\t{b}"),
        ("12:00:00.100 -> a b\n", STAMP + "{a} {b}"),
        ("", STAMP + "a:{a},b:{b}"),
        ("Starting\n", "a:{a} b:{b}"),
        ("", "a: {a}\tb: {b}"),
        ("time,a,b\n", "05:0{n}.0,{a},{b}"),
        ('="time",="a",="b"\n', '="2024-03-01 10:00:0{n}",="{a}",{b}'),
        ("time;a;b\n", '"=""2024-03-01 10:00:0{n}""";{a};{b}'),
    ],
)
def test_it_reads_as_a_plain_table(read, top, line):
    lines = (line.format(n=n, a=a, b=b) for n, (a, b) in enumerate(READINGS))
    times, values, _ = read(top + "\n".join(lines))
    assert read.recording.features == ("a", "b")
    assert values.tolist() == READINGS
    assert (times - times[0]).tolist() == [0, 1, 2]
    assert read.recording.has_times == ("{n}" in line)


def test_minutes_and_seconds_run_on_past_the_hour(read):
    assert read("time,a\n59:59.5,1\n00:00.5,2\n").times.tolist() == [3599.5, 3600.5]


def test_text_among_the_plotters_lines_is_refused_but_a_cut_last_line_is_not(read):
    assert read("a:1,b:2\na:3,b:4\na:5,b").values.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(Refusal, match="line 2: not pairs"):
        read("a:1\nrestarting\na:2\na:3\n")
