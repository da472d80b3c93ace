"""The site, tasks, alarms and sensors as Home Assistant's entities, reading our usual topics.

Templates are constants, so that a name chosen by a user cannot inject template code. The one that
needs a class's name has it as a literal in which all but ASCII letters and digits are escaped.
"""

import json
import math
import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from iobt_edge.daemon.problems import PROBLEM_STATES
from iobt_edge.daemon.topics import RELEASE_BUTTON, Topics
from iobt_edge.formats.payloads import UNTIL_CHANGED
from iobt_edge.protocol import Kind
from iobt_edge.settings import Settings

PROGRAM = "iobt-edge"
STALE_FRAMES, STALE_SECONDS = 3, 60  # a prediction expires once it is older than both

# A null renders as None, which Home Assistant shows as unknown. A class that is spelt like one of
# its reserved words is put in quotes.
CLASS = (
    "{% set name = value_json.prediction %}"
    "{{ name | to_json if name in ['None', 'unknown', 'unavailable'] else name }}"
)
NUMBER = "{{ value_json.prediction }}"
PERCENT = "{{ (100 * value_json.confidence) | round | int }}"
# The recorder writes a row whenever an attribute changes, so `vote` is not one.
NUMBER_ATTRIBUTES = "{{ {'reason': value_json.get('reason')} | to_json }}"
CLASS_ATTRIBUTES = (
    "{{ {'reason': value_json.get('reason'), 'since': value_json.get('since')} | to_json }}"
)
# A forgotten sensor's topic is emptied just before its entity is removed.
PROBLEM = (
    "{% if not value %}None"
    f"{{% elif value_json.state in {[state.value for state in PROBLEM_STATES]} %}}ON"
    "{% elif value_json.get('confirmed') %}ON"
    "{% else %}OFF{% endif %}"
)
SENSOR_ATTRIBUTES = (  # Home Assistant drops an attribute that is called "state"
    "{{ ({'sensor_state': value_json.state, 'trust': value_json.trust, 'reason': value_json.reason}"
    " if value else {}) | to_json }}"
)
# So is the topic of an alarm that has left the config.
ALARM = "{{ {'raised': 'ON', 'clear': 'OFF'}.get(value_json.state) if value else None }}"
ALARM_ATTRIBUTES = (
    "{{ ({'condition': value_json.condition, 'since': value_json.since,"
    " 'known': value_json.known, 'reason': value_json.reason} if value else {}) | to_json }}"
)
SITE_ATTRIBUTES = "{{ {'sensors': value_json.sensors} | to_json }}"
IS_CLASS = (
    "{%% if value_json.prediction is none %%}None"
    "{%% elif value_json.prediction == '%s' %%}ON{%% else %%}OFF{%% endif %%}"
)

NOT_LABELLING = "(not labelling)"  # the select's option that stops a label
OPTION = "{{ value_json.option if value else None }}"
LABEL = (  # the reverse of `option_for`
    "{% set name = value | from_json if value.startswith('\"') else value %}"
    f"{{{{ ({{'value': None}} if value == '{NOT_LABELLING}'"
    f" else {{'value': name, 'for': '{UNTIL_CHANGED}'}}) | to_json }}}}"
)

Config = dict[str, Any]


def as_id(name: str) -> str:
    """Escape a name to the characters that discovery allows. Ids are unique, and lack `__`."""
    return re.sub(r"[^A-Za-z0-9-]", lambda other: "_" + other[0].encode().hex("_"), name)


def option_for(name: str | None) -> str:
    """A class as an option of the select. It is in quotes if it could mean something else."""
    if name is None:
        return NOT_LABELLING
    is_reserved = name.lower() in ("none", "unknown", "unavailable", NOT_LABELLING)
    return json.dumps(name, ensure_ascii=False) if is_reserved or name.startswith('"') else name


def _escaped(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", lambda other: f"\\U{ord(other[0]):08x}", name)


def _button(sensor: str) -> tuple[str, str]:
    return "button", f"release-{as_id(sensor)}"


def _indicator(sensor: str) -> tuple[str, str]:
    return "binary_sensor", f"problem-{as_id(sensor)}"


class Entities:
    """Builds each entity's discovery topic and config."""

    def __init__(self, settings: Settings, topics: Topics) -> None:
        self._settings, self._topics = settings, topics
        self._node = f"iobt-{as_id(topics.node)}"
        self.filter = self._topic("+", "+")
        software = {"sw_version": version(PROGRAM)}
        device = {"identifiers": [self._node], "name": topics.node, "model": PROGRAM}
        self._shared = {
            "device": device | software,
            "origin": {"name": PROGRAM} | software,
            "availability_topic": topics.status,
            "availability_template": "{{ value_json.state }}",
        }

    def of_site(self) -> tuple[str, Config]:
        """It is not of the class `problem`, since an unfamiliar state is no fault."""
        state = {
            "name": "site state",
            "device_class": "enum",
            "options": ["familiar", "unfamiliar"],
            "entity_category": "diagnostic",
            "state_topic": self._topics.site,
            "value_template": "{{ value_json.state }}",
            "json_attributes_topic": self._topics.site,
            "json_attributes_template": SITE_ATTRIBUTES,
        }
        return self._entity("sensor", "site", state)

    def of_task(self, task: str) -> list[tuple[str, Config]]:
        """The kind is part of the id, since an entity's history cannot mix classes and numbers."""
        kind, source = self._settings.kind_of(task), self._topics.prediction(task)
        live = self._live(task)
        numeric = {"value_template": NUMBER, "state_class": "measurement"}
        prediction = {"name": f"{task} prediction", "json_attributes_topic": source}
        if kind is Kind.REGRESSION:
            prediction |= numeric | {"json_attributes_template": NUMBER_ATTRIBUTES}
        else:
            prediction |= {"value_template": CLASS, "json_attributes_template": CLASS_ATTRIBUTES}
        confidence = {
            "name": f"{task} confidence",
            "value_template": PERCENT,
            "unit_of_measurement": "%",
            "state_class": "measurement",
        }
        return [
            self._entity("sensor", f"{kind}-{as_id(task)}", live | prediction),
            self._entity("sensor", f"confidence-{as_id(task)}", live | confidence),
        ]

    def of_class(self, task: str, name: str) -> tuple[str, Config]:
        state = {"name": f"{task} is {name}", "value_template": IS_CLASS % _escaped(name)}
        object_id = f"class-{as_id(f'{task}/{name}')}"
        return self._entity("binary_sensor", object_id, self._live(task) | state)

    def of_labelling(self, task: str, classes: Iterable[str]) -> tuple[str, Config]:
        select = {
            "name": f"{task} label",
            "options": [NOT_LABELLING, *map(option_for, sorted(classes, key=str.casefold))],
            "state_topic": self._topics.labelling(task),
            "value_template": OPTION,
            "command_topic": self._topics.label_prefix + task,
            "command_template": LABEL,
            "qos": 1,
        }
        return self._entity("select", f"label-{as_id(task)}", select)

    def of_alarm(self, alarm: str) -> tuple[str, Config]:
        source = self._topics.alarm(alarm)
        problem = {
            "name": f"{alarm} alarm",
            "device_class": "problem",
            "state_topic": source,
            "value_template": ALARM,
            "json_attributes_topic": source,
            "json_attributes_template": ALARM_ATTRIBUTES,
        }
        return self._entity("binary_sensor", f"alarm-{as_id(alarm)}", problem)

    def of_sensor(self, sensor: str) -> list[tuple[str, Config]]:
        """Its indicator; and a button, unless commands need a signature."""
        source = self._topics.sensor(sensor)
        problem = {
            "name": f"{unquote(sensor)} problem",
            "device_class": "problem",
            "entity_category": "diagnostic",
            "state_topic": source,
            "value_template": PROBLEM,
            "json_attributes_topic": source,
            "json_attributes_template": SENSOR_ATTRIBUTES,
        }
        button = {
            "name": f"{unquote(sensor)} release",
            "entity_category": "config",
            "command_topic": self._topics.request_prefix + RELEASE_BUTTON,
            "payload_press": json.dumps({"sensor": sensor}),
        }
        entities = [
            self._entity(*_indicator(sensor), problem),
            self._entity(*_button(sensor), button),
        ]
        return entities if self._settings.commands == "acl" else entities[:1]

    def sensor_topic(self, sensor: str) -> str:
        return self._topic(*_indicator(sensor))

    def indicator_beside(self, topic: str) -> str:
        """For the discovery topic of a sensor's button, that of its indicator. Else the topic."""
        button, indicator = (
            self._topic(*f("")).removesuffix("/config") for f in (_button, _indicator)
        )
        return indicator + topic.removeprefix(button) if topic.startswith(button) else topic

    def _live(self, task: str) -> Config:
        lifetime = max(math.ceil(STALE_FRAMES * self._settings.period), STALE_SECONDS)
        return {"state_topic": self._topics.prediction(task), "expire_after": lifetime}

    def _entity(self, component: str, object_id: str, fields: Config) -> tuple[str, Config]:
        """The id is the usual one, but asked for, so that `own_entity_topics` can rely on it."""
        entity_id = f"{component}.{self._topics.node} {fields['name']}"
        ids = {"unique_id": f"{self._node}__{object_id}", "default_entity_id": entity_id}
        config = fields | ids | self._shared
        return self._topic(component, object_id), config

    def _topic(self, component: str, object_id: str) -> str:
        return f"{self._settings.home_assistant_prefix}/{component}/{self._node}/{object_id}/config"
