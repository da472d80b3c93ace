import json
import math
import sys

import pytest

from iobt_edge.daemon.ingest.devices import DeviceTracker, sources_of
from iobt_edge.daemon.ingest.source_table import NO_SOURCE, NODE_TOPIC
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.sources import Source

UNIX = 1_800_000_000  # when the monotonic clock is 0
PLANT = {"topic": "plant/{unit}/data", "online": "plant/{unit}/status", "time": "ts", "max_age": 10}
DATA, STATUS = "plant/pump/data", "plant/pump/status"


class Site:
    """A device tracker, and a record of its calls on the engine."""

    def __init__(self, *sources):
        self.devices = DeviceTracker(
            [Source(**source) for source in sources], self, "iobt/hall/", period=1
        )
        self.seen, self.modes, self.lost = [], {}, []
        self.known, self.retained = {}, []

    def send(self, topic, payload, now=0, retained=False):
        """The causes for which the message was not taken."""
        payload = payload if isinstance(payload, str) else json.dumps(payload)
        outcomes = self.devices.take(topic, payload.encode(), now, UNIX + now, retained)
        return [refusal.cause for _, refusal in outcomes if refusal]

    def stamped(self, stamp, now, **readings):
        return self.send(DATA, {"ts": UNIX + stamp, **(readings or {"flow": stamp})}, now)

    def observe(self, sensor, readings, time, mode, size):
        if sensor == "surplus":
            raise Refusal("too_many_sensors", "no room")
        self.seen.append((sensor, readings, time))
        self.modes[sensor], self.size = mode, size
        self.known.setdefault(sensor, set()).update(readings)

    def observe_retained(self, sensor, readings):
        self.retained.append((sensor, readings))

    def channels(self, sensor):
        return self.known.get(sensor, ())

    def features(self, sensor):
        return self.channels(sensor)

    def reporting_modes(self):
        return self.modes

    def observe_samples(self, sensor, channels, rate, time, mode, size):
        self.seen.append((sensor, {name: list(block) for name, block in channels.items()}, rate))

    def lose(self, sensor):
        if sensor in self.known:
            self.lost.append(sensor)


def test_the_native_source_is_on_only_while_no_other_is_listed():
    assert [s.filters for s in sources_of(Settings(sensor_root="plant"))] == [("plant/#",)]
    listed = Settings(sources=[{"preset": "zigbee2mqtt"}])
    assert [source.preset for source in sources_of(listed)] == ["zigbee2mqtt"]


def test_a_message_goes_to_the_one_source_with_the_narrowest_filter():
    site = Site({"topic": "#"}, {"preset": "zigbee2mqtt"})
    site.send("zigbee2mqtt/porch", {"temperature": 3})
    assert site.devices.filters == ["#"]
    assert site.seen == [("porch", {"temperature": 3}, 0)]
    assert site.size == len('{"temperature": 3}')


def test_an_overlong_topic_is_refused_and_not_remembered():
    site, topic = Site({"preset": "native"}), "sensors/" + "x" * 60_000
    holders = sys.getrefcount(topic)
    with pytest.raises(Refusal, match="characters at most"):
        site.send(topic, "1")
    assert sys.getrefcount(topic) == holders


def test_the_nodes_topics_and_unmatched_topics_are_never_input():
    everything, narrow = Site({"topic": "#"}).devices, Site(PLANT).devices
    assert everything.take("iobt/hall/health", b'{"a": 1}', 0, 0, False) == [(NODE_TOPIC, None)]
    assert narrow.take("office/a/data", b'{"a": 1}', 0, 0, False) == [(NO_SOURCE, None)]


@pytest.mark.parametrize(
    ("liveness", "max_silence"), [("periodic", None), ("on_change", 500), ("sleeping", 500)]
)
def test_max_silence_and_window_follow_the_source(liveness, max_silence):
    site = Site(PLANT | {"liveness": liveness, "max_silence": 500, "window": 2})
    site.send(DATA, {"flow": 1})
    assert (site.modes["pump"].max_silence, site.modes["pump"].window) == (max_silence, 2)


def test_a_block_of_samples_is_passed_with_its_rate():
    site = Site({"preset": "native"})
    site.send("sensors/motor", {"rate": 100, "x": [1, 2] * 32})
    assert site.seen == [("motor", {"x": [1, 2] * 32}, 100)]


def test_a_periodic_devices_retained_reading_or_birth_tells_the_engine_nothing():
    site = Site(PLANT)
    site.send(DATA, {"flow": 1})
    assert site.send(DATA, {"flow": 2}, retained=True) == ["retained"]
    site.send(STATUS, "online", retained=True)
    assert (len(site.seen), site.retained) == (1, [])


@pytest.mark.parametrize(("liveness", "lost"), [("on_change", ["pump"]), ("sleeping", [])])
def test_a_will_takes_effect_unless_the_device_sleeps(liveness, lost):
    site = Site(PLANT | {"liveness": liveness})
    site.send(DATA, {"flow": 1})
    site.send(STATUS, "offline")
    assert site.lost == lost


def test_a_device_that_says_it_is_going_to_sleep_may_stay_silent():
    site = Site({"preset": "homie-4"})
    site.send("homie/vent/intake/co2", "742")
    site.send("homie/vent/$state", "sleeping")
    assert site.modes["vent"].max_silence
    assert not site.lost


def test_a_bridge_that_goes_offline_takes_only_its_devices_with_it():
    site = Site({"preset": "zigbee2mqtt"}, {"preset": "zigbee2mqtt", "topic": "barn/#"})
    for topic in "zigbee2mqtt/porch", "zigbee2mqtt/attic", "barn/stall":
        site.send(topic, {"temperature": 3})
    site.send("zigbee2mqtt/bridge/state", {"state": "offline"})
    assert sorted(site.lost) == ["attic", "porch"]


def test_a_device_heard_through_two_gateways_counts_once_and_outlives_one():
    site = Site({"preset": "openmqttgateway"})
    beacon = {"id": "A4:C1:38:0F:1E:2D", "model": "TH", "tempc": 16.5}
    for gateway in "loft", "shed":
        site.send(f"home/{gateway}/BTtoMQTT/A4C1380F1E2D", beacon)
    site.send("home/loft/LWT", "offline")
    assert not site.lost
    site.send("home/shed/LWT", "offline")
    assert site.lost == ["A4C1380F1E2D"]


def test_a_stale_retained_will_does_not_take_down_a_device_that_is_reporting():
    site = Site(PLANT)
    site.send(DATA, {"flow": 1}, now=1)
    site.send(STATUS, "offline", now=2, retained=True)
    site.devices.reconnect(now=3)
    site.send(STATUS, "offline", now=3, retained=True)
    assert not site.lost


def test_a_will_that_was_retained_during_our_outage_takes_effect():
    site = Site(PLANT)
    site.send(DATA, {"flow": 1}, now=1)
    site.devices.reconnect(now=3)
    site.send(STATUS, "offline", now=3, retained=True)
    assert site.lost == ["pump"]


def test_a_duplicate_counts_once_but_a_repeated_value_is_no_duplicate():
    site = Site(PLANT | {"unique": "n"})
    causes = [site.send(DATA, {"n": n, "flow": 1}, now) for now, n in enumerate([1, 2, 1, 3])]
    assert causes == [[], [], ["duplicate"], []]
    assert site.send(DATA, {"n": 1, "flow": 1}, now=60) == []  # its counter has started again
    assert [site.send(DATA, {"flow": 1}, now=61) for _ in range(2)] == [[], []]


def test_by_the_payloads_clock_late_readings_are_taken_within_the_bound():
    site = Site(PLANT | {"clock": "payload"})
    assert site.stamped(95, now=100) == []
    assert site.stamped(95, now=100) == ["duplicate"]
    assert site.stamped(94, now=100) == ["out_of_order"]
    assert site.stamped(94, now=100, flow=0, heat=7) == []
    assert site.stamped(96, now=107) == ["too_old"]
    assert site.stamped(120, now=107) == ["future"]
    assert site.stamped(109, now=107) == []
    assert [seen[1:] for seen in site.seen] == [
        ({"flow": 95}, 95),
        ({"heat": 7}, 95),
        ({"flow": 109}, 107),
    ]
    assert site.devices.late == 2


@pytest.mark.parametrize("wrong_by", [0, -7200, 86_400])
def test_by_arrival_a_backlog_is_not_the_present_however_wrong_the_devices_clock(wrong_by):
    site = Site(PLANT)
    site.stamped(wrong_by, now=0)
    # Five minutes of readings take a minute to deliver.
    taken = [t for t in range(1, 375) if not site.stamped(wrong_by + t, now=300 + t / 5)]
    assert taken == list(range(363, 375))


@pytest.mark.parametrize("clock", ["arrival", "payload"])
def test_a_change_that_comes_too_late_ends_the_value_that_was_held(clock):
    site = Site(PLANT | {"liveness": "on_change", "clock": clock})
    site.stamped(0, now=0)
    site.stamped(-50, now=100)
    assert not site.lost
    site.stamped(50, now=100)
    assert (len(site.seen), site.lost) == (1, ["pump"])


def test_a_clock_that_is_set_back_costs_max_age_and_one_that_stands_still_nothing():
    site = Site(PLANT)
    site.stamped(0, now=0)
    assert [now for now in range(1, 30) if site.stamped(now - 3600, now)] == list(range(1, 11))
    assert [now for now in range(30, 90) if site.stamped(29 - 3600, now)] == []


def test_a_batch_ends_on_arrival_and_keeps_its_spacing():
    site = Site({"preset": "telegraf"})
    site.send("telegraf/a/m", f"m,host=a v=1 {UNIX}000000000\nm,host=a v=2 {UNIX + 5}000000000", 50)
    assert [seen[1:] for seen in site.seen] == [({"v": 1}, 45), ({"v": 2}, 50)]


def test_a_device_that_expired_or_found_no_room_is_not_remembered():
    site = Site({"preset": "zigbee2mqtt"})
    assert site.send("zigbee2mqtt/surplus", {"temperature": 3}) == ["too_many_sensors"]
    site.send("zigbee2mqtt/v1.2", {"temperature": 3})
    del site.known["v1.2"]
    site.devices.forget("v1%2E2")
    site.known |= {"surplus": {"x"}, "v1.2": {"x"}}  # so that a call of `lose` would show
    site.send("zigbee2mqtt/bridge/state", {"state": "offline"})
    assert not site.lost


def test_a_failed_probe_on_an_on_change_device_voids_its_held_value():
    site = Site({"preset": "esphome", "liveness": "on_change"})
    site.send("kiln/sensor/flue/state", "183.6")
    site.send("kiln/sensor/flue/state", "nan", now=1)
    assert math.isnan(site.seen[-1][1]["flue"])


def test_a_switch_that_goes_back_within_a_second_is_no_duplicate():
    site = Site({"preset": "zigbee2mqtt"})
    for shut in False, True, False, False:
        site.send("zigbee2mqtt/door", {"contact": shut, "last_seen": "2027-01-15T08:00:00Z"})
    assert [readings["contact"] for _, readings, _ in site.seen] == [0, 1, 0]


def test_one_name_under_two_presets_is_refused_and_not_merged():
    site = Site({"preset": "zigbee2mqtt"}, {"preset": "tasmota"})
    site.send("zigbee2mqtt/kitchen", {"contact": True})
    assert site.send("tele/kitchen/SENSOR", {"AM2301": {"Humidity": 50}}) == ["name_clash"]
    site.send("tele/kitchen/LWT", "Offline")
    assert not site.lost
