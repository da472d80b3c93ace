"""Home Assistant's entities, which are named and chosen as the live preset does it."""

import re
from collections.abc import Sequence

from iobt_edge.formats.devices.field_filter import FieldFilter
from iobt_edge.formats.devices.home_assistant import NOT_SENSORS, EntityNames, HomeAssistantDecoder
from iobt_edge.formats.devices.messages import Report
from iobt_edge.protocol import DEFAULT_CHANNEL, split_feature
from iobt_edge.sources import Source

MAX_SILENCE = HomeAssistantDecoder.max_silence
OWN_ENTITY = "the daemon's own entity"
MAX_ID_LENGTH = 300  # characters. An id has at most 255, and the pattern is slow on long text

# Home Assistant's domains. The first kind is never the name of a real sensor; the second may be.
_ENTITY_DOMAINS = frozenset(
    {"sensor", "binary_sensor", "input_boolean", "input_number", "input_select", "input_text"}
    | {"media_player", "device_tracker", "alarm_control_panel"}
)
_COMMON_DOMAINS = frozenset(
    {"switch", "light", "climate", "cover", "fan", "lock", "person", "select", "number", "sun"}
    | {"weather", "vacuum", "humidifier", "water_heater", "valve", "zone", "counter", "group"}
)
_FILTER = FieldFilter(Source(preset="home-assistant"), HomeAssistantDecoder.rules)


def entities_among(names: Sequence[str], certain: bool = False) -> dict[str, str]:
    """The feature for each name that is an entity, which is a sensor of its own.

    >>> entities_among(["light.hall", "sensor.hall", "light.loft"])
    {'light.hall': 'light_hall', 'sensor.hall': 'hall', 'light.loft': 'loft'}
    """
    split = {name: name.split(".", 1) for name in names if "." in name}
    if not certain and not any(domain in _ENTITY_DOMAINS for domain, _ in split.values()):
        return {}
    domains = _ENTITY_DOMAINS | _COMMON_DOMAINS
    found = {name: parts for name, parts in split.items() if certain or parts[0] in domains}
    sensors = EntityNames()
    for parts in found.values():  # a name is final once every entity has been seen
        sensors.name(*parts)
    return {name: sensors.name(*parts) for name, parts in found.items()}


def is_dropdown(name: str) -> bool:
    return name.startswith(("input_select.", "select."))


def is_own(name: str, own_topics: re.Pattern[str] | None) -> bool:
    """Whether the name is one of the daemon's own entities, an attribute of one, or its topic."""
    if not own_topics or len(name) > MAX_ID_LENGTH:
        return False
    topic = "/".join([*name.split(".", 2), "state"][:3])
    return bool(own_topics.fullmatch(topic) or own_topics.fullmatch(name))


def why_not_taken(entity: str, feature: str) -> str | None:
    """Why the daemon would leave the entity out, as it does a battery or an energy meter."""
    if entity.partition(".")[0] in NOT_SENSORS:
        return "not a sensor"
    sensor, channel = split_feature(feature)
    if channel != DEFAULT_CHANNEL:
        return None
    return _FILTER.apply(Report(sensor, {}), {channel: 0}).skipped.get(channel)
