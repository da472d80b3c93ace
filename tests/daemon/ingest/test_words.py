"""Text states, from messages to the engine's features."""

import random

import numpy as np
import pytest

from iobt_edge.settings import Settings

ZIGBEE, HOME = {"preset": "zigbee2mqtt"}, {"preset": "home-assistant"}
VALVE, STATUS = "zigbee2mqtt/v", "homeassistant/status"


def state(entity):
    return f"homeassistant/{entity.replace('.', '/')}/state"


def test_words_come_back_after_a_restart(site_with):
    site = site_with(ZIGBEE)
    site.send(VALVE, {"mode": "off", "door": "closed", "temp": 20})
    assert site.held() == {"v.mode": 0, "v.door": 0, "v.temp": 20}
    site.send(VALVE, {"mode": "heat", "door": "open", "temp": "ERR"})
    assert site.held() == {"v.mode=off": 0, "v.mode=heat": 1, "v.door": 1}
    site.restart()
    site.send(VALVE, {"mode": "Cool", "door": "jammed"})
    assert site.held() == {"v.mode=off": 0, "v.mode=heat": 0, "v.mode=Cool": 1, "v.door=jammed": 1}
    site.restart()
    site.send(VALVE, {"mode": "OFF", "door": None}, retained=True)
    assert site.held() == {"v.mode=off": 1, "v.mode=heat": 0, "v.mode=Cool": 0}


def test_a_word_without_room_does_not_block_the_known_ones(site_with):
    site = site_with(ZIGBEE, max_features=2)
    causes = [site.send(VALVE, {"mode": word}) for word in ("a", "b", "c", "a")]
    assert causes == [[], [], ["too_many_features"], []]
    assert site.held() == {"v.mode=a": 1, "v.mode=b": 0}


def test_an_identifier_is_left_out(site_with):
    site = site_with(ZIGBEE)
    for number in range(100):
        site.send(VALVE, {"job": f"job{number}", "temp": 20})
        site.run(1)
    assert site.held() == {"v.temp": 20}


@pytest.mark.parametrize(
    ("source", "topic"), [(ZIGBEE, VALVE), ({"preset": "native"}, "sensors/v")]
)
def test_a_press_lasts_one_frame_and_a_retained_one_is_over(site_with, source, topic):
    site, seen = site_with(source), []
    for pressed in True, False, True, True, False:
        if pressed:
            site.send(topic, {"action": "single"})
        site.now += 1
        site.engine.tick(site.now)
        frame = site.engine.past.read(np.array(site.engine.past.recent()[-1:]))
        seen.append(frame.in_columns(["v.action=single"]))
        site.devices.end_events(site.now)
    assert [values.item() for values in seen] == [1, 0, 1, 1, 0]
    site.reconnect()
    site.send(topic, {"action": "single"}, retained=True)
    assert site.held() == {"v.action=single": 0}


def test_entities_go_with_home_assistant_and_come_back_with_it(site_with):
    site = site_with(HOME)
    site.send(state("sensor.deleted"), "1", retained=True)
    for entity, value in ("binary_sensor.bed", "on"), ("sensor.loft", 18), ("select.mode", "Off"):
        site.send(state(entity), value)
    site.send(state("sensor.loft"), "unavailable")
    before = site.held()
    assert before == {"bed.value": 1, "mode.value=Off": 1}
    assert site.engine.reporting_modes()["bed"].max_silence == 7 * 86_400
    site.send(STATUS, "offline")
    assert site.held() == {}
    site.send(STATUS, "online")
    assert site.held() == before


@pytest.mark.parametrize("source", [HOME, {"preset": "esphome"}, {"topic": "#"}])
def test_no_source_takes_our_own_entities(site_with, source):
    site = site_with(source)
    site.devices.exclude_own_entities(Settings(node="hall"))
    site.send(state("sensor.hall_default_confidence"), 90)
    site.send(state("sensor.hall_light"), 5)
    assert list(site.held().values()) == [5]


def test_a_dropdown_teaches_its_words_and_is_no_input(site_with):
    task = {"label_from": "doing", "kind": "classification"}
    site = site_with(HOME, tasks={"default": task, "number": {"label_from": "doing"}})
    for word, tv in [("Off", "off"), ("Film night", "playing"), ("St. Anne", "idle")] * 3:
        site.send(state("input_select.doing"), word)
        site.send(state("media_player.tv"), tv)
        site.run(40)
    site.send(state("input_select.doing"), "None")
    site.send(state("media_player.tv"), "playing")
    site.run(20)
    assert site.engine.task("default").classes == ["Off", "Film night", "St. Anne"]
    assert site.engine.prediction().prediction == "Film night"
    assert {s for m in site.engine.selection("default").members for s in m.sensors} == {"tv"}
    assert 'kind = "classification"' in site.engine.prediction("number").reason


def test_trust_leaves_states_alone(site_with):
    site, rng = (
        site_with({"preset": "native"}, ranges={"*": (-50, 50), "mode.*": (5, 9)}),
        random.Random(0),
    )
    for frame in range(900):
        level = frame // 10 % 2
        for sensor in "abcd":
            site.send(f"sensors/{sensor}", rng.gauss(level, 0.1))
        site.send("sensors/mode", ["low", "high"][level] if frame < 600 else "away")
        site.run(1)
        states = {change.sensor: change.state for change, _ in site.engine.sensors()}
        assert states["mode"] in ("probation", "trusted")
