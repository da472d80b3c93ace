"""Every setting, with its default and its limits."""

import re
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from iobt_edge.alarm_settings import MAX_ALARMS, AlarmSettings
from iobt_edge.protocol import DEFAULT_TASK, Criterion, Group, Kind, Refusal, ReportingMode
from iobt_edge.sources import Sources

TopicWord = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]


class BadConfig(Refusal):
    """`places` says where the mistakes are, by setting or by line, without quoting any value."""

    def __init__(self, message: str, places: Iterable[str]) -> None:
        super().__init__("bad_config", message)
        self.places = list(dict.fromkeys(places))


def _in_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("a range is [lowest, highest], with the lowest first")
    return bounds


def http_address(text: str) -> tuple[str, int] | None:
    """The host and the port in HOST:PORT, or None for "off"."""
    if text.lower() == "off":
        return None
    parts = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):(\d{1,5})", text)
    if not parts or not 0 < int(parts[3]) < 2**16:
        raise ValueError('should be HOST:PORT, such as "127.0.0.1:9883", or "off"')
    return parts[1] or parts[2], int(parts[3])


def _expanded(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError("starts with the home folder of a user who does not exist") from None


def _an_address(http: str) -> str:
    http_address(http)
    return http


def _a_topic(prefix: str) -> str:
    if len(prefix) > 64 or not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", prefix):
        letters = "up to 64 letters, digits, _, - and ., with / only between levels"
        raise ValueError(f'should be a topic such as "homeassistant": {letters}')
    return prefix


File = Annotated[Path, AfterValidator(_expanded)]
Window = Annotated[float, Field(gt=0, le=86_400)]  # seconds
Tolerance = Annotated[float, Field(gt=0)]
Range = Annotated[tuple[float, float], AfterValidator(_in_order)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TaskSettings(Section):
    kind: Kind | None = None  # None: the site's `kind`
    method: Criterion = Criterion.OSFSMI_K
    members: int = Field(10, ge=1, le=20)  # `tolerates` is exact, at a cost exponential in this
    features_per_member: int = Field(8, ge=1, le=32)
    sensors_per_member: int = Field(5, ge=1, le=32)
    tolerates: int = Field(1, ge=0, le=19)
    memory: int = Field(4096, ge=256, le=65_535)  # frames; tables count them in 16 bits
    hold: float | None = Field(None, ge=0)  # seconds that a new class must lead; 0: no steadying
    max_classes: int = Field(64, ge=2, le=250)
    label_from: str | None = Field(None, min_length=1)  # a feature: this makes a virtual sensor
    context: str | None = Field(None, pattern=r"^[^+#\x00-\x1f]{1,200}$")  # an MQTT topic
    contexts: tuple[str, ...] = Field((), max_length=8)  # the values that it takes
    budget_sensors: int | None = Field(None, ge=1, lt=2**63)
    budget_bytes: float | None = Field(None, gt=0)  # a second

    @model_validator(mode="after")
    def _enough_members(self) -> Self:
        if self.tolerates >= self.members:
            needs = f"tolerates = {self.tolerates} needs at least {self.tolerates + 1} members"
            raise ValueError(f"{needs}: raise members or lower tolerates")
        if (self.context is None) != (not self.contexts):
            raise ValueError('context, a topic, goes with contexts, such as ["day", "night"]')
        return self


class SensorSettings(Section):
    off: bool = False
    window: Window | None = None  # None: its source's, or else the site's
    groups: frozenset[Group] | None = None  # None: the site's
    # The error that matters, in its own unit: for every channel, or by channel.
    tolerance: Tolerance | dict[str, Tolerance] | None = None
    report_only: bool = False  # it is checked and reported, but never dropped


def _as_sent(sensors: dict[str, SensorSettings]) -> dict[str, SensorSettings]:
    """A name may be given as the sensor sends it, or encoded as our outputs show it."""
    return {unquote(name): settings for name, settings in sensors.items()}


Sensors = Annotated[dict[str, SensorSettings], Field(max_length=10_000), AfterValidator(_as_sent)]


class EngineSettings(Section):
    period: float = Field(1.0, ge=0.001, le=604_800)  # seconds between frames
    kind: Kind = Kind.CLASSIFICATION
    seed: int = Field(0, ge=0, lt=2**63)
    history: int = Field(4096, ge=1, le=1_000_000)  # recent frames that the engine keeps in RAM
    max_label_duration: float = Field(3600.0, gt=0)  # seconds: the cap on a label's "for"
    max_sensors: int = Field(4096, ge=1, le=65_536)
    max_features: int = Field(10_240, ge=1, le=65_536)
    quarantine_margin: float = Field(1.25, ge=1, le=100)  # times a sensor's worst past error
    window: Window | None = None
    groups: frozenset[Group] = frozenset(Group)
    sensors: Sensors = Field({})
    ranges: dict[str, Range] = Field({}, max_length=10_000)  # by feature, or by a pattern with *
    tasks: dict[TopicWord, TaskSettings] = Field(
        {DEFAULT_TASK: TaskSettings()}, min_length=1, max_length=32
    )

    def window_of(self, sensor: str, mode: ReportingMode) -> float | None:
        """A sensor's own window, or its source's, or the site's.

        The site's window skips sensors that report on change, whose states it would blur.
        """
        window = self.sensors[sensor].window if sensor in self.sensors else None
        return window or mode.window or (None if mode.max_silence else self.window)

    def groups_of(self, sensor: str) -> frozenset[Group]:
        groups = self.sensors[sensor].groups if sensor in self.sensors else None
        return self.groups if groups is None else groups

    def tolerance_of(self, sensor: str, channel: str) -> float | None:
        """That of a sampled channel also holds for its mean and its deviation."""
        tolerance = self.sensors[sensor].tolerance if sensor in self.sensors else None
        if isinstance(tolerance, dict):
            return tolerance.get(channel, tolerance.get(channel.rpartition(".")[0]))
        return tolerance

    def never_dropped(self) -> frozenset[str]:
        return frozenset(name for name, sensor in self.sensors.items() if sensor.report_only)

    def switched_off(self) -> frozenset[str]:
        return frozenset(name for name, sensor in self.sensors.items() if sensor.off)

    def context_topics(self) -> dict[str, list[str]]:
        """By topic, the tasks that take their context from it."""
        topics: dict[str, list[str]] = {}
        for name, task in self.tasks.items():
            if task.context:
                topics.setdefault(task.context, []).append(name)
        return topics

    def numeric_tasks(self) -> list[bool]:
        """By task, whether it predicts a number."""
        return [self.kind_of(task) is Kind.REGRESSION for task in self.tasks]

    def kind_of(self, task: str) -> Kind:
        """A virtual sensor predicts a number, unless its settings say otherwise."""
        settings = self.tasks[task]
        return settings.kind or (Kind.REGRESSION if settings.label_from else self.kind)


def _for_its_task(alarm: AlarmSettings, info: ValidationInfo) -> AlarmSettings:
    if not {"kind", "tasks"} <= info.data.keys():  # they have mistakes of their own
        return alarm
    site = EngineSettings(kind=info.data["kind"], tasks=info.data["tasks"])
    return alarm.for_tasks({task: site.kind_of(task) for task in site.tasks})


Alarms = dict[TopicWord, Annotated[AlarmSettings, AfterValidator(_for_its_task)]]


class Settings(EngineSettings):
    broker: str = "mqtt://localhost:1883"
    mqtt_version: Annotated[Literal["3.1.1", "5"], BeforeValidator(str)] = "3.1.1"
    keepalive: int = Field(15, ge=1, le=3600)  # seconds; twice this of silence ends a connection
    password_file: File | None = None
    tls_ca: File | None = None
    tls_cert: File | None = None
    tls_key: File | None = None
    node: TopicWord = Field(default_factory=socket.gethostname)
    state_dir: Path | None = None
    sensor_root: TopicWord = "sensors"  # readings arrive on <sensor_root>/#
    sources: Sources = ()
    max_rate: int = Field(20_000, ge=1)  # messages of readings a second, from all sensors
    write_budget: float = Field(64.0, gt=0)  # megabytes a day, for what is saved unasked
    history_days: float = Field(7.0, ge=0, le=366)  # that are kept on disk; 0: an hour, in RAM
    commands: Literal["signed", "acl"] = "signed"
    signed_labels: bool = False
    http: Annotated[str, AfterValidator(_an_address)] = "127.0.0.1:9883"
    home_assistant: bool = False
    home_assistant_prefix: Annotated[str, AfterValidator(_a_topic)] = "homeassistant"
    alarms: Alarms = Field({}, max_length=MAX_ALARMS)
