"""What Home Assistant is told, and when."""

import asyncio
import json
import re

import pytest
from jinja2 import Environment, StrictUndefined
from pydantic import ValidationError
from structlog.testing import capture_logs

from iobt_edge.daemon.alarms.events import AlarmChange, AlarmState
from iobt_edge.daemon.bus import Connected, ControlMessage, SettingsReloaded
from iobt_edge.daemon.ingest.own_entities import own_entity_topics
from iobt_edge.daemon.publish.home_assistant.discovery import (
    MAX_INDICATORS,
    REPEAT_BURST,
    HomeAssistant,
)
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.publish.sensors import SensorPublisher
from iobt_edge.daemon.topics import Topics
from iobt_edge.engine import Engine
from iobt_edge.events import (
    MemberSummary,
    Prediction,
    Selection,
    SensorChange,
    SensorExpiry,
    SiteChange,
)
from iobt_edge.formats.outputs import payload
from iobt_edge.formats.payloads import decode_label
from iobt_edge.mqtt.filters import FilterSet
from iobt_edge.protocol import FaultKind, Label, State, sensor_name
from iobt_edge.settings import Settings
from tests.support.broker import needs_mosquitto
from tests.support.client import retained
from tests.support.daemon import ROOT
from tests.support.gateway import strict_bus
from tests.support.requests import Ctl

FRAME = Prediction(0, 0, "default", None, 0, None, 0, (), "no labels yet")
BIRTH = "homeassistant/status"
SITE = "homeassistant/sensor/iobt-test/site/config"


def indicator(sensor):
    return f"homeassistant/binary_sensor/iobt-test/problem-{sensor}/config"


def changes(state, *sensors):
    return [SensorChange(0, sensor, state, 0, "") for sensor in sensors]


class Home:
    """Discovery, on a fake connection that keeps what a broker would retain."""

    def __init__(self, node="test", restored=(), **settings):
        self.now, self.retained, self.outbox = 0.0, {}, Outbox()
        config, topics = Settings(node=node, **settings), Topics(node, "sensors")
        self.bus, self.labelling, self._node_prefix = strict_bus(), {}, topics.node_prefix
        SensorPublisher(self.bus, Outbox(), topics, passing=list)
        self.engine = Engine(config, journal=True)
        parts = self.bus, self.outbox, self.engine.task
        discovery = HomeAssistant(config, topics, *parts, lambda: self.now)
        discovery.announce()
        self.reserved = FilterSet(discovery.filters)
        self.report(*restored, *(FRAME._replace(task=task) for task in config.tasks))

    async def publish(self, topic, payload, qos, retain):
        assert retain
        if topic.startswith(self._node_prefix):
            self.labelling[topic] = json.loads(payload) if payload else None
            return
        self._sent.append(topic)
        self.retained.pop(topic, None)
        if payload:
            self.retained[topic] = json.loads(payload)

    def report(self, *events):
        """The topics that are published as a result."""
        self._sent = []
        self.bus.publish(*events)
        asyncio.run(self.outbox.flush(self))
        return self._sent

    def receive(self, topic, payload=b"{}", retained=False):
        assert self.reserved.matches(topic)
        return self.report(ControlMessage(topic, payload, retained))

    @property
    def by_name(self):
        return {config["name"]: config for config in self.retained.values()}

    @property
    def sensors(self):
        return {name[:-8] for name in self.by_name if name.endswith(" problem")}


def test_numbers_are_measurements_and_classes_are_text():
    tasks = {"door": {}, "flow": {"label_from": "meter.litres"}}
    entities = Home(tasks=tasks, period=100).by_name
    del entities["site state"], entities["door label"]
    measured = {name for name, each in entities.items() if each.get("state_class") == "measurement"}
    assert entities.keys() - measured == {"door prediction"}
    assert measured == {"door confidence", "flow prediction", "flow confidence"}
    for name, config in entities.items():
        assert config["state_topic"] == f"{ROOT}/prediction/{name.split()[0]}"
        assert config["availability_topic"] == f"{ROOT}/status"
        assert config["expire_after"] == 300
    assert Home().retained.keys() != Home(kind="regression").retained.keys()


def rendered(template, event):
    """What Home Assistant makes of the event's message, or with None of an empty one."""
    jinja = Environment(undefined=StrictUndefined)
    jinja.filters["to_json"] = json.dumps
    if event is None:
        return jinja.from_string(template).render(value="")
    fields = event.payload() if isinstance(event, AlarmChange) else payload(event)
    return jinja.from_string(template).render(value=json.dumps(fields), value_json=fields)


def test_an_alarm_is_on_while_raised_even_if_it_cannot_be_checked():
    home = Home(alarms={"left.open": {"when": "open", "raise_after": 1}})
    config = home.by_name["left.open alarm"]
    assert config["state_topic"] == f"{ROOT}/alarm/left.open"
    alarms = [AlarmChange(2, "a", "t", state, 1, "{{1}}", None, "why") for state in AlarmState]
    shown = [rendered(config["value_template"], alarm) for alarm in [*alarms, None]]
    assert shown == ["ON", "OFF", "None", "None"]
    attributes = [rendered(config["json_attributes_template"], each) for each in (alarms[0], None)]
    expected = {"condition": "{{1}}", "since": 1, "known": False, "reason": "why"}
    assert [*map(json.loads, attributes)] == [expected, {}]
    announcement = "homeassistant/binary_sensor/iobt-test/alarm-left_2eopen/config"
    assert not home.receive(announcement, retained=True)
    assert announcement in home.receive(BIRTH, b"online")


@pytest.mark.parametrize(
    ("state", "kind", "confirmed", "shown"),
    [
        (State.TRUSTED, None, False, "OFF"),
        (State.SUSPECT, None, False, "OFF"),
        (State.SUSPECT, FaultKind.OFFSET, False, "OFF"),
        (State.SUSPECT, FaultKind.STUCK, False, "OFF"),
        (State.SUSPECT, FaultKind.OFFSET, True, "ON"),
        (State.SUSPECT, FaultKind.ERROR_CODE, True, "ON"),
        (State.QUARANTINED, FaultKind.OFFSET, True, "ON"),
        (State.ABSENT, None, False, "ON"),
    ],
)
def test_a_suspect_is_a_problem_only_if_its_fault_is_confirmed(state, kind, confirmed, shown):
    config = Home(restored=changes(State.TRUSTED, "pump")).by_name["pump problem"]
    change = SensorChange(0, "pump", state, 0, "", kind=kind, confirmed=confirmed)
    assert rendered(config["value_template"], change) == shown


def test_a_class_has_since_and_nothing_that_changes_with_each_frame():
    config = Home().by_name["default prediction"]
    first = FRAME._replace(prediction="on", vote="on", since=5, reason=None)
    later = first._replace(time=9, seq=9, vote="off", confidence=0.5)
    for line in first, later:
        assert rendered(config["value_template"], line) == "on"
        attributes = json.loads(rendered(config["json_attributes_template"], line))
        assert attributes == {"reason": None, "since": 5}


@pytest.mark.parametrize(("sensors", "shown"), [([], "familiar"), (["a", "b"], "unfamiliar")])
def test_the_state_of_the_site_is_a_diagnostic_and_no_problem(sensors, shown):
    config, change = Home().retained[SITE], SiteChange(0, tuple(sensors))
    assert (config["entity_category"], config["device_class"]) == ("diagnostic", "enum")
    assert config["state_topic"] == f"{ROOT}/site"
    assert rendered(config["value_template"], change) == shown
    assert shown in config["options"]
    assert json.loads(rendered(config["json_attributes_template"], change)) == {"sensors": sensors}


def test_any_name_gives_a_valid_unique_id_and_stays_out_of_templates():
    names = ["a.b", "a_b", "a b", "a/b", "a-b", "A-b", "a%2Eb", "a_2eb", "a+", "a#", "ü", "u", "~"]
    names += ["{{ 1 / 0 }}", "'\"", "水" * 200, "水" * 199 + "火"]
    configs = {}
    for node in "a.b", "a_b":
        home = Home(node, tasks={"a.b": {}, "a_b": {}, "水": {}})
        home.report(*changes(State.TRUSTED, *map(sensor_name, names)))
        assert home.sensors == set(names)
        assert home.by_name["a# problem"]["state_topic"] == f"iobt/{node}/sensor/a%23"
        configs |= home.retained
    assert len({each["unique_id"] for each in configs.values()}) == 2 * (len(names) + 10)
    assert all(re.fullmatch(r"homeassistant(/[\w-]+){3}/config", t, re.ASCII) for t in configs)

    def templates(configs):
        return {each[key] for each in configs.values() for key in each if key.endswith("template")}

    plain = Home(restored=changes(State.TRUSTED, "plain"))
    assert templates(configs) == templates(plain.retained)


def test_names_that_come_and_go_get_no_entity_and_cause_no_message():
    home, flood = Home(restored=changes(State.ABSENT, "old")), [f"fake{n}" for n in range(2000)]
    assert not home.report(*changes(State.PROBATION, *flood[1:]), *changes(State.ABSENT, *flood))
    assert not home.report(*(SensorExpiry(0, name) for name in flood))
    home.report(*changes(State.PROBATION, "good", "bad"), *changes(State.OFF, "spare"))
    home.report(*changes(State.TRUSTED, "good"), *changes(State.QUARANTINED, "bad"))
    assert not home.report(*changes(State.ABSENT, "good"), *changes(State.PROBATION, "good"))
    assert home.sensors == {"old", "good", "bad", "spare"}


def test_past_the_limit_a_sensor_waits_for_room_unless_a_member_uses_it():
    home, crowd = Home(), [f"s{n}" for n in range(MAX_INDICATORS)]
    with capture_logs() as lines:
        home.report(*changes(State.TRUSTED, *crowd, "gone", "next", "last", "used"))
    assert home.sensors == set(crowd)
    assert lines[0]["sensor"] == "gone"

    member = MemberSummary(("used.value", "new.value"), ("used", "new"), 1)
    home.report(*changes(State.PROBATION, "new"))
    home.report(Selection(0, "default", (member,), 0, None, {}, (), ()))
    assert home.sensors == {*crowd, "used", "new"}
    home.report(*(SensorExpiry(0, name) for name in ["gone", *crowd[:3]]))
    assert home.sensors == {*crowd[3:], "used", "new", "next"}


def test_what_an_earlier_run_announced_is_removed_unless_it_is_still_known():
    known = changes(State.TRUSTED, "kept") + changes(State.PROBATION, "recovering")
    earlier = Home(tasks={"default": {}, "old": {}})
    earlier.report(*changes(State.TRUSTED, "kept", "recovering", "gone"))
    home = Home(restored=known)
    home.retained |= earlier.retained
    for topic in earlier.retained:
        home.receive(topic, retained=True)
    assert home.sensors == {"kept", "recovering"}
    assert {name.split()[0] for name in home.by_name} == {"site", "default", "kept", "recovering"}


def test_a_removal_that_an_outage_swallowed_is_sent_again():
    home = Home(restored=changes(State.TRUSTED, "gone"))
    assert not home.report(Connected())
    home.bus.publish(SensorExpiry(0, "gone"))
    home.outbox.attach(None)
    home.report()
    assert home.sensors == {"gone"}
    home.report(Connected())
    assert not home.sensors


def test_births_are_answered_but_a_flood_of_them_only_once_in_a_while():
    home = Home(restored=changes(State.TRUSTED, "pump"))
    assert not home.receive(BIRTH, b"offline")
    assert not home.receive(BIRTH, b"online", retained=True)
    answers = [home.receive(BIRTH, b"online") for _ in range(100)]
    assert set(answers[0]) == home.retained.keys()
    assert sum(map(bool, answers)) == REPEAT_BURST
    home.now += 3600
    assert set(home.report(FRAME)) == home.retained.keys()
    assert not home.report(FRAME)


def test_only_discovery_topics_are_reserved_under_any_prefix():
    home = Home(home_assistant_prefix="site/ha")
    assert all(topic.startswith(("site/ha/sensor/", "site/ha/select/")) for topic in home.retained)
    assert not any(home.receive(topic) for topic in home.retained)  # an echo starts no loop
    assert home.receive("site/ha/status", b"online")
    for topic in BIRTH, "site/ha/sensor/iobt-other/a/config", "site/ha/sensor/iobt-test/a/state":
        assert not home.reserved.matches(topic)


@pytest.mark.parametrize("prefix", ["", "ha/", "/ha", "ha/#", "+", "$SYS", "ha\n", "a" * 65])
def test_a_prefix_that_is_no_topic_is_refused(prefix):
    with pytest.raises(ValidationError, match="should be a topic"):
        Settings(home_assistant_prefix=prefix)


ODD_CLASSES = [
    "None",
    "unknown",
    "(not labelling)",
    '"x"',
    "{{ 1 / 0 }}",
    "it's \\ 100%",
    "水🙂",
    "1",
]
LABELLING = f"{ROOT}/labelling/default"


def taught(home, *classes):
    for name in classes:
        home.engine.observe("door", {"open": 1})
        home.engine.label("default", Label(name), 0)
    home.report(FRAME)
    return home


def choose(home, option):
    """Do what Home Assistant and the daemon do when an option of the select is chosen."""
    jinja = Environment(undefined=StrictUndefined)
    jinja.filters.update(to_json=json.dumps, from_json=json.loads)
    sent = jinja.from_string(home.by_name["default label"]["command_template"]).render(value=option)
    home.engine.label("default", decode_label(sent.encode()), 0)
    home.report(FRAME)
    return home.labelling[LABELLING]


def test_each_class_has_a_binary_sensor_that_is_on_for_it_alone():
    entities = taught(Home(), *ODD_CLASSES).by_name
    for name in ODD_CLASSES:
        template = entities[f"default is {name}"]["value_template"]
        shown = [rendered(template, FRAME._replace(prediction=each)) for each in ODD_CLASSES]
        assert shown == ["ON" if each == name else "OFF" for each in ODD_CLASSES]
        assert rendered(template, FRAME) == "None"


def test_the_select_labels_until_it_is_changed_and_shows_what_runs():
    home = taught(Home(max_label_duration=5), *ODD_CLASSES)
    stop, *options = home.by_name["default label"]["options"]
    states = [choose(home, option) for option in options]
    assert [state["option"] for state in states] == options
    assert {state["value"] for state in states} == set(home.engine.task("default").classes)
    assert len(options) == len(ODD_CLASSES)
    for time in 1, 10**6:
        home.engine.tick(time)
    home.report(FRAME)
    assert home.labelling[LABELLING] == states[-1]
    assert choose(home, stop) == {"value": None, "option": stop}

    choose(home, "1")
    home.engine.task("default").pause(True)
    home.report(FRAME)
    assert home.labelling[LABELLING]["option"] == stop


def test_entities_follow_the_classes_but_not_through_a_rebuild():
    home = taught(Home(), "a", "b")
    kept, _ = home.engine.take_entries()
    with home.engine.editor.relearning(home.engine.task("default")) as recall:
        assert not home.report(FRAME)
        recall(kept)
    home.report(FRAME)
    assert [name for name in home.by_name if " is " in name] == ["default is a"]
    assert home.by_name["default label"]["options"][1:] == ["a"]


def test_there_is_no_select_where_its_labels_would_be_refused():
    sensor = {"label_from": "mode", "kind": "classification"}
    home = Home(tasks={"default": {}, "mode": sensor, "flow": {"kind": "regression"}})
    assert [name for name in home.by_name if name.endswith("label")] == ["default label"]
    home.report(SettingsReloaded(Settings(signed_labels=True)), FRAME)
    assert ("default label" in home.by_name, home.labelling) == (False, {LABELLING: None})


def test_a_sensor_has_a_button_only_while_commands_need_no_signature():
    pump = changes(State.TRUSTED, "pump")
    home, signed = Home(restored=pump, commands="acl"), Home(restored=pump)
    (button,) = home.retained.keys() - signed.retained.keys()
    assert not home.receive(button, retained=True)
    signed.retained |= home.retained
    signed.receive(button, retained=True)
    home.report(SensorExpiry(0, "pump"))
    assert button not in home.retained | signed.retained


@pytest.mark.parametrize("node", ["home", "Pump-House.2"])
def test_every_entity_is_known_as_our_own_when_its_state_comes_back(node):
    settings = {"alarms": {"left.on": {"when": "a", "raise_after": 1}}, "home_assistant": True}
    home = taught(Home(node, changes(State.TRUSTED, "hall/door"), **settings), "Cooking pasta")
    own = own_entity_topics(Settings(node=node, **settings))
    for config in home.retained.values():
        domain, _, name = config["default_entity_id"].partition(".")
        slug = re.sub("[^a-z0-9]+", "_", name.lower())
        for object_id in slug, f"{slug}_2", f"cellar_{slug}":
            assert own.fullmatch(f"homeassistant/{domain}/{object_id}/state")
    assert own.fullmatch("ha/stream/sensor/renamed_default_prediction/state")
    for other in "sensor/home_temperature", "binary_sensor/home_smoke_alarm", "select/home_mode":
        assert not own.fullmatch(f"homeassistant/{other}/state")


EVERYTHING = """
home_assistant = true
[[sources]]
topic = "#"
"""


@needs_mosquitto
def test_a_daemon_announces_repeats_and_removes(online, broker, probe, tmp_path):
    config = tmp_path / "site.toml"
    config.write_text(f'commands = "acl"{EVERYTHING}[tasks.door]\n[tasks.old]')
    daemon = online("--config", str(config))
    ctl = Ctl("--broker", broker.url, "--node", "test", "--state-dir", daemon.state_dir)
    door, old = (
        f"homeassistant/sensor/iobt-test/classification-{task}/config" for task in ("door", "old")
    )
    announced = probe.wait(door)
    assert probe.wait(announced["state_topic"])["prediction"] is None
    assert probe.wait(old)

    for reading in range(2000):
        for sensor in "pump", "fan":
            probe.publish(sensor, {"level": reading % 7})
        probe.skip(announced["state_topic"])
        probe.wait(announced["state_topic"])
        if probe.heard[indicator("pump")] and probe.heard[indicator("fan")]:
            break
    probe.wait(probe.wait(indicator("pump"))["state_topic"], lambda each: each["state"] == "absent")

    probe.skip(door)
    probe.publish(BIRTH, "online")
    assert probe.wait(door) == announced
    button = probe.wait("homeassistant/button/iobt-test/release-pump/config")
    ctl("quarantine", "pump")
    probe.publish(button["command_topic"], button["payload_press"])
    assert probe.wait(f"{ROOT}/response/release")["result"]["decision"] is None
    ctl("forget-sensor", "fan")
    probe.wait(indicator("fan"), lambda config: config is None)
    assert [each["sensor"] for each in ctl("sensors")] == ["pump"]  # no announcement is a sensor

    assert daemon.stop() == 0
    config.write_text(EVERYTHING + "[tasks.door]")
    daemon.start()
    probe.wait(old, lambda config: config is None)
    probe.wait(f"{ROOT}/labelling/old", lambda state: state is None)
    select = "homeassistant/select/iobt-test/label-door/config"
    kept = retained(broker.port, "homeassistant/#")
    assert kept == {
        SITE,
        door,
        door.replace("classification", "confidence"),
        indicator("pump"),
        select,
    }
