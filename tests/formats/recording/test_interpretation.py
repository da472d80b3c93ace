"""What columns are taken to mean: counters, error codes, text states and event logs."""

import random

import numpy as np
import pytest

from iobt_edge.formats.states import ChannelStates
from iobt_edge.protocol import Kind, Refusal

NAN = np.nan
_rng = random.Random(0)
NOISE = [round(_rng.uniform(18, 25), 2) for _ in range(60)]


def table(**columns):
    rows = zip(*columns.values(), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [columns, *rows]) + "\n"


def with_code(code, readings=NOISE):
    return [code if row % 10 == 5 else value for row, value in enumerate(readings)]


def test_a_meter_and_a_constant_are_sensors_but_counters_are_not(read):
    time, meter = range(0, 600, 10), np.cumsum(NOISE).round()
    columns = {"kwh": meter, "fixed": [3] * 60, "s1.steps": range(60), "n": range(60)}
    content = table(
        time=time, **columns, seq=[n * 2 % 100 for n in range(60)], up=[t * 1000 + 5 for t in time]
    )
    read(content)
    assert read.recording.features == ("kwh", "fixed", "s1.steps")
    read(content, keep=["N"], ignore=["s1.*"])
    assert read.recording.features == ("kwh", "fixed", "n")
    with pytest.raises(Refusal, match=r"no column is called 'kw'.*--ignore"):
        read(content, ignore=["kw"])


@pytest.mark.parametrize("code", [-999, -9999, -200, -127, 65535, 6553.5, 655.35, -327.68])
def test_an_error_code_far_from_its_column_is_missing(read, code):
    _, values, labels = read(table(x=with_code(code), label=with_code(code)), kind=Kind.REGRESSION)
    np.testing.assert_array_equal(values[:, 0], with_code(NAN))
    assert labels == with_code(None)
    assert f"12 (6 of {code} in x, 6 of {code} in label)" in read.said


def test_a_code_among_readings_like_it_is_a_reading(read):
    readings = with_code(-127, [round(100 * (value - 21.5)) for value in NOISE])
    assert read(table(x=readings)).values[:, 0].tolist() == readings
    assert read(table(valve=with_code(85))).values[:, 0].tolist() == with_code(85)


def test_a_code_in_doubt_is_refused_until_a_flag_settles_it(read):
    content = table(temp=with_code(85), valve=[85] * 60)
    with pytest.raises(Refusal, match=r"85 occurs 6 times.*--missing 'temp=85'.*--keep 'temp'"):
        read(content)
    assert np.isnan(read(content, missing=["temp=85"]).values).sum(axis=0).tolist() == [6, 0]
    assert not np.isnan(read(content, keep=["temp"]).values).any()


def test_an_audit_can_have_the_codes_that_the_engine_knows(read):
    read(table(x=with_code(-9999), y=with_code(-200)))
    [block] = read.recording.blocks(with_error_codes=True)
    np.testing.assert_array_equal(block.values[5], [-9999, NAN])


@pytest.mark.parametrize(
    "mark", ["unavailable", "-", "#DIV/0!", "#WERT!", "I/O Timeout", "?", "NAN"]
)
def test_a_mark_among_numbers_is_missing_and_counted(read, mark):
    np.testing.assert_array_equal(read(table(x=with_code(mark))).values[:, 0], with_code(NAN))
    assert f"6 of {mark!r} in x" in read.said


def test_a_text_can_be_called_missing(read):
    _, values, labels = read("x,label\n1,a\n<0.5,tbd\n2,b\n", missing=["<0.5", "TBD"])
    np.testing.assert_array_equal(values[:, 0], [1, NAN, 2])
    assert labels == ["a", None, "b"]


def test_thousands_are_told_from_decimals_or_refused(read):
    assert read("x;y\n4,121;1\n851;1\n").values[:, 0].tolist() == [4121, 851]
    assert read("x;y\n1.234;2,5\n").values.tolist() == [[1234, 2.5]]
    in_doubt = "x;y\n4,121;1\n8;1\n"
    with pytest.raises(Refusal, match=r"line 2, column 1 .*thousands.*--decimal"):
        read(in_doubt)
    assert read(in_doubt, decimal=",").values[0, 0] == 4.121
    assert read(in_doubt, decimal=".").values[0, 0] == 4121


def test_units_with_prefixes_are_converted(read):
    assert read("x\n950 W\n1.25 kW\n500 mW\n").values[:, 0].tolist() == [950, 1250, 0.5]


def test_spellings_of_a_class_are_one_class(read):
    cells = ["in use", "In use", "In use", "IN\N{NO-BREAK SPACE} USE", "in use."]
    assert set(read(table(x=[1] * 5, label=cells)).labels) == {"In use"}


def test_text_states_give_the_features_that_they_give_live(read):
    words = ["off", "heat", "unavailable", "Heat", "cool", "off"]
    doors = ["open", "closed"] * 3
    values = read(table(**{"hvac.mode": words, "door": doors})).values
    live = ChannelStates("hvac.mode")
    last = [live.read(word) for word in words][-1]
    assert read.recording.features == ("hvac.mode=off", "hvac.mode=heat", "hvac.mode=cool", "door")
    assert values[-1, :3].tolist() == [last[name] for name in read.recording.features[:3]]
    np.testing.assert_array_equal(values[1:4], [[0, 1, 0, 0], [NAN, NAN, NAN, 1], [0, 1, 0, 0]])


def test_a_buttons_action_lasts_for_its_own_row(read):
    values = read(table(x=NOISE, **{"button.action": with_code("single", [""] * 60)})).values
    assert values[:, 1].tolist() == with_code(1, [0] * 60)


def test_an_event_log_is_held_but_an_outage_and_a_slow_sensor_are_not(read):
    def at(cells):
        return [cells.get(row, "") for row in range(60)]

    door = at(
        {
            0: "closed",
            7: "open",
            8: "closed",
            30: "open",
            41: "unavailable",
            50: "open",
            52: "closed",
        }
    )
    level = at({row: NOISE[row] for row in (0, 3, 14, 16, 31, 37, 58)})
    slow = at({row: NOISE[row] for row in range(0, 60, 5)})
    gone = at(dict(enumerate(NOISE[:20])))
    content = table(time=range(60), door=door, level=level, slow=slow, gone=gone)
    values = read(content).values
    assert "Held until they change: door, level\n" in read.said
    np.testing.assert_array_equal(values[[6, 29, 40, 45, 59], 0], [0, 0, 1, NAN, 0])
    assert values[30, 1] == NOISE[16]
    assert np.isnan(values[:, 2:]).sum(axis=0).tolist() == [48, 40]
    assert np.isnan(read(content, empty="missing").values[6, 0])
    assert read(content, empty="unchanged").values[59, 3] == NOISE[19]


def test_a_held_value_ends_after_the_daemons_longest_silence(read):
    values = read("time,x,y\n0,1,1\n80000,,1\n100000,,1\n", empty="unchanged").values
    np.testing.assert_array_equal(values[:, 0], [1, 1, NAN])


def test_a_dropdown_labels_until_it_changes(read):
    changes = "input_select.mode,away,0\ninput_select.mode,unknown,25\ninput_select.mode,home,35\n"
    readings = "".join(f"sensor.x,{time},{time}\n" for time in (10, 20, 30, 40))
    block = read(
        f"entity_id,state,time\n{changes}{readings}sensor.x_battery,9,0\n", "input_select.mode"
    )
    assert block.labels == ["away", "away", "away", None, None, "home", "home"]
    np.testing.assert_array_equal(block.values[:, 0], [NAN, 10, 20, 20, 30, 30, 40])
    assert "Left out: sensor.x_battery (battery)" in read.said


def test_a_rounded_clock_and_a_counter_that_wraps_are_left_out(read):
    time = range(0, 18_000, 300)
    hours, days = ([round(t / size, 3) for t in time] for size in (3600, 86_400))
    read(table(time=time, x=NOISE, hrs=hours, doy=days, pkt=[n % 16 for n in range(60)]))
    assert read.recording.features == ("x",)


@pytest.mark.parametrize("mark", ".,")
def test_three_decimals_beside_a_round_hundred_are_not_taken_for_thousands(read, mark):
    content = f"time;hum\n0;95{mark}121\n1;100\n2;99{mark}875\n"
    assert read(content).values.tolist() == [[95.121], [100], [99.875]]


def test_text_under_the_name_id_is_no_state(read):
    read(table(**{"s.x": NOISE, "s.id": ["ab", "cd"] * 30}))
    assert read.recording.features == ("s.x",)
