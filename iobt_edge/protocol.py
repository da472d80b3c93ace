"""Types and naming rules that all layers share: task kinds, sensor states, labels and refusals."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import unquote

DEFAULT_TASK = "default"
DEFAULT_CHANNEL = "value"
MAX_NAME_LENGTH = 200  # of a sensor, channel, class or label id
MAX_MAGNITUDE = 1e30  # frames are 32-bit floats, and differences of readings must stay finite

# What loggers and drivers send in place of a reading: all nines, the ends of 16-bit integers in
# units or tenths, Campbell's 7999 and -6999, and the -127 of a disconnected DS18B20.
ERROR_CODES = (
    *(sign * code for sign in (1, -1) for code in (999.9, 9999, 9999.9, 99_999, 999_999)),
    *(-999, -32_768, -32_767, 32_767, 65_535, -3276.8, 3276.7, 6553.5, 7999, -6999, -7999, -127),
)

# The words of a switch, which are readings of 1 and 0. Letter case does not matter.
SWITCH_WORDS = {
    **dict.fromkeys(("on", "true", "open", "yes"), 1.0),
    **dict.fromkeys(("off", "false", "closed", "no"), 0.0),
}

LabelValue = str | float | bool

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_STATE_FEATURE = re.compile(r"(.+)=([^.=]+)")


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


class FaultKind(StrEnum):
    STUCK = "stuck"
    WILD = "wild"
    ERROR_CODE = "error_code"
    OUT_OF_RANGE = "out_of_range"
    OFFSET = "offset"
    NOISE = "noise"
    MISMATCH = "mismatch"


class Decision(StrEnum):
    """An operator's decision on a sensor, which overrides the detectors until it is released."""

    QUARANTINE = "quarantine"
    PIN = "pin"  # trusted for as long as it reports
    RELEASE = "release"


class Criterion(StrEnum):
    """The feature selectors that need only contingency tables, and so can run in the daemon."""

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
    """A group of features that are computed over a window of samples."""

    STATISTICAL = "statistical"
    FREQUENCY = "frequency"
    FILTER_BANK = "filter_bank"
    CROSS = "cross"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a sensor's messages come from. The engine only keeps it, also across restarts."""

    preset: str
    bridges: tuple[str, ...] = ()
    sleeps: bool = False  # it goes offline by design


@dataclass(frozen=True, slots=True)
class ReportingMode:
    """How a sensor reports.

    A sensor that reports on change, or sleeps, may be silent for `max_silence` seconds. If that is
    None, it is periodic and may miss a few intervals. With a `window`, in seconds, its readings are
    samples of a waveform.
    """

    max_silence: float | None = None
    window: float | None = None
    interval: float | None = None  # seconds that a periodic one is expected to take, until we know
    # It sends each channel on its own, some on change and some regularly. A regular one that stops
    # has failed, even though the sensor is still there.
    separate_channels: bool = False
    origin: Origin | None = None


class Refusal(ValueError):
    """Input was rejected. `cause` is one of a fixed set of codes, by which refusals are counted."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause

    def __reduce__(self) -> tuple[type["Refusal"], tuple[str, str]]:
        """Support pickling, so that a refusal in a worker process reaches the caller."""
        return type(self), (self.cause, str(self))


@dataclass(frozen=True, slots=True)
class Label:
    """The true value of a task's target.

    Alone, `value` labels the latest readings, and None stops a running label. With `duration` it
    labels the coming frames, until the next label if that is infinite; with `start` and `end`, past
    ones. A repeated `id` is ignored.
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
    """Encode a sensor's name for output. Without dots, `sensor.channel` splits in one way only."""
    return raw.replace("%", "%25").replace(".", "%2E")


def split_feature(feature: str) -> tuple[str, str]:
    """Split a feature into its decoded sensor name and its channel, which may be the default."""
    sensor, _, channel = feature.partition(".")
    return unquote(sensor), channel or DEFAULT_CHANNEL


def state_feature(channel: str, word: str) -> str:
    """The name of the feature that is 1 while a channel says a word, and 0 while it says another.

    >>> state_feature("mode", "heat"), state_feature("room", "St. Anne")
    ('mode=heat', 'room=St%2E Anne')
    """
    return f"{channel}={sensor_name(word).replace('=', '%3D')}"


def split_state(feature: str) -> tuple[str, str] | None:
    """The channel and the word of a `state_feature`, or None for any other name."""
    parts = "=" in feature and _STATE_FEATURE.fullmatch(feature)
    return (parts[1], unquote(parts[2])) if parts else None


def topic_level(name: str) -> str:
    """Encode the MQTT wildcards in a `sensor_name`, for use in a published topic."""
    return name.replace("+", "%2B").replace("#", "%23")


def printable(text: str) -> str:
    """Escape control characters, which a terminal would otherwise interpret."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def check_name(what: str, name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        message = f"{what} {name[:40]!r} must be 1 to {MAX_NAME_LENGTH} printable characters"
        raise Refusal("bad_name", message)


def class_name(value: LabelValue) -> str:
    """Normalise a label to a class name: 73, 73.0, "73.0" and "73" all become "73"."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and not math.isfinite(value):
        raise Refusal("bad_label", f"{value} cannot be a class")
    name = str(value).strip()
    check_name("the class", name)
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name


def known_spelling(name: str, classes: Collection[str]) -> str:
    """The class that a name stands for: itself, or else the first that differs only in case.

    >>> known_spelling("IDLE", ["Idle", "idle"]), known_spelling("idle", ["Idle", "idle"])
    ('Idle', 'idle')
    """
    if name in classes:
        return name
    return next((known for known in classes if known.casefold() == name.casefold()), name)


def label_number(value: LabelValue) -> float:
    """Convert a regression label to a number, or raise a `Refusal`."""
    try:
        number = float(value)
    except (ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= MAX_MAGNITUDE:
        rule = f"a regression label must be a number within ±{MAX_MAGNITUDE:g}"
        advice = "to predict classes, use --kind classification"
        raise Refusal("bad_label", f"{rule}, not {str(value)[:40]!r}; {advice}")
    return number
