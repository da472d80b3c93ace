"""Which values the engine holds after each kind of message, also across restarts."""

from dataclasses import replace
from itertools import permutations

import pytest

ZIGBEE, ESPHOME = {"preset": "zigbee2mqtt"}, {"preset": "esphome"}
NATIVE = {"preset": "native", "liveness": "on_change"}
PLANT = {"topic": "p/{line}/{unit}", "online": "up/{line}", "liveness": "on_change"}
RADIO = {"preset": "rtl_433", "liveness": "on_change"}
DOOR, BRIDGE = "zigbee2mqtt/door", "zigbee2mqtt/bridge/state"


@pytest.mark.parametrize(
    ("source", "topic", "message", "interval"),
    [
        ({"preset": "tasmota"}, "tele/plug/SENSOR", {"ENERGY": {"Power": 5}}, 300),
        ({"preset": "telegraf"}, "telegraf/gw", "m v=1", 120),
        ({"preset": "openmqttgateway"}, "home/gw/BTtoMQTT/AA01", {"hum": 5}, 112),
        (
            {"preset": "chirpstack-v4", "liveness": "periodic"},
            "application/1/device/a/event/up",
            {"object": {"cm": 8}},
            600,
        ),
    ],
)
def test_a_slow_device_is_not_absent_at_any_start(site_with, source, topic, message, interval):
    site = site_with(source)
    for _ in range(2):
        site.send(topic, message)
        site.run(interval)
        site.send(topic, message)
        site.run(1)
        site.restart()
        site.run(interval - 1)
    assert not site.ever_absent


def test_a_tasmota_plug_that_sends_state_and_sensor_apart_is_absent_only_once_it_stops(site_with):
    site = site_with({"preset": "tasmota"}, period=2)
    site.send("tele/plug/LWT", "Online")
    for _ in range(4):
        site.send("tele/plug/STATE", {"POWER": "ON"})
        site.run(1)
        site.send("tele/plug/SENSOR", {"ENERGY": {"Power": 5}})
        site.run(149)
    assert not site.ever_absent
    site.run(460)
    assert site.absent() == {"plug"}


@pytest.mark.parametrize(
    "word", ["2027-01-01T10:00", "offline", "unavailable", "unknown", None, ["a"]]
)
@pytest.mark.parametrize(
    ("source", "topic", "wrap"),
    [
        (ZIGBEE, "zigbee2mqtt/v", lambda value: {"mode": value}),
        (NATIVE, "sensors/v", lambda value: {"mode": value}),
        (NATIVE, "sensors/v/mode", lambda value: value),
        (PLANT, "p/a/v", lambda value: {"mode": value}),
        (ESPHOME, "v/sensor/mode/state", lambda value: value),
        (RADIO, "rtl_433/gw/events", lambda value: {"model": "v", "mode": value}),
        ({"preset": "homie-4"}, "homie/v/valve/mode", lambda value: value),
        ({"preset": "shelly-gen2"}, "v/events/rpc", lambda value: {"params": {"mode": value}}),
        (
            {"preset": "tasmota"},
            "tele/hub/SENSOR",
            lambda value: {"ZbReceived": {"v": {"Mode": value}}},
        ),
    ],
)
def test_what_is_not_a_number_voids_the_held_value(site_with, source, topic, wrap, word):
    site = site_with(source)
    site.send(topic, wrap("off"))
    assert list(site.held().values()) == [0]
    site.send(topic, wrap(word))
    assert (site.held(), len(site.absent())) == ({}, 1)
    site.send(topic, wrap("on"))
    assert (list(site.held().values()), site.absent()) == ([1], set())


def test_senml_text_voids_the_held_value(site_with):
    site = site_with({"preset": "senml", "topic": "s", "liveness": "on_change"})
    site.send("s", [{"n": "a", "v": 1}, {"n": "b", "v": 2}])
    site.send("s", [{"n": "a", "vs": "fault"}])
    assert site.held() == {"s.b": 2}


def test_one_unavailable_part_voids_only_its_own_channels(site_with):
    site = site_with(ZIGBEE)
    site.send(DOOR, {"contact": 1, "tilt": {"x": 2, "y": 3}, "tilted": 4})
    site.run(1)
    site.send(DOOR, {"tilt": "unavailable"})
    assert (site.held(), site.absent()) == ({"door.contact": 1, "door.tilted": 4}, set())


@pytest.mark.parametrize("retained", [False, True])
@pytest.mark.parametrize("word", ["unavailable", '"Unknown"'])
@pytest.mark.parametrize(
    ("source", "topic"),
    [(ZIGBEE, DOOR), (NATIVE, "sensors/d"), (PLANT | {"liveness": "sleeping"}, "p/a/d")],
)
def test_a_whole_state_that_is_unavailable_ends_every_value(
    site_with, source, topic, word, retained
):
    site = site_with(source)
    site.send(topic, {"a": 1, "b": 2})
    site.reconnect()
    site.send(topic, word, retained)
    assert (site.held(), len(site.absent())) == ({}, 1)
    site.send(topic, {"a": 3})
    assert list(site.held().values()) == [3]


@pytest.mark.parametrize(
    ("source", "topic"),
    [
        (ESPHOME, "node/sensor/{}/state"),
        ({"preset": "homie-4"}, "homie/node/n/{}"),
        ({"topic": "p/{node}/{channel}", "liveness": "on_change"}, "p/node/{}"),
    ],
)
def test_a_probe_that_stops_is_dropped_and_a_switch_beside_it_is_held(site_with, source, topic):
    site = site_with(source)
    site.send(topic.format("switch"), "ON")
    for step in range(20):
        site.send(topic.format("probe"), step)
        site.run(5)
    assert sorted(site.held().values()) == [1, 19]
    site.run(20)
    assert list(site.held().values()) == [1]


@pytest.mark.parametrize("interruption", ["restart", "reconnect"])
def test_retained_readings_count_in_order_unless_their_channel_has_a_live_one(
    site_with, interruption
):
    site = site_with(ESPHOME)
    for channel in "ab":
        site.send(f"node/sensor/{channel}/state", 1)
    site.run(1)
    getattr(site, interruption)()
    site.send("node/sensor/a/state", 2)
    site.run(1)
    for channel, value in ("a", 3), ("b", 4), ("b", 5):
        site.send(f"node/sensor/{channel}/state", value, retained=True)
    assert site.held() == {"node.a": 2, "node.b": 5}


def test_a_retained_reading_that_is_older_by_its_own_time_is_not_used(site_with):
    site = site_with(ZIGBEE)
    site.send(DOOR, {"contact": 1, "last_seen": site.unix})
    site.reconnect()
    site.send(DOOR, {"contact": 0, "last_seen": site.unix - 500}, retained=True)
    assert site.held() == {"door.contact": 1}


def as_first_format(saved):
    return replace(saved, sensors=[replace(s, held=None, origin=None) for s in saved.sensors])


@pytest.mark.parametrize("edit", [lambda saved: saved, as_first_format])
@pytest.mark.parametrize("frames_between", [0, 2])
@pytest.mark.parametrize("will", [f"{DOOR}/availability", BRIDGE])
def test_a_retained_will_beats_a_retained_reading_in_either_order(
    site_with, will, frames_between, edit
):
    for messages in permutations([(will, "offline"), (DOOR, {"contact": 0})]):
        site = site_with(ZIGBEE)
        site.send(DOOR, {"contact": 1})
        site.run(1)
        site.restart(edit)
        for message in messages:
            site.send(*message, retained=True)
            site.run(frames_between)
        assert (site.held(), site.absent()) == ({}, {"door"})


@pytest.mark.parametrize("retained", [False, True])
@pytest.mark.parametrize(
    ("will", "lost"), [(BRIDGE, "door"), ("up/a", "a/pump"), ("node/status", "node")]
)
def test_a_will_reaches_just_its_own_restored_sensors(site_with, will, lost, retained):
    site = site_with(ZIGBEE, PLANT, ESPHOME)
    for topic in DOOR, "p/a/pump", "p/b/pump", "node/sensor/lux/state":
        site.send(topic, {"x": 1})
    for _ in range(2):
        site.run(1)
        site.restart()
    site.send(will, "offline", retained)
    assert (len(site.held()), site.absent()) == (3, {lost})


def test_a_restored_device_that_sleeps_outlives_its_will(site_with):
    site = site_with({"preset": "shelly-gen2"})
    site.send("ht/events/rpc", {"params": {"rh": 50, "sys": {"wakeup_period": 600}}})
    site.run(1)
    site.restart()
    site.send("ht/online", "false", retained=True)
    assert site.held() == {"ht.rh": 50}


def test_a_restored_sensor_may_move_to_another_preset(site_with):
    site = site_with(ZIGBEE, NATIVE)
    site.send(DOOR, {"contact": 1})
    site.run(1)
    site.restart()
    assert site.send("sensors/door", {"contact": 0}) == []
    site.send(BRIDGE, "offline")
    assert site.held() == {"door.contact": 0}


def test_a_name_that_is_evicted_and_back_within_a_frame_keeps_its_bridge(site_with):
    site = site_with(ZIGBEE, max_sensors=2)
    for name, frames in ("a", 2), ("b", 2), ("c", 0), ("a", 1):
        assert site.send(f"zigbee2mqtt/{name}", {"x": 1}) == []
        site.run(frames)
    assert site.held() == {"a.x": 1, "c.x": 1}
    site.send(BRIDGE, "offline")
    assert site.held() == {}


def test_a_name_that_was_evicted_is_forgotten(site_with):
    site = site_with(ZIGBEE, NATIVE, max_sensors=2)
    for number in range(10):
        site.send(f"zigbee2mqtt/{number}", {"x": 1})
        site.run(2)
    assert site.send("sensors/9", {"x": 1}) == ["name_clash"]
    assert site.send("sensors/0", {"x": 1}) == []
