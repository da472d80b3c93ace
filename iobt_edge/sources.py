"""The `[[sources]]` of a config: which topics to listen to, and how to read them."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

# The topics on which each preset's devices publish by default.
PRESETS: dict[str, tuple[str, ...]] = {
    "native": ("sensors/#",),
    "zigbee2mqtt": ("zigbee2mqtt/#",),
    "tasmota": ("tele/+/+",),
    "esphome": ("+/sensor/+/state", "+/binary_sensor/+/state", "+/switch/+/state", "+/status"),
    "shelly-gen2": ("+/events/rpc", "+/online"),
    "rtl_433": ("rtl_433/+/events", "rtl_433/+/availability"),
    "openmqttgateway": ("home/+/BTtoMQTT/#", "home/+/LWT"),
    "things-stack-v3": ("v3/+/devices/+/up",),
    "chirpstack-v4": ("application/+/device/+/event/up",),
    "homie-4": ("homie/#",),
    "home-assistant": ("homeassistant/+/+/state",),
    "senml": (),
    "telegraf": ("telegraf/#",),
    "sparkplug-b": ("spBv1.0/#",),
    "iobt-edge": ("iobt/+/prediction/+", "iobt/+/status", "iobt/+/link"),
}
HOME_ASSISTANT_STATUS = "homeassistant/status"  # its birth and its last will
CUSTOM_MAPPING = "mapping"  # the `preset` of a source that describes its own format

# Keys that apply only to some presets.
_ONLY_FOR = {
    "name": (CUSTOM_MAPPING, "telegraf"),
    "root": (CUSTOM_MAPPING,),
    "time": (CUSTOM_MAPPING, "native"),
    "unique": (CUSTOM_MAPPING,),
    "rate": (CUSTOM_MAPPING, "native"),
    "online": (CUSTOM_MAPPING,),
    "base": ("native", "zigbee2mqtt", "homie-4", "home-assistant"),
    "rebirth": ("sparkplug-b",),
}

FIELD = re.compile(r"\{([^{}]+)\}")  # a placeholder in a sensor's name template
NAMED_LEVEL = re.compile(r"\{(\w+)(\.\.\.)?\}", re.ASCII)  # in a topic


class Liveness(StrEnum):
    PERIODIC = "periodic"
    ON_CHANGE = "on_change"
    SLEEPING = "sleeping"


def topic_filter(topic: str) -> str:
    """The MQTT filter for a topic with named levels: `{name}` is `+`, and `{name...}` is `#`."""
    return NAMED_LEVEL.sub(lambda level: "#" if level[2] else "+", topic)


def level_names(topic: str) -> list[str]:
    """The name of each wildcard level in a topic. An unnamed one gets its position, from 1."""
    wild = [level for level in topic.split("/") if topic_filter(level) in ("+", "#")]
    return [level.strip("{.}+#") or str(number) for number, level in enumerate(wild, 1)]


def _start(topic: str) -> str:
    """The levels before the first wildcard, or else before the last level."""
    return re.split("[+#]", topic_filter(topic))[0].rpartition("/")[0]


def _check_topic(topic: str) -> str:
    *inner, last = levels = topic_filter(topic).split("/")
    if not topic.isprintable() or topic != topic.strip():
        raise ValueError("a topic has no control characters, and no space at either end")
    if "#" in inner:
        raise ValueError("# and {name...} go last in a topic; for one level, use + or {name}")
    if any(level not in ("+", "#") and re.search("[+#{}]", level) for level in [*inner, last]):
        raise ValueError("a wildcard fills a whole level, as in plant/+/data or plant/{name}/data")
    if "*" in levels:
        raise ValueError("MQTT has no *; use + for one level, or # for all the rest")
    if len(set(names := level_names(topic))) < len(names):
        raise ValueError("two levels have the same name; rename one")
    return topic


def _check_name(name: str) -> str:
    if re.search("[{}]", FIELD.sub("", name)):
        raise ValueError('each { needs a field and a }, as in "{line}/{machine}"')
    return name


def _listed(value: object) -> object:
    if not isinstance(value, str | list | tuple):
        raise ValueError('should be text in quotes, or a list such as ["a", "b"]')
    return (value,) if isinstance(value, str) else value


def _nearest(word: str, choices: Collection[str]) -> str:
    word = word.lower()
    near = [choice for choice in choices if word and word in choice]
    near = near if len(near) == 1 else get_close_matches(word, choices, n=1)
    return f"did you mean {near[0]}?" if near else f"use one of {', '.join(choices)}"


def _known_preset(preset: str) -> str:
    if preset.lower() not in (*PRESETS, CUSTOM_MAPPING):
        raise ValueError(f"there is no preset {preset!r:.40}; {_nearest(preset, PRESETS)}")
    return preset.lower()


Text = Annotated[str, Field(min_length=1, max_length=200)]
Topic = Annotated[Text, AfterValidator(_check_topic)]
Paths = Annotated[tuple[Text, ...], Field(max_length=256), BeforeValidator(_listed)]


class Source(BaseModel):
    """One `[[sources]]` table. Subscribe to `filters`; decode with `decoder_for(source)`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    preset: Annotated[str, AfterValidator(_known_preset)] = CUSTOM_MAPPING
    topic: Topic | None = None  # None: the preset's, of which there may be several
    base: Text | None = None  # the levels before a sensor's name; None: see `base_topic`

    liveness: Liveness | None = None  # None: the preset's default for that device
    max_silence: float = Field(90_000.0, gt=0)  # seconds: a daily report plus one hour
    clock: Literal["arrival", "payload"] = "arrival"
    max_age: float = Field(60.0, gt=0)  # seconds that a reading may be late by its payload's time
    window: float | None = Field(None, gt=0, le=86_400)

    take: Paths = ()  # channels to take although they are left out by default
    skip: Paths = ()
    only: Paths = ()

    name: Annotated[Text, AfterValidator(_check_name)] | None = None
    root: Text | None = None  # this and the next three are paths in the payload
    time: Text | None = None
    unique: Text | None = None
    rate: Text = "rate"
    online: Topic | None = None

    rebirth: bool = False

    @property
    def filters(self) -> tuple[str, ...]:
        """The MQTT filters to subscribe to."""
        if self.topic is None:
            usual = PRESETS[self.preset]
            return (
                (self.base_topic + usual[0].removeprefix(_start(usual[0])),) if self.base else usual
            )
        return tuple(topic_filter(topic) for topic in (self.topic, self.online) if topic)

    @property
    def base_topic(self) -> str:
        """The topic levels before a sensor's name: `base`, the preset's, or `topic`'s start."""
        if self.base:
            return self.base.rstrip("/")
        usual = _start(PRESETS[self.preset][0])
        if self.topic is None or self.topic.startswith(f"{usual}/"):
            return usual
        return _start(self.topic)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError('a source is a table: [[sources]], and under it preset = "tasmota"')
        for key in table:
            if key not in cls.model_fields:
                raise ValueError(
                    f"a source has no setting {key!r:.40}; {_nearest(key, cls.model_fields)} "
                    "(the site's own settings go above the first [[sources]])"
                )
        return table

    @model_validator(mode="after")
    def _keys_suit_preset(self) -> Self:
        for key, presets in _ONLY_FOR.items():
            is_set = getattr(self, key) != Source.model_fields[key].default
            if is_set and self.preset not in presets:
                users = " or ".join(presets).replace(CUSTOM_MAPPING, "a source without a preset")
                raise ValueError(f"{key} is only for {users}; remove {key}, or change preset")
        return self

    @model_validator(mode="after")
    def _has_needed_keys(self) -> Self:
        if self.topic is None and not PRESETS.get(self.preset):
            other = ', or a preset, such as "zigbee2mqtt"' if self.preset == CUSTOM_MAPPING else ""
            raise ValueError(f'this source needs a topic, such as topic = "plant/+/data"{other}')
        if self.clock == "payload" and self.preset in _ONLY_FOR["time"] and self.time is None:
            raise ValueError(
                'clock = "payload" needs the path of the timestamp, such as time = "ts"'
            )
        if self.clock == "payload" and self.preset in ("esphome", "homie-4", "home-assistant"):
            raise ValueError(f"{self.preset} messages carry no time; remove clock")
        return self

    @model_validator(mode="after")
    def _topics_agree(self) -> Self:
        if self.topic and self.base and not self.topic.startswith(f"{self.base_topic}/"):
            raise ValueError(f"topic must lie under base, as {self.base_topic}/# does")
        if unknown := set(level_names(self.online or "")) - set(level_names(self.topic or "")):
            raise ValueError(
                f"online has the wildcard {{{min(unknown)}}}, and topic has not; name them alike, "
                'as in topic = "plant/{machine}/data" and online = "plant/{machine}/status"'
            )
        return self


def _tables(value: object) -> object:
    if not isinstance(value, list | tuple):
        raise ValueError("start each source with [[sources]], in double brackets")
    return value


Sources = Annotated[tuple[Source, ...], Field(max_length=64), BeforeValidator(_tables)]
