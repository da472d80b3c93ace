import pytest

from iobt_edge.formats.devices.field_filter import MISSING
from iobt_edge.formats.devices.messages import Ignored, Presence
from iobt_edge.sources import Liveness

NOON, NOON_TEXT = 1_800_014_400, "2027-01-15T12:00:00Z"
PLUG = {"power": 40, "voltage": 229, "state": "ON", "energy": 12.5, "linkquality": 80}
RADIO = {"time": "2027-01-15 12:00:00", "model": "Acme-T", "id": 9, "temperature_F": 50}
UPLINK = {"received_at": NOON_TEXT, "uplink_message": {"f_cnt": 3, "decoded_payload": {"cm": 8}}}


@pytest.mark.parametrize(
    ("preset", "topic", "message", "sensor", "readings"),
    [
        (
            "zigbee2mqtt",
            "zigbee2mqtt/a/plug",
            PLUG,
            "a/plug",
            {"power": 40, "voltage": 229, "state": 1},
        ),
        (
            "zigbee2mqtt",
            "zigbee2mqtt/pir",
            {"occupancy": True, "voltage": 3000, "battery": 9, "update": {"progress": 4}},
            "pir",
            {"occupancy": 1},
        ),
        (
            "zigbee2mqtt",
            "zigbee2mqtt/sky",
            {"illuminance": 20_000, "illuminance_lux": 100},
            "sky",
            {"illuminance_lux": 100},
        ),
        ("zigbee2mqtt", "zigbee2mqtt/sky", {"illuminance": 100}, "sky", {"illuminance": 100}),
        (
            "tasmota",
            "tele/shed/SENSOR",
            {"SHT3X": {"Id": "12E4", "Humidity": 40}, "ENERGY": {"Total": [1, 2], "Power": [5, 6]}},
            "shed",
            {"SHT3X.Humidity": 40, "ENERGY.Power.0": 5, "ENERGY.Power.1": 6},
        ),
        (
            "tasmota",
            "farm/shed/tele/STATE",
            {"UptimeSec": 5, "Sleep": 50, "POWER1": "OFF", "Wifi": {"AP": 1}},
            "shed",
            {"POWER1": 0},
        ),
        ("esphome", "attic/binary_sensor/hatch/state", "ON", "attic", {"hatch": 1}),
        ("esphome", "hall/sensor/g3_still_energy/state", "7", "hall", {"g3_still_energy": 7}),
        ("esphome", "hall/sensor/daily_energy/state", "7", "hall", {}),
        ("esphome", "a/b/sensor/lux/state", "12.0", "a/b", {"lux": 12}),
        ("esphome", "attic/sensor/attic_wifi_signal/state", "-60", "attic", {}),
        (
            "shelly-gen2",
            "pm/events/rpc",
            {
                "params": {
                    "ts": NOON,
                    "switch:1": {"id": 1, "output": True, "aenergy": {"total": 1}},
                }
            },
            "pm",
            {"switch:1.output": 1},
        ),
        (
            "shelly-gen2",
            "ht/status/temperature:0",
            {"id": 0, "tC": 10, "tF": 50},
            "ht",
            {"temperature:0.tC": 10},
        ),
        ("rtl_433", "rtl_433/roof/events", RADIO, "Acme-T/9", {"temperature_F": 50}),
        (
            "rtl_433",
            "rtl_433/roof/events",
            RADIO | {"channel": "A", "temperature_C": 10, "battery_ok": 1, "rain_mm": 80},
            "Acme-T/A/9",
            {"temperature_C": 10},
        ),
        ("rtl_433", "rtl_433/roof/devices/Acme-T/9/humidity", "55", "Acme-T/9", {"humidity": 55}),
        (
            "openmqttgateway",
            "home/hall/BTtoMQTT/AA01",
            {"tempc": "10", "tempf": 50, "volt": 2.9, "servicedata": "1020", "rssi": -70},
            "AA01",
            {"tempc": 10},
        ),
        ("things-stack-v3", "v3/farm@ttn/devices/well/up", UPLINK, "well", {"cm": 8}),
        (
            "chirpstack-v4",
            "application/1/device/00aa/event/up",
            {"fCnt": 4, "object": {"cm": 8, "BatV": 3.6}},
            "00aa",
            {"cm": 8},
        ),
        ("homie-4", "homie/fan/motor/running", "true", "fan", {"motor.running": 1}),
        ("homie-4", "homie/fan/power/battery-level", "80", "fan", {}),
    ],
)
def test_measurements_are_taken_and_the_rest_left(listen, preset, topic, message, sensor, readings):
    report = listen(preset=preset)(topic, message)
    assert (report.sensor, report.readings) == (sensor, readings)


@pytest.mark.parametrize(
    ("preset", "topic", "message"),
    [
        ("zigbee2mqtt", "zigbee2mqtt/a/plug/set", {"state": "ON"}),
        ("zigbee2mqtt", "zigbee2mqtt/plug/set/state", "ON"),
        ("zigbee2mqtt", "zigbee2mqtt/plug/get", {"state": ""}),
        ("zigbee2mqtt", "zigbee2mqtt/bridge/health", {"load": 1}),
        ("zigbee2mqtt", "zigbee2mqtt/plug", ""),
        ("zigbee2mqtt", "zigbee2mqtt/plug/power", "40"),
        ("tasmota", "tele/hub/SENSOR", {"ZbReceived": {"0x77E1": {"Device": "0x77E1"}}}),
        ("tasmota", "tele/shed/STATE", {"Heap": 20, "MqttCount": 2}),
        ("tasmota", "cmnd/shed/POWER", "ON"),
        ("esphome", "attic/switch/fan/command", "ON"),
        ("shelly-gen2", "pm/rpc", {"params": {"on": True}}),
        ("rtl_433", "rtl_433/roof/devices/Acme-T/9/id", "9"),
        ("openmqttgateway", "home/hall/BTtoMQTT/77FF", {"rssi": -88, "txpower": 4}),
        ("things-stack-v3", "v3/farm@ttn/devices/well/down/sent", UPLINK),
        ("chirpstack-v4", "application/1/device/00aa/event/status", {"margin": 5}),
        ("homie-4", "homie/fan/motor/speed/set", "3"),
        ("homie-4", "homie/fan/$stats/uptime", "3"),
    ],
)
def test_commands_and_housekeeping_are_ignored(listen, preset, topic, message):
    assert isinstance(listen(preset=preset)(topic, message), Ignored)


@pytest.mark.parametrize(
    ("preset", "topic", "message", "presence"),
    [
        ("zigbee2mqtt", "zigbee2mqtt/a/b/availability", "offline", Presence("a/b", False)),
        ("zigbee2mqtt", "zigbee2mqtt/a/availability", {"state": "online"}, Presence("a", True)),
        ("tasmota", "shed/tele/LWT", "Offline", Presence("shed", False)),
        ("esphome", "attic/status", "online", Presence("attic", True)),
        ("shelly-gen2", "pm/online", "false", Presence("pm", False)),
        ("homie-4", "homie/fan/$state", "lost", Presence("fan", False)),
        ("homie-4", "homie/fan/$state", "alert", Presence("fan", True)),
        ("homie-4", "homie/fan/$state", "sleeping", Presence("fan", False, asleep=True)),
    ],
)
def test_an_online_topic_is_presence_not_a_reading(listen, preset, topic, message, presence):
    assert listen(preset=preset)(topic, message) == presence


@pytest.mark.parametrize(
    ("preset", "topic", "message", "will"),
    [
        ("zigbee2mqtt", "zigbee2mqtt/plug", PLUG, "zigbee2mqtt/bridge/state"),
        ("rtl_433", "rtl_433/roof/events", RADIO, "rtl_433/roof/availability"),
        ("openmqttgateway", "home/hall/BTtoMQTT/AA01", {"hum": 5}, "home/hall/LWT"),
    ],
)
def test_a_bridges_will_names_what_its_devices_come_through(listen, preset, topic, message, will):
    decode = listen(preset=preset, liveness="sleeping")
    assert decode(will, "offline") == Presence(decode(topic, message).via, False, asleep=False)


@pytest.mark.parametrize(
    ("keys", "topic"),
    [
        ({"topic": "zigbee2mqtt/barn/#"}, "zigbee2mqtt/barn/plug"),
        ({"topic": "site/z2m/#"}, "site/z2m/barn/plug"),
        ({"topic": "z2m/barn/#", "base": "z2m"}, "z2m/barn/plug"),
    ],
)
def test_a_moved_or_narrowed_topic_keeps_the_devices_name(listen, keys, topic):
    assert listen(preset="zigbee2mqtt", **keys)(topic, PLUG).sensor == "barn/plug"


def test_what_is_left_out_has_a_reason_and_can_be_taken_back(listen):
    usual = listen(preset="zigbee2mqtt")("zigbee2mqtt/plug", PLUG)
    assert usual.skipped == {"energy": "a counter", "linkquality": "link quality"}
    chosen = listen(preset="zigbee2mqtt", take="Energy", skip=["volt*"])("zigbee2mqtt/plug", PLUG)
    assert chosen.readings == {"power": 40, "state": 1, "energy": 12.5}


def test_a_shelly_that_wakes_by_timer_goes_offline_only_to_sleep(listen):
    decode = listen(preset="shelly-gen2")
    status = {"humidity:0": {"rh": 50}}
    assert decode("pm/events/rpc", {"params": status}).liveness == Liveness.ON_CHANGE
    woken = decode("ht/events/rpc", {"params": status | {"sys": {"wakeup_period": 600}}})
    assert woken.liveness == Liveness.SLEEPING
    assert decode("ht/online", "false").asleep
    assert not decode("pm/online", "false").asleep


def test_a_source_can_say_that_its_devices_sleep(listen):
    decode = listen(preset="esphome", liveness="sleeping")
    assert decode("attic/sensor/lux/state", "1").liveness == Liveness.SLEEPING
    assert decode("attic/status", "offline") == Presence("attic", False, asleep=True)


@pytest.mark.parametrize("word", ["nan", "None"])
def test_a_failed_reading_is_missing_and_its_node_alive(listen, word):
    report = listen(preset="esphome")("attic/sensor/lux/state", word)
    assert (report.readings, report.skipped) == ({}, {"lux": MISSING})


def test_an_uplink_without_a_formatter_says_how_to_get_readings(listen):
    report = listen(preset="things-stack-v3")("v3/a/devices/well/up", {"uplink_message": {}})
    assert report.readings == {}
    assert "payload formatter" in report.skipped["uplink_message.decoded_payload"]


def test_only_a_time_with_a_zone_is_used(listen):
    decode = listen(preset="tasmota")
    assert decode("tele/a/SENSOR", {"Time": NOON_TEXT, "A": 1}).time == NOON
    assert decode("tele/a/SENSOR", {"Time": NOON_TEXT[:-1], "A": 1}).time is None


def test_radio_repeats_share_a_key_and_new_readings_do_not(listen):
    decode = listen(preset="rtl_433")
    changes = [{}, {"rssi": -3}, {"temperature_F": 51}, {"time": "2027-01-15 12:01:00"}]
    first, repeat, warmer, later = (decode("rtl_433/a/events", RADIO | c).key for c in changes)
    assert first == repeat
    assert len({first, warmer, later}) == 3


def test_homie_text_is_not_read_as_a_number(listen):
    decode = listen(preset="homie-4")
    decode("homie/lock/pad/code/$datatype", "string")
    assert decode("homie/lock/pad/code", "1234").readings == {}
    decode("homie/lock/pad/code/$datatype", "integer")
    assert decode("homie/lock/pad/code", "1234").readings == {"pad.code": 1234}


def test_each_device_behind_a_tasmota_zigbee_bridge_is_a_sensor_that_reports_on_change(listen):
    door = {"Device": "0x77E1", "0500<00": "010000010000", "Contact": 1, "LinkQuality": 60}
    message = {"ZbReceived": {"0x77E1": door, "lamp": {"Power": 0, "Endpoint": 1}}}
    reports = listen(preset="tasmota").all("tele/hub/SENSOR", message)
    assert [(each.sensor, each.readings, each.via, each.liveness) for each in reports] == [
        ("hub/0x77E1", {"Contact": 1}, "hub", Liveness.ON_CHANGE),
        ("hub/lamp", {"Power": 0}, "hub", Liveness.ON_CHANGE),
    ]
