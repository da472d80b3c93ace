"""What an audit has found. Times are seconds, as the recording's reader gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from iobt_edge.audit.envelope import Trace
from iobt_edge.audit.periods import Fault, Period, Periods, Unfamiliar
from iobt_edge.events import Checkability


class Rating(StrEnum):
    """How well the other sensors can check a channel, or why they cannot."""

    WELL = "well"
    PARTLY = "partly"
    POORLY = "poorly"
    SWITCH = "switch"
    CONSTANT = "constant"
    NO_READINGS = "no_readings"
    UNCHECKED = "unchecked"


# The largest typical and detectable errors for a rating, as shares of the channel's usual range.
# Always guessing its mean has a typical error of about a quarter, and owes nothing to peers.
MAX_ERRORS = {Rating.WELL: (1 / 8, 1 / 3), Rating.PARTLY: (1 / 5, 1.0)}


@dataclass(frozen=True)
class Channel:
    feature: str  # as the engine names it
    heading: str  # as the recording does
    readings: int
    trace: Trace
    faults: Sequence[Fault]  # those of its sensor that show in it
    check: Checkability | None

    @cached_property
    def usual_range(self) -> tuple[float, float] | None:
        return self.trace.usual_range(self.faults) if self.readings else None

    @property
    def rating(self) -> Rating:
        if self.usual_range is None:
            return Rating.NO_READINGS
        low, high = self.usual_range
        if self.check is None:
            return Rating.CONSTANT if low == high else Rating.UNCHECKED
        typical, detectable = self.check.typical_error, self.check.detectable_error
        if detectable is None:
            return Rating.SWITCH
        for rating, (max_typical, max_detectable) in MAX_ERRORS.items():
            if typical <= max_typical * (high - low) and detectable <= max_detectable * (
                high - low
            ):
                return rating
        return Rating.POORLY


@dataclass(frozen=True)
class Sensor:
    name: str
    channels: Sequence[Channel]
    faults: Periods[Fault]
    absences: Periods[Period]

    @property
    def peers(self) -> tuple[str, ...]:
        """The sensors that it follows most closely."""
        return next((channel.check.peers for channel in self.channels if channel.check), ())

    @property
    def is_troubled(self) -> bool:
        return bool(self.faults or self.absences or self.is_silent)

    @property
    def is_silent(self) -> bool:
        return not any(channel.readings for channel in self.channels)


@dataclass(frozen=True)
class Findings:
    rows: int
    start: float
    end: float
    sensors: Sequence[Sensor]  # the longest faulty first, then the longest absent
    switched_off: Sequence[str]
    unfamiliar: Periods[Unfamiliar]

    @property
    def has_peer_checks(self) -> bool:
        return any(channel.check for sensor in self.sensors for channel in sensor.channels)
