"""The kinds of result that decoding a device's message can give."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.states import is_no_word
from iobt_edge.protocol import split_state
from iobt_edge.sources import Liveness

# Sample blocks by channel, all of one length. NaN marks a missing sample.
Waves = dict[str, NDArray[np.float64]]


@dataclass(slots=True)  # not frozen, which would triple the cost of making one for each message
class Report:
    """A sensor's readings at one time. A report without readings shows only that it is alive."""

    sensor: str
    readings: dict[str, float]
    waves: Waves = field(default_factory=dict)
    rate: float | None = None  # of `waves`, in Hz
    time: float | None = None  # Unix seconds, if the payload has a usable time
    liveness: Liveness = Liveness.PERIODIC
    via: str | None = None  # the bridge that it came through
    key: Hashable | None = None  # equal for two of one sensor's reports if they are duplicates
    skipped: dict[str, str] = field(default_factory=dict)  # why each path was left out
    void: list[str] = field(default_factory=list)  # the paths whose value was not a number
    separate_channels: bool = False  # it is one value, from a topic of that channel's own
    words: dict[str, str] = field(default_factory=dict)  # text, by channel, that may be a state
    states: dict[str, str] | None = None  # the words that `readings` has been given features for
    always_text: bool = False  # even on and off are words, as in a dropdown
    repeated: bool = False  # it is the last report again, for a sensor whose bridge is back

    def is_empty(self) -> bool:
        """Whether it has no reading, and cannot void a held one."""
        voids = self.void and self.liveness is not Liveness.PERIODIC
        has_word = not all(map(is_no_word, self.words.values()))
        return not (self.readings or self.waves or voids or has_word)

    def with_voids(self, held: Iterable[str]) -> dict[str, float]:
        """The readings, and NaN for each of the `held` channels that is at or below a void path.

        >>> report = Report("fan", {"on": 1.0}, liveness=Liveness.ON_CHANGE, void=["motor", "note"])
        >>> report.with_voids(["on", "motor.rpm", "motor=idle", "motors"])
        {'motor.rpm': nan, 'motor=idle': nan, 'on': 1.0}
        """
        if not self.void or self.liveness is Liveness.PERIODIC:
            return self.readings
        void = set(self.void)
        voided = (c for c in held if not void.isdisjoint(_paths_to(c)))
        return dict.fromkeys(voided, math.nan) | self.readings


@dataclass(frozen=True, slots=True)
class Presence:
    """A sensor went online or offline. For a bridge, so did every sensor whose `via` it is."""

    sensor: str
    online: bool
    asleep: bool = False  # offline by design: its readings still hold


@dataclass(frozen=True, slots=True)
class Unavailable:
    """None of the values that a sensor has reported holds any longer, even if it sleeps."""

    sensor: str


@dataclass(frozen=True, slots=True)
class Ignored:
    """A valid message that holds nothing to use, such as a command."""

    why: str


@dataclass(frozen=True, slots=True)
class Reply:
    """A message to publish, at QoS 0 and not retained."""

    topic: str
    payload: bytes


Decoded = Report | Presence | Unavailable | Ignored | Reply


def with_key(report: Report, stamp: object) -> Report:
    """Set the key that identifies duplicates. Stamps can repeat, so it includes the readings."""
    if isinstance(stamp, str | int | float | tuple):
        report.key = hash(repr((stamp, report.readings, report.words, list(report.waves))))
    return report


def _paths_to(feature: str) -> Iterable[str]:
    channel = state[0] if (state := split_state(feature)) else feature
    return accumulate(channel.split("."), "{}.{}".format)


def oldest_first(reports: Iterable[Report]) -> list[Decoded]:
    """Sort by time. Reports without a time come last, in the order given."""
    return [*sorted(reports, key=lambda report: report.time or float("inf"))]
