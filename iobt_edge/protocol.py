"""The contract's vocabulary: names, kinds, sensor states, labels and refusals."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import unquote

DEFAULT_TASK = "default"
DEFAULT_CHANNEL = "value"
MAX_NAME_LENGTH = 200  # of a sensor, channel, class or label id
MAX_MAGNITUDE = 1e30  # frames are 32-bit floats, and differences of readings must stay finite

LabelValue = str | float | bool

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Kind(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class State(StrEnum):
    PROBATION = "probation"
    TRUSTED = "trusted"
    SUSPECT = "suspect"
    QUARANTINED = "quarantined"
    ABSENT = "absent"
    OFF = "off"


class Decision(StrEnum):
    """An operator's word on a sensor, which overrides the checks until it is released."""

    QUARANTINE = "quarantine"
    PIN = "pin"  # trusted for as long as it reports
    RELEASE = "release"


class Criterion(StrEnum):
    """The selectors that work from information tables, and so can run live."""

    OSFSMI_K = "osfsmi-k"
    OSFSMI = "osfsmi"
    SAOLA = "saola"
    MIM = "mim"
    MRMR = "mrmr"
    JMI = "jmi"
    CMIM = "cmim"
    CFS = "cfs"
    INF_FS = "inf-fs"


class Group(StrEnum):
    """Features computed over a window of samples."""

    STATISTICAL = "statistical"
    FREQUENCY = "frequency"
    FILTER_BANK = "filter_bank"
    CROSS = "cross"


@dataclass(frozen=True, slots=True)
class ReportingMode:
    """How a sensor reports.

    One that reports on change, or sleeps, may be silent for `patience` seconds; any other for a
    few of its usual intervals. With a `window`, in seconds, its readings are samples.
    """

    max_silence: float | None = None
    window: float | None = None


class Refusal(ValueError):
    """Input that was not taken. `cause` is one of a fixed set of words, to count refusals by."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause

    def __reduce__(self) -> tuple[type["Refusal"], tuple[str, str]]:
        """So that it reaches the caller from a parallel search's worker."""
        return type(self), (self.cause, str(self))


@dataclass(frozen=True, slots=True)
class Label:
    """What a task's answer is or was.

    Alone, `value` labels the latest readings, and None stops a running label. With `duration`
    it labels the coming frames; with `start` and `end`, past ones. A repeated `id` is ignored.
    """

    value: LabelValue | None
    duration: float | None = None
    start: float | None = None
    end: float | None = None
    id: str | None = None

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise Refusal("bad_label", problem)
        if self.id is not None:
            check_name("the id", self.id)

    def _problem(self) -> str | None:
        if (self.start is None) != (self.end is None):
            return '"start" and "end" go together'
        if self.start is not None and self.end is not None:
            if self.duration is not None:
                return 'a label takes "for" or "start" and "end", not both'
            if not self.start <= self.end:
                return '"end" is before "start"'
        if self.duration is not None and not self.duration > 0:
            return '"for" must be more than 0 seconds'
        if self.value is None and (self.duration is not None or self.start is not None):
            return 'a null value only stops a label, and takes no "for", "start" or "end"'
        return None


def sensor_name(raw: str) -> str:
    """The name that a sensor goes by in every output. It has no dot, so features split cleanly."""
    return raw.replace("%", "%25").replace(".", "%2E")


def split_feature(feature: str) -> tuple[str, str]:
    """The sensor, as it calls itself, and the channel. A name with no dot is its own sensor."""
    sensor, _, channel = feature.partition(".")
    return unquote(sensor), channel or DEFAULT_CHANNEL


def topic_level(name: str) -> str:
    """A `sensor_name` as it stands in a topic that we publish: without wildcards."""
    return name.replace("+", "%2B").replace("#", "%23")


def printable(text: str) -> str:
    """With no control codes, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def check_name(what: str, name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise Refusal(
            "bad_name",
            f"{what} {name[:40]!r} must be 1 to {MAX_NAME_LENGTH} printable characters",
        )


def class_name(value: LabelValue) -> str:
    """A class is text: 73, 73.0, "73.0" and "73" are all "73"."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and not math.isfinite(value):
        raise Refusal("bad_label", f"{value} cannot be a class")
    name = str(value).strip()
    check_name("the class", name)
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name


def label_number(value: LabelValue) -> float:
    """The number that a regression label stands for."""
    try:
        number = float(value)
    except (ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= MAX_MAGNITUDE:
        raise Refusal(
            "bad_label",
            f"a regression label must be a number within ±{MAX_MAGNITUDE:g}, not "
            f"{str(value)[:40]!r}; to predict classes, use --kind classification",
        )
    return number
