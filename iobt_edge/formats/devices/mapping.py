"""A configurable decoder from topics and JSON paths to sensors, for presets and custom sources."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from iobt_edge.formats.devices.decoder import UNKNOWN_TOPIC, Decoder, LruDict, by_channel
from iobt_edge.formats.devices.field_filter import (
    CLOCK,
    DEFAULT_RULES,
    ID,
    Rule,
    is_unavailable,
    take_rate,
)
from iobt_edge.formats.devices.messages import (
    Decoded,
    Ignored,
    Presence,
    Report,
    Unavailable,
    with_key,
)
from iobt_edge.formats.payloads import as_number, as_time, check_records, parse
from iobt_edge.protocol import Refusal, check_name
from iobt_edge.sources import FIELD, NAMED_LEVEL, Liveness, Source, level_names, topic_filter

Levels = dict[str, str]  # the values of a topic's named levels

_ONLINE_WORDS = {"online": True, "connected": True, "offline": False, "disconnected": False}


@dataclass(frozen=True)
class DataRoute:
    """Messages on `topic` carry readings. A level named `channel` prefixes the channel names."""

    topic: str
    name: str = "{name}"  # template, like `via`, filled from topic levels or else the payload
    via: str | None = None
    root: str | None = None  # this and the next four are paths from the top of the payload
    time: str | None = None
    unique: str | None = None
    rate: str | None = None
    sleeps: str | None = None  # the value here is non-zero if the device sleeps by design
    allow_empty: bool = True  # a message without readings still shows that the sensor is alive
    no_root: str = "not in this message"  # the reason given when `root` is missing
    not_a_map: Ignored | None = None  # if set, a payload that is not a map is ignored
    relayed: str | None = None  # the path of a map, by name, of other devices' changes


@dataclass(frozen=True)
class OnlineRoute:
    """Messages on `topic` say whether a sensor, or a bridge, is online."""

    topic: str
    name: str = "{name}"
    bridge: bool = False


@dataclass(frozen=True)
class IgnoreRoute:
    topic: str
    ignored: Ignored


Route = DataRoute | OnlineRoute | IgnoreRoute


@dataclass(frozen=True)
class TopicMapping:
    """The first matching route reads a message. `#` and `{name...}` may be at any level."""

    routes: tuple[Route, ...]
    liveness: Liveness = Liveness.PERIODIC
    rules: tuple[Rule, ...] = ()  # in addition to DEFAULT_RULES
    interval: float | None = None  # this and the next are as in `Decoder`
    caching_bridge: str | None = None


def custom_mapping(source: Source) -> TopicMapping:
    """The mapping that the keys of a source without a preset describe."""
    topic = _name_levels(source.topic or "")
    levels = [f"{{{name}}}" for name in level_names(topic) if name != "channel"]
    name = source.name or "/".join(levels) or NAMED_LEVEL.sub("", topic).strip("/")
    routes: list[Route] = []
    via = None
    if source.online:
        online = _name_levels(source.online)
        if not set(FIELD.findall(name)) <= set(level_names(online)):
            via = online.replace("...}", "}")  # one topic covers several sensors: it is a bridge
        routes.append(OnlineRoute(online, via or name, bridge=via is not None))
    routes.append(DataRoute(topic, name, via, source.root, source.time, source.unique, source.rate))
    return TopicMapping(tuple(routes))


class MappingDecoder(Decoder):
    def __init__(self, source: Source, mapping: TopicMapping) -> None:
        self.liveness, self.rules = mapping.liveness, (*mapping.rules, *DEFAULT_RULES)
        self.interval, self.caching_bridge = mapping.interval, mapping.caching_bridge
        super().__init__(source)
        self._routes = [(*_compile(route.topic), route) for route in mapping.routes]
        self._sleeping: LruDict[str, None] = LruDict()

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        for pattern, names, route in self._routes:
            if match := pattern.fullmatch(f"/{topic}"):
                levels = dict(zip(names, match.groups(), strict=True))
                if isinstance(route, IgnoreRoute):
                    return [route.ignored]
                message = parse(payload)
                if isinstance(route, DataRoute):
                    if isinstance(relayed := _value_at(message, route.relayed), dict):
                        return self._read_relayed(_fill(route.name, levels, message), relayed)
                    return [self._read(route, levels, message)]
                name, online = _fill(route.name, levels, None), is_online(message)
                if route.bridge:
                    return [Presence(name, online)]
                return [self._presence(name, online, asleep=name in self._sleeping)]
        return [UNKNOWN_TOPIC]

    def _read(self, route: DataRoute, levels: Levels, message: Any) -> Decoded:
        sensor = _fill(route.name, levels, message)
        via = _fill(route.via, levels, message) if route.via else None
        report = self._report(sensor, as_time(_value_at(message, route.time)), via)
        if as_number(_value_at(message, route.sleeps)) and self.source.liveness is None:
            self._sleeping[sensor] = None
        if sensor in self._sleeping:
            report.liveness = Liveness.SLEEPING

        body = _value_at(message, route.root) if route.root else message
        prefix = levels.get("channel", "")
        if not prefix and (is_unavailable(message) or is_unavailable(body)):
            return Unavailable(sensor)
        if route.not_a_map and not isinstance(message, dict):
            return route.not_a_map
        if route.root and body is None:
            report.skipped[route.root] = route.no_root
        else:
            report.separate_channels = bool(prefix) and not isinstance(body, dict)
            values = by_channel(body, prefix)
            if route.rate and (rate := _value_at(message, route.rate)) is not None:
                path = _channel(route, prefix, route.rate)
                block = values | {path: rate}  # the rate may lie outside the root
                report.rate = take_rate(block, path)
                values = values if report.rate is None else block
            self._fields.apply(report, values, _metadata_channels(route, levels))
        if report.is_empty() and not route.allow_empty:
            return no_readings(report)
        return with_key(report, _value_at(message, route.unique))

    def _read_relayed(self, bridge: str, devices: dict[str, Any]) -> list[Decoded]:
        """Each device is a sensor of its own, which reports on change through the bridge."""
        check_records(len(devices))
        reports: list[Decoded] = []
        for name, changes in devices.items():
            report = self._report(f"{bridge}/{name}", via=bridge)
            report.liveness = self.source.liveness or Liveness.ON_CHANGE
            self._fields.apply(report, by_channel(changes, ""))
            reports.append(no_readings(report) if report.is_empty() else report)
        return reports or [Ignored("the message names no device")]


def no_readings(report: Report) -> Ignored:
    return Ignored(f"no readings, only: {', '.join(sorted(set(report.skipped.values())))}")


def _name_levels(topic: str) -> str:
    """Replace each + and # by a numbered level: `a/+/#` becomes `a/{1}/{2...}`."""
    names = iter(level_names(topic))
    forms = {"+": "{%s}", "#": "{%s...}"}
    return "/".join(
        forms[wildcard] % next(names) if (wildcard := topic_filter(level)) in forms else level
        for level in topic.split("/")
    )


def _compile(topic: str) -> tuple[re.Pattern[str], list[str]]:
    """A regex that matches `"/" + topic`, and the level name of each of its groups."""
    pattern, names = "", []
    for level in topic.split("/"):
        if named := NAMED_LEVEL.fullmatch(level):
            names.append(named[1])
            pattern += "/(.+)" if named[2] else "/([^/]*)"
        else:
            pattern += {"#": "(?:/.*)?", "+": "/[^/]*"}.get(level, f"/{re.escape(level)}")
    return re.compile(pattern), names


def _value_at(message: Any, path: str | None) -> Any:
    if path is None:
        return None
    if isinstance(message, dict) and path in message:  # a key may have a dot in it
        return message[path]
    for key in path.split("."):
        message = message.get(key) if isinstance(message, dict) else None
    return message


def _channel(route: DataRoute, prefix: str, path: str) -> str:
    """The channel name that the value at `path` would have."""
    path = path.removeprefix(f"{route.root}.") if route.root else path
    return f"{prefix.replace('/', '.')}.{path}" if prefix else path


def _metadata_channels(route: DataRoute, levels: Levels) -> dict[str, str]:
    uses = {path: ID for path in [*FIELD.findall(route.name), route.unique] if path not in levels}
    return {
        _channel(route, levels.get("channel", ""), path): why
        for path, why in (uses | {route.time: CLOCK}).items()
        if path and (not route.root or path.startswith(f"{route.root}."))
    }


def fill_name(template: str, fields: Mapping[str, object]) -> str:
    """Fill a name template. A level whose field is missing is dropped; refuse if all are."""
    known = {key: str(value) for key, value in fields.items() if type(value) in (str, int, float)}
    kept = [level for level in template.split("/") if known.keys() >= set(FIELD.findall(level))]
    if FIELD.search(template) and not any(map(FIELD.search, kept)):
        raise Refusal("no_name", f"the message has none of the fields in the name {template}")
    name = FIELD.sub(lambda field: known[field[1]], "/".join(kept))
    check_name("the sensor", name)
    return name


def _fill(template: str, levels: Levels, message: Any) -> str:
    fields = FIELD.findall(template)
    return fill_name(template, {key: levels.get(key, _value_at(message, key)) for key in fields})


def is_online(message: Any) -> bool:
    if isinstance(message, dict):
        message = next((message[k] for k in ("state", "status", "online") if k in message), None)
    if isinstance(message, str) and message.lower() in _ONLINE_WORDS:
        return _ONLINE_WORDS[message.lower()]
    if (number := as_number(message)) not in (0, 1):
        raise Refusal("malformed", "an online topic takes online or offline, true or false, 1 or 0")
    return number == 1
