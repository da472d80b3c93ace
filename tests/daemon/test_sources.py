"""A real daemon on a real broker, with devices of several presets."""

import itertools
import json
import random
import time

import pytest

from iobt_edge.features.temporal.names import parent_among
from iobt_edge.formats.devices.sparkplug_schema import Payload
from tests.support.daemon import ROOT

COLD_ROOM = """
[[sources]]
preset = "zigbee2mqtt"

[[sources]]
preset = "tasmota"

[[sources]]
preset = "esphome"

[tasks.core]
label_from = "reference.core"
"""


class ColdRoom:
    """A reference probe at every step, a compressor at every second, a wall at every third."""

    def __init__(self, probe):
        self.reference_works = True
        self._probe = probe
        self._rng = random.Random(0)
        self._steps = itertools.count()

    def hold(self, degrees):
        """Six steps at one temperature. Returns the virtual sensor's last answer."""
        for step in itertools.islice(self._steps, 6):
            near = degrees + self._rng.gauss(0, 0.1)
            if step % 3 == 0:
                self._send("zigbee2mqtt/store/wall", {"temperature": near + 3, "linkquality": step})
            if step % 2 == 0:
                power = {"Power": 900 - 50 * near, "Total": step}
                self._send("tele/compressor/SENSOR", {"ENERGY": power})
            if self.reference_works:
                self._send("reference/sensor/core/state", f"{degrees:.2f}")
            self._probe.publish("delivered", b"")
            answer = after(self._probe, "prediction/core")
        return answer

    def error(self, rounds):
        temperatures = [self._rng.choice([2, 5, 8]) + self._rng.random() for _ in range(rounds)]
        return sum(abs((self.hold(t)["prediction"] or 0) - t) for t in temperatures) / rounds

    def _send(self, topic, payload):
        self._probe.publish(topic, payload, qos=0)


def after(probe, topic):
    now = time.time()
    return probe.wait(f"{ROOT}/{topic}", lambda payload: payload["time"] > now)


def configured(folder, text):
    (folder / "site.toml").write_text(text)
    return "--config", str(folder / "site.toml")


def wait_until_absent(probe, sensor):
    probe.wait(f"{ROOT}/sensor/{sensor}", lambda change: change["state"] == "absent")


@pytest.mark.slow
def test_a_virtual_sensor_on_three_presets_takes_over_from_its_reference(online, probe, tmp_path):
    online(*configured(tmp_path, COLD_ROOM))
    room = ColdRoom(probe)
    room.error(rounds=80)

    room.reference_works = False
    probe.publish("reference/status", "offline", retain=True)
    wait_until_absent(probe, "reference")
    assert room.error(rounds=20) < 0.8  # the best constant would be off by 2
    selection = json.loads(probe.heard[f"{ROOT}/selection/core"][-1])
    features = {feature for member in selection["members"] for feature in member["features"]}
    channels = {"store/wall.temperature", "compressor.ENERGY.Power"}
    assert {parent_among(feature, channels) or feature for feature in features} == channels

    # An on-change device may be silent for a day, so only the will can have done this.
    probe.publish("zigbee2mqtt/bridge/state", {"state": "offline"}, retain=True)
    probe.wait(f"{ROOT}/prediction/core", lambda answer: "store/wall" in answer["distrusted"])


def test_under_a_filter_of_everything_only_live_readings_are_input(online, probe, tmp_path):
    config = """
        [[sources]]
        topic = "#"
        [tasks.default]
        context = "site/mode"
        contexts = ["day", "night"]
    """
    probe.publish("old", {"level": 1}, retain=True)
    probe.publish("site/mode", "dusk", retain=True)
    daemon = online(*configured(tmp_path, config))
    assert any("context refused" in line and "dusk" in line for line in daemon.lines)
    probe.publish("site/mode", "night")
    probe.publish("tank", {"level": 1})
    probe.publish(f"{ROOT}/label/default", "full")
    health = after(probe, "health")
    assert health["taken"] == {"readings": 2, "labels": 1}  # the context's word is a state too
    assert list(health["refused"]["contexts"]) == ["unknown_context"]
    sensors = {topic.partition("/sensor/")[2] for topic in probe.heard if "/sensor/" in topic}
    assert sensors == {"tank", "site/mode"}


def presets(folder, *names):
    return configured(folder, "".join(f'[[sources]]\npreset = "{name}"\n' for name in names))


def wait_until_present(probe, sensor):
    probe.wait(f"{ROOT}/sensor/{sensor}", lambda change: change and change["state"] != "absent")


def states_once_delivered(probe, marker):
    """Each sensor's state, once the daemon has acted on all that was published before."""
    probe.publish(f"{marker}/sensor/x/state", "1")
    wait_until_present(probe, marker)
    after(probe, "prediction/default")
    prefix = f"{ROOT}/sensor/"
    heard = {
        topic: probe.heard[topic][-1] for topic in list(probe.heard) if topic.startswith(prefix)
    }
    return {topic.removeprefix(prefix): json.loads(last)["state"] for topic, last in heard.items()}


def test_after_a_restart_retained_values_serve_and_wills_reach_silent_sensors(
    online, probe, tmp_path
):
    daemon = online(*presets(tmp_path, "zigbee2mqtt", "esphome"))
    probe.publish("zigbee2mqtt/porch", {"lux": 3}, retain=True)
    for gap, name in [(5, "shut"), (50, "open")] * 3:
        probe.publish("door/sensor/gap/state", gap)
        probe.publish(f"{ROOT}/label/default", name)
        after(probe, "prediction/default")
    probe.wait(f"{ROOT}/prediction/default", lambda answer: answer["prediction"] == "open")
    daemon.stop()

    probe.publish("door/sensor/gap/state", 5, retain=True)
    probe.publish("zigbee2mqtt/bridge/state", "offline", retain=True)
    probe.skip(f"{ROOT}/prediction/default")
    daemon.start()
    probe.wait(
        f"{ROOT}/prediction/default",
        lambda answer: (answer["prediction"], answer["distrusted"]) == ("shut", ["porch"]),
    )
    probe.publish("door/sensor/gap/state", "unavailable")
    wait_until_absent(probe, "door")


def test_cached_states_after_home_assistants_birth_revive_nothing(online, probe, tmp_path):
    online(
        *configured(
            tmp_path,
            """
        [[sources]]
        preset = "zigbee2mqtt"
        max_silence = 0.2
        [[sources]]
        preset = "esphome"
        topic = "+/sensor/+/state"
    """,
        )
    )
    probe.publish("zigbee2mqtt/silent", {"lux": 3})
    wait_until_absent(probe, "silent")
    changes = len(probe.heard[f"{ROOT}/sensor/silent"])

    probe.publish("homeassistant/status", "online")
    probe.publish("zigbee2mqtt/silent", {"lux": 3})
    probe.publish("zigbee2mqtt/dead", {"lux": 3, "last_seen": time.time() - 3 * 86_400})
    assert states_once_delivered(probe, "marker").keys() == {"silent", "marker"}
    assert len(probe.heard[f"{ROOT}/sensor/silent"]) == changes


def test_a_sparkplug_node_is_absent_after_a_missed_birth_or_a_bad_value(online, probe, tmp_path):
    def send(kind, *metrics, **fields):
        probe.publish(f"spBv1.0/g/{kind}/n", Payload(metrics=metrics, **fields).SerializeToString())

    def bd_seq(number):
        return {"name": b"bdSeq", "datatype": 4, "long_value": number}

    online(*presets(tmp_path, "sparkplug-b"))
    level, stale = (
        {"alias": 1, "double_value": 2},
        {"keys": [b"Quality"], "values": [{"int_value": 500}]},
    )
    for kind, metric, fields in [
        ("NDATA", level | {"properties": stale}, {"seq": 1}),
        ("NDATA", level, {"seq": 9}),
        ("NDEATH", bd_seq(4), {}),
    ]:
        send("NBIRTH", bd_seq(3), level | {"name": b"Level", "datatype": 10}, seq=0)
        wait_until_present(probe, "g/n")
        send(kind, metric, **fields)
        wait_until_absent(probe, "g/n")
