"""Zigbee2MQTT's republished states, with and without `last_seen` and availability."""

import pytest

DOOR, BRIDGE, HOME_ASSISTANT = (
    "zigbee2mqtt/door",
    "zigbee2mqtt/bridge/state",
    "homeassistant/status",
)
OPEN, DAY = {"door.gap": 9}, 86_400


@pytest.fixture
def site(site_with):
    """A device lives for 100 frames."""
    return site_with({"preset": "zigbee2mqtt", "max_silence": 1000}, period=10)


@pytest.fixture(params=["with last_seen", "without"])
def state(request, site):
    """Makes the state that the door would report now."""
    stamped = request.param != "without"
    return lambda gap=9: {"gap": gap} | ({"last_seen": site.unix} if stamped else {})


def republish(site, cause, cached):
    site.send(cause, "online")
    site.run(3 if cause == HOME_ASSISTANT else 0)
    site.send(DOOR, cached)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("cause", [BRIDGE, HOME_ASSISTANT])
def test_a_cached_state_neither_extends_a_life_nor_ends_a_silence(site, state, cause, restart):
    site.send(DOOR, cached := state())
    site.run(80)
    if restart:
        site.restart()
    site.send(f"{DOOR}/availability", "online")
    republish(site, cause, cached)
    assert site.held() == OPEN
    site.run(22)
    assert site.held() == {}
    site.run(60)  # after a restart, no sensor is called absent before that
    republish(site, cause, cached)
    assert (site.held(), site.absent()) == ({}, {"door"})
    site.send(DOOR, state(gap=2))
    assert site.held() == {"door.gap": 2}


@pytest.mark.parametrize("restart", [False, True])
def test_an_offline_device_stays_absent_whenever_its_state_is_republished(site, state, restart):
    site.send(DOOR, cached := state())
    site.run(1)
    if restart:
        site.restart()
    site.send(f"{DOOR}/availability", "offline", retained=restart)
    for _ in range(2):
        site.run(1)
        site.send(DOOR, cached)
        assert (site.held(), site.absent()) == ({}, {"door"})
    site.send(f"{DOOR}/availability", "online")
    site.send(DOOR, state())
    assert site.held() == OPEN


def test_a_change_that_we_missed_does_not_make_a_cached_state_look_live(site):
    site.send(DOOR, {"gap": 9})
    site.reconnect()
    site.send(f"{DOOR}/availability", "offline", retained=True)
    republish(site, HOME_ASSISTANT, {"gap": 2})
    assert site.held() == {}


@pytest.mark.parametrize("frames", [2, 50])
def test_a_device_comes_back_with_its_bridge_for_the_rest_of_its_life(site, state, frames):
    site.send(DOOR, cached := state())
    site.run(frames)
    site.send(BRIDGE, "offline")
    assert site.held() == {}
    republish(site, BRIDGE, cached)
    site.run(95 - frames)
    assert site.held() == OPEN
    site.run(10)
    assert site.absent() == {"door"}


def test_a_report_that_repeats_its_values_is_a_sign_of_life(site, state):
    for _ in range(3):
        site.send(DOOR, state())
        site.run(80)
    assert not site.ever_absent


def test_a_change_that_the_bridge_makes_after_a_timeout_is_taken(site):
    site.send(DOOR, {"occupancy": True, "last_seen": (seen := site.unix)})
    site.run(9)
    site.send(DOOR, {"occupancy": False, "last_seen": seen})
    assert site.held() == {"door.occupancy": 0}


@pytest.mark.parametrize("age", [500, 3 * DAY])
def test_a_first_message_with_an_old_last_seen_makes_no_sensor(site, age):
    assert site.send(DOOR, {"gap": 9, "last_seen": site.unix - age}) == ["retained"]
    site.run(1)
    assert not site.engine.sensors()


@pytest.mark.parametrize(("wrong_by", "first"), [(-3 * DAY, ["retained"]), (3 * DAY, [])])
def test_a_bridge_whose_clock_is_wrong_costs_at_most_one_report(site, wrong_by, first):
    causes = []
    for topic in DOOR, DOOR, "zigbee2mqtt/hatch":
        causes.append(site.send(topic, {"gap": 9, "last_seen": site.unix + wrong_by}))
        site.run(10)
    assert causes == [first, [], []]
    assert site.send("zigbee2mqtt/dead", {"gap": 9, "last_seen": site.unix + wrong_by - DAY})
