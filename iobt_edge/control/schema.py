"""Every command and its arguments. The daemon validates against it, and `ctl` is built from it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from iobt_edge.control.times import TIME_FORMS, read_duration, read_time
from iobt_edge.protocol import DEFAULT_TASK, MAX_NAME_LENGTH, LabelValue, Refusal, class_name

MAX_LISTED = 1000  # label records or events in one response
PRESENT = 0.1  # seconds that may pass between reading "now" and checking the rest of the arguments


def _as_class(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("should be text, a number or a boolean")
    return class_name(value)


def _as_label(value: object) -> object:
    if value is not None:
        _as_class(value)  # only to validate it; any number that is valid for regression passes
    return value


AS_TIME = BeforeValidator(lambda v: read_time(v, time.time()) if isinstance(v, str) else v)
AS_DURATION = BeforeValidator(lambda v: read_duration(v) if isinstance(v, str) else v)
AS_WHOLE_NUMBER = BeforeValidator(lambda v: int(v) if isinstance(v, str) else v)
AS_LOWER_CASE = BeforeValidator(lambda v: v.lower() if isinstance(v, str) else v)

EventKind = Literal[
    "sensor", "suspicion", "change", "alarm", "site", "members", "forgetting",
    "outage", "start", "stop", "command"
]  # fmt: skip
Limit = Annotated[int, AS_WHOLE_NUMBER, Field(ge=1, le=MAX_LISTED)]
Name = Annotated[str, Field(min_length=1, max_length=3 * MAX_NAME_LENGTH)]  # percent-encoded
ClassName = Annotated[str, BeforeValidator(_as_class)]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @property
    def take_effect(self) -> bool:
        """False if a command that needs a signature changes nothing with these arguments."""
        return True


class TaskArgs(Arguments):
    task: Name = Field(DEFAULT_TASK, description=f"the task (default: {DEFAULT_TASK})")


class NamedTaskArgs(Arguments):
    task: Name = Field(description="the task")


class SensorArgs(Arguments):
    sensor: Name = Field(description="the sensor, as it sends its name or as outputs show it")


class SensorNoteArgs(SensorArgs):
    note: str = Field("", max_length=MAX_NAME_LENGTH, description="why; shown in its reason")


class RenameSensorArgs(Arguments):
    old: Name = Field(description="the sensor's name until now")
    new: Name = Field(description="its new name, under which it may already be reporting")
    replaced: bool = Field(False, description="it is another device, so trust learns it afresh")


class LabelArgs(TaskArgs):
    value: Annotated[LabelValue | int | None, BeforeValidator(_as_label)] = Field(
        description="the class or number; null stops a running label"
    )
    duration: Annotated[float | None, AS_DURATION] = Field(
        None, alias="for", description="label the coming frames for this long, such as 90 or 10m"
    )
    start: Annotated[float | None, AS_TIME] = Field(
        None, description=f"label past frames from this time: {TIME_FORMS}"
    )
    end: Annotated[float | None, AS_TIME] = Field(None, description="...until this time")
    label_id: Name | None = Field(None, description="makes a repeat of this label harmless")


class ExplainArgs(TaskArgs):
    at: Annotated[float | None, AS_TIME] = Field(
        None, description=f"explain the prediction at this time, not the latest: {TIME_FORMS}"
    )


class EventListArgs(Arguments):
    start: Annotated[float | None, AS_TIME] = Field(
        None, description=f"only events from this time: {TIME_FORMS}"
    )
    end: Annotated[float | None, AS_TIME] = Field(None, description="...or until this time")
    kind: Annotated[EventKind | None, AS_LOWER_CASE] = Field(
        None, description=f"only this kind: {', '.join(get_args(EventKind))}"
    )
    subject: Name | None = Field(None, description="only this sensor, task, alarm or command")
    limit: Limit = Field(50, description="list only this many of the latest (default: 50)")


class LabelListArgs(TaskArgs):
    start: Annotated[float | None, AS_TIME] = Field(
        None, description=f"only labels that arrived from this time: {TIME_FORMS}"
    )
    end: Annotated[float | None, AS_TIME] = Field(None, description="...or until this time")
    limit: Limit = Field(50, description="list only this many of the latest (default: 50)")


class TimeRangeArgs(TaskArgs):
    start: Annotated[float, AS_TIME] = Field(description=TIME_FORMS)
    end: Annotated[float, AS_TIME] = Field(description="a time, in the same forms")
    sent: bool = Field(
        False, description="the range is of when labels arrived, not of their frames"
    )
    undo: bool = Field(False, description="let labels that were taken back count again")
    dry_run: bool = Field(False, description="only count the frames, and change nothing")
    _received: float = PrivateAttr(default_factory=time.time)

    @property
    def take_effect(self) -> bool:
        return not self.dry_run

    @property
    def reaches_present(self) -> bool:
        return self.end >= self._received - PRESENT

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end < self.start:
            raise ValueError("end is before start")
        return self


class RenameArgs(TaskArgs):
    old: ClassName = Field(description="the class's name now")
    new: ClassName = Field(description="its new name")


class ClassArgs(TaskArgs):
    name: ClassName = Field(description="the class")


class LimitsArgs(TaskArgs):
    """A limit that is left out is unchanged. Null restores the config's value."""

    members: int | None = Field(None, description="how many members vote")
    features_per_member: int | None = Field(None, description="the most features in a member")
    sensors_per_member: int | None = Field(None, description="the most sensors in a member")
    tolerates: int | None = Field(None, description="how many lost sensors to be ready for")
    budget_sensors: int | None = Field(None, description="the most sensors in use")
    budget_bytes: float | None = Field(None, description="the most bytes a second that they send")

    @model_validator(mode="after")
    def _fits_in_json(self) -> Self:
        """The settings have the real limits."""
        if too_large := [name for name, n in self if isinstance(n, int) and abs(n) >= 2**63]:
            raise ValueError(f"{too_large[0]} is too large")
        return self


class SnapshotArgs(Arguments):
    name: Name = Field(description="the snapshot, as `snapshots` lists it")
    task: Name | None = Field(None, description="restore only this task (default: all)")


class UploadArgs(Arguments):
    @property
    def take_effect(self) -> bool:
        return False


class ImportBeginArgs(UploadArgs):
    import_id: Name = Field(description="the same for each import of one file")
    task: Name | None = Field(None, description="teach only this task")


class ImportPartArgs(UploadArgs):
    upload: Name = Field(description="as import-begin gave it")
    number: int = Field(description="how many parts came before")
    data: str = Field(description="the next bytes of a block, in Base64")
    ends_block: bool = Field(True, description="these are the block's last bytes")


class ImportArgs(Arguments):
    upload: Name = Field(description="as import-begin gave it")
    parts: int = Field(description="how many were sent")


class ForgetImportArgs(Arguments):
    import_id: Name = Field(description="as `import` printed it, or as `labels` lists it")


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    arguments: type[Arguments]
    changes: bool  # whether it changes state, and so needs a nonce and a signature
    help: str

    @property
    def fields(self) -> dict[str, FieldInfo]:
        """The arguments, keyed by their names in a request."""
        return {field.alias or name: field for name, field in self.arguments.model_fields.items()}

    def validate(self, fields: Mapping[str, Any]) -> Arguments:
        try:
            return self.arguments.model_validate(fields)
        except ValidationError as invalid:
            raise Refusal("bad_arguments", self._explain(invalid.errors()[0])) from None

    def _explain(self, error: ErrorDetails) -> str:
        key = error["loc"][0] if error["loc"] else None
        if error["type"] == "extra_forbidden":
            known = ", ".join(self.fields) or "none"
            return f"{self.name} has no argument {key!r:.30}; it takes {known}"
        if error["type"] == "missing":
            return f'{self.name} needs "{key}"'
        advice = str(error.get("ctx", {}).get("error") or error["msg"].removeprefix("Input "))
        return f"{key}: {advice}" if key else advice


NONCE = Command("nonce", Arguments, False, "Get a nonce, which one changing command can use")

# The steps of `ctl import`. Only the last changes anything, but all need a signature.
IMPORT_BEGIN = Command("import-begin", ImportBeginArgs, True, "Begin to upload an import")
IMPORT_PART = Command("import-part", ImportPartArgs, True, "Upload a part of it")
IMPORT = Command("import", ImportArgs, True, "Learn from a recording or another gateway's backup")
IMPORT_STEPS = (IMPORT_BEGIN, IMPORT_PART, IMPORT)

_ALL = [
    Command("status", Arguments, False, "Show the node's tasks and health"),
    Command("sensors", Arguments, False, "List the sensors, with their states and trust"),
    Command("members", TaskArgs, False, "List a task's members"),
    Command("explain", ExplainArgs, False, "Show how the members vote on a prediction, and why"),
    Command("events", EventListArgs, False, "List what has happened, from history"),
    Command("quarantine", SensorNoteArgs, True, "Keep a sensor out of use until it is released"),
    Command("pin", SensorNoteArgs, True, "Trust a sensor whatever the checks say, until released"),
    Command("release", SensorArgs, True, "Lift a sensor's quarantine or pin"),
    Command("forget-sensor", SensorArgs, True, "Forget a sensor that is gone for good"),
    Command("rename-sensor", RenameSensorArgs, True, "Move what a sensor taught to another name"),
    Command("pause", TaskArgs, True, "Stop learning; predictions go on"),
    Command("resume", TaskArgs, True, "Learn again"),
    Command("label", LabelArgs, True, "Teach a label"),
    Command("labels", LabelListArgs, False, "List the labels that were sent, and their frames"),
    Command("take-back", TimeRangeArgs, True, "Take back the labels of a time range"),
    Command("rename-class", RenameArgs, True, "Give a class another name"),
    Command("forget-class", ClassArgs, True, "Forget a class"),
    Command("reselect", TaskArgs, True, "Choose a task's members afresh"),
    Command("reset", NamedTaskArgs, True, "Delete all of a task's labels"),
    Command("limits", LimitsArgs, True, "Change a task's limits; null goes back to the config's"),
    Command("reload", Arguments, True, "Read the config again"),
    Command("snapshots", Arguments, False, "List the snapshots of the state"),
    Command("snapshot", Arguments, True, "Take a snapshot now"),
    Command("restore", SnapshotArgs, True, "Go back to the labels that a snapshot holds"),
    *IMPORT_STEPS,
    Command("forget-import", ForgetImportArgs, True, "Undo an import"),
    NONCE,
]
COMMANDS = {command.name: command for command in _ALL}


def find_command(name: str) -> Command:
    if name not in COMMANDS:
        raise Refusal("unknown_command", f"no such command; there are {', '.join(COMMANDS)}")
    return COMMANDS[name]
