import json

import msgpack
import numpy as np
import pytest

from iobt_edge.formats.devices.messages import Ignored, Presence
from iobt_edge.protocol import Refusal


@pytest.mark.parametrize(
    ("keys", "topic", "message", "sensor", "readings"),
    [
        ({"topic": "plant/oven"}, "plant/oven", {"c": 1}, "plant/oven", {"c": 1}),
        ({"topic": "plant/+/+/data"}, "plant/a/b/data", {"c": 1}, "a/b", {"c": 1}),
        ({"topic": "plant/#"}, "plant/a/b", 1, "a/b", {"value": 1}),
        ({"topic": "p/{m}/{channel...}"}, "p/a/b/c", "ON", "a", {"b.c": 1}),
        ({"topic": "p/oven/{channel}"}, "p/oven/c", 1, "p/oven", {"c": 1}),
        ({"topic": "p/{line}/+", "name": "{2}@{line}"}, "p/a/b", {"c": 1}, "b@a", {"c": 1}),
        ({"topic": "p", "name": "n{dev.no}"}, "p", {"dev": {"no": 7}, "c": 1}, "n7", {"c": 1}),
        ({"topic": "p", "root": "d.v"}, "p", {"d": {"v": {"c": 1}}, "x": 2}, "p", {"c": 1}),
        ({"topic": "p", "only": ["a"]}, "p", {"a": {"x": 1}, "b": 2}, "p", {"a.x": 1}),
        ({"topic": "p", "only": "a", "skip": "y"}, "p", {"a": {"x": 1, "y": 2}}, "p", {"a.x": 1}),
        ({"topic": "p", "skip": "a.1"}, "p", {"a": [1, 2]}, "p", {"a.0": 1}),
        ({"topic": "p", "skip": "t[0]"}, "p", {"t[0]": 1, "t0": 2}, "p", {"t0": 2}),
        ({"topic": "p"}, "p", {"rssi": -60, "rate": 4}, "p", {"rate": 4}),
    ],
)
def test_a_mapping_names_sensors_and_picks_paths(listen, keys, topic, message, sensor, readings):
    report = listen(**keys)(topic, message)
    assert (report.sensor, report.readings) == (sensor, readings)


def test_other_topics_are_ignored(listen):
    assert isinstance(listen(topic="a.b/+")("axb/c", 1), Ignored)


def test_a_message_without_the_names_field_is_refused(listen):
    with pytest.raises(Refusal, match="unit"):
        listen(topic="p", name="oven/{unit}")("p", {"c": 1})


def test_the_time_and_the_duplicate_key_are_not_readings(listen):
    decode = listen(topic="p", time="meta.t", unique="no")
    first, again, second = (
        decode("p", {"meta": {"t": 1_800_000_000_000}, "no": no, "c": 1}) for no in (1, 1, 2)
    )
    assert (first.time, first.readings) == (1_800_000_000, {"c": 1})
    assert first.key == again.key != second.key


def test_an_online_topic_that_names_a_sensor_is_its_own(listen):
    decode = listen(topic="p/{m}/data", online="p/{m}/up")
    assert decode("p/oven/data", 1).via is None
    assert decode("p/oven/up", 0) == Presence("oven", False)
    with pytest.raises(Refusal, match="online or offline"):
        decode("p/oven/up", "perhaps")


def test_an_online_topic_that_cannot_tell_sensors_apart_is_a_bridge(listen):
    decode = listen(topic="p/{line}/{m}/data", online="p/{line}/up")
    gone = decode("p/1/up", {"status": "Offline"})
    assert not gone.online
    assert decode("p/1/oven/data", 1).via == gone.sensor != decode("p/2/oven/data", 1).via


@pytest.mark.parametrize("encode", [json.dumps, msgpack.packb])
@pytest.mark.parametrize("keys", [{"preset": "native"}, {"topic": "sensors/+"}])
def test_a_second_of_three_axes_at_25_khz_is_one_block(listen, keys, encode):
    axes = -np.random.default_rng(0).uniform(1e-6, 1e-5, (3, 25_000))  # the longest spellings
    block = {"rate": 25_000, "acc": dict(zip("xyz", axes.tolist(), strict=True)), "celsius": 40}
    report = listen(**keys)("sensors/motor", encode(block))
    assert (report.sensor, report.rate, report.readings) == ("motor", 25_000, {"celsius": 40})
    assert list(report.waves) == ["acc.x", "acc.y", "acc.z"]
    np.testing.assert_array_equal(list(report.waves.values()), axes)


def test_a_blocks_rate_may_have_another_name_and_lie_outside_the_root(listen):
    report = listen(topic="p", root="data", rate="fs")("p", {"fs": "50", "data": {"x": [1, 2]}})
    assert (report.rate, report.readings, report.waves["x"].tolist()) == (50, {}, [1, 2])


def test_a_native_block_takes_its_channel_from_the_topic_and_its_time_from_a_path(listen):
    block = {"rate": 9, "t": 1_800_000_000, "x": [None, 1, 1e31]}
    report = listen(preset="native", time="t")("sensors/motor/acc", block)
    assert (report.time, report.readings) == (1_800_000_000, {})
    np.testing.assert_array_equal(report.waves["acc.x"], [np.nan, 1, np.nan])


@pytest.mark.parametrize(
    "block",
    [
        {"rate": 0, "x": [1]},
        {"rate": "fast", "x": [1]},
        {"rate": 9, "x": [1, "a"]},
        {"rate": 9, "x": [1, [2]]},
        {"rate": 9, "x": [1, 2], "y": [1]},
    ],
)
def test_a_broken_block_is_refused(listen, block):
    with pytest.raises(Refusal) as caught:
        listen(preset="native")("sensors/motor", block)
    assert caught.value.cause == "bad_block"


def test_samples_without_a_rate_do_not_become_channels(listen):
    report = listen(topic="p")("p", {"x": [1] * 100})
    assert (report.readings, report.waves) == ({}, {})
    assert "no rate" in report.skipped["x"]
    with pytest.raises(Refusal, match="no rate"):
        listen(preset="native")("sensors/motor", {"x": [1] * 100})
