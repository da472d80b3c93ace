"""MQTT Statestream, and the rules that go by a sensor's name."""

from itertools import permutations

import pytest

from iobt_edge.formats.devices.messages import Ignored, Report
from iobt_edge.sources import Source


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("door_battery", False),
        ("phone_battery_level", False),
        ("plug_energy", False),
        ("plug_energy_2", False),
        ("plug_rssi", False),
        ("plug_energy_power", True),
        ("radar_moving_energy", True),
        ("loft_temp_f", True),
    ],
)
def test_a_bare_value_is_judged_by_its_sensors_name(listen, name, taken):
    topic = f"homeassistant/sensor/{name}/state"
    assert isinstance(listen(preset="home-assistant")(topic, "5"), Report) == taken
    assert listen(preset="home-assistant", take=name)(topic, "5").readings == {"value": 5}
    assert bool(listen(topic="a/#")(f"a/hall/{name}", "5").readings) == taken
    assert listen(topic="a/#")(f"a/{name}", {"lux": 5}).readings == {"lux": 5}


def test_entities_that_share_an_id_get_the_same_names_in_any_order(listen):
    for domains in permutations(["remote", "media_player", "sensor"]):
        hear = listen(preset="home-assistant")
        names = {d: hear(f"homeassistant/{d}/tv/state", "on").sensor for d in domains * 2}
        assert names == {"sensor": "tv", "remote": "remote_tv", "media_player": "media_player_tv"}


def test_another_base_and_what_is_not_a_state(listen):
    assert Source(preset="home-assistant", base="ha/out/").filters == ("ha/out/+/+/state",)
    for keys in {"base": "ha/out"}, {"topic": "ha/out/#"}:
        hear = listen(preset="home-assistant", **keys)
        assert hear("ha/out/person/ann/state", "not_home").words == {"value": "not_home"}
        for topic in "person/ann/latitude", "automation/lights/state", "sensor/n/x/config":
            assert isinstance(hear(f"ha/out/{topic}", "1"), Ignored)
