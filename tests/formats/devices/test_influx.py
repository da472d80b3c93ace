import pytest

from iobt_edge.protocol import Refusal


def test_every_kind_of_field_and_escape_is_read(listen):
    line = (
        r"air\ flow,room=a\,b,host=gw,bay=2 "
        r'a=-1.5e2,b=3i,c=4u,d=T,e=false,note="x=1, \"y\" z=2",f\ g="ON",h="7" 1800000000000000000'
    )
    report = listen(preset="telegraf")("telegraf/gw", line)
    assert (report.sensor, report.time) == ("gw/air flow/2/a,b", 1_800_000_000)
    assert report.readings == {"a": -150, "b": 3, "c": 4, "d": 1, "e": 0, "f g": 1, "h": 7}


def test_a_batch_comes_oldest_first_with_a_key_for_each_line(listen):
    lines = "# note\r\nm v=2 1800000002\r\n\r\nm v=1 1800000001\r\nm w=1 1800000001\r\n"
    reports = listen(preset="telegraf").all("telegraf/gw", lines)
    assert [report.readings for report in reports] == [{"v": 1}, {"w": 1}, {"v": 2}]
    assert len({report.key for report in reports}) == 3


def test_modbus_units_that_share_a_name_stay_apart(listen):
    decode = listen(preset="telegraf")
    tags = ["slave_id=1,type=coil", "slave_id=2,type=coil", "slave_id=1,type=input_register"]
    names = [decode("t", f"modbus,name=bus,{each} v=1").sensor for each in tags]
    assert names == ["modbus/bus", "modbus/bus/2", "modbus/bus"]


def test_a_source_can_choose_the_tags_that_name_a_sensor(listen):
    decode = listen(preset="telegraf", name="{measurement}-{bay}")
    assert decode("t", "air,host=gw,bay=2 v=1").sensor == "air-2"


@pytest.mark.parametrize(
    "line", ["m", "m v", "m v=", 'm v="a', "m v=warm", "m v=1 noon", '{"v":1}']
)
def test_a_broken_line_is_refused_by_number(listen, line):
    with pytest.raises(Refusal, match="line 2"):
        listen(preset="telegraf")("t", f"m v=1\n{line}")


def test_a_newline_in_a_string_does_not_end_its_line(listen):
    decode, lines = listen(preset="telegraf"), 'm a=1,log="stop\n# x\nm a=9",b=2\nm a=3'
    assert [report.readings for report in decode.all("t", lines)] == [{"a": 1, "b": 2}, {"a": 3}]
    with pytest.raises(Refusal, match="line 5"):
        decode.all("t", f"{lines}\nm")
