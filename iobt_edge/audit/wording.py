"""The phrases that the text and the page share."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from iobt_edge.audit.findings import Channel, Findings, Rating, Sensor
from iobt_edge.audit.periods import Period, Periods, Symptom
from iobt_edge.formats.recording.reader import Recording

MAX_NAMES = 12  # in one sentence
MIN_MISSING = 0.01  # of the rows, for a channel's missing readings to be mentioned

ERRORS_EXPLAINED = (
    "A sensor's peers are the other sensors. The typical error is that of their estimate of a "
    "channel. The detectable error is the smallest sudden, lasting one that they report as a "
    "fault. The usual range holds nine in ten sound readings. All are in the channel's own unit."
)

_CANNOT_CHECK = {
    Rating.SWITCH: "it has few values or seldom changes, like a switch",
    Rating.CONSTANT: "it never changes",
    Rating.NO_READINGS: "it has no readings",
    Rating.UNCHECKED: "it has too few readings or changes, or there are too many channels",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, digits: int = 4) -> str:
    """Rounded to significant digits, but never within its whole part."""
    return f"{value:z.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:z.{digits}g}"


def names(every: Sequence[str]) -> str:
    shown = ", ".join(every[:MAX_NAMES])
    return f"{shown} and {len(every) - MAX_NAMES:,} more" if len(every) > MAX_NAMES else shown


def kind(symptom: Symptom) -> str:
    return symptom.kind.replace("_", " ")


def checks(channel: Channel) -> str:
    """How well the other sensors can check a channel."""
    if channel.rating in _CANNOT_CHECK:
        return f"Peers cannot check it: {_CANNOT_CHECK[channel.rating]}."
    check, usual = channel.check, channel.usual_range
    assert check
    assert check.detectable_error is not None
    assert usual
    subject = "it" if check.feature == channel.feature else check.feature
    return (
        f"Peers check {subject} {channel.rating}: typical error {number(check.typical_error, 2)}, "
        f"detectable {number(check.detectable_error, 2)}, "
        f"usual range {number(usual[0])} to {number(usual[1])}."
    )


def peers(sensor: Sensor) -> str:
    return f"Closest peers: {names(sensor.peers)}." if sensor.peers else "It has no close peer."


class Wording:
    """The phrases that depend on the recording's times."""

    def __init__(self, findings: Findings, recording: Recording) -> None:
        self._findings, self._recording = findings, recording

    def time(self, time: float) -> str:
        written = self._recording.as_written(time)
        if not self._recording.has_times:
            return f"row {written}"
        if isinstance(written, datetime) and not (written.second or written.microsecond):
            return written.isoformat(" ", "minutes")
        return str(written)

    def end(self, period: Period) -> str:
        return "ongoing" if period.end is None else self.time(period.end)

    def duration(self, period: Period) -> str:
        seconds = period.duration(self._findings.end)
        if not self._recording.has_times:
            rows = self._recording.as_written(seconds)
            assert isinstance(rows, int)
            return counted(rows, "row")
        for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
            if seconds >= 2 * length:
                return f"{number(seconds / length, 2)} {unit}"
        return f"{number(seconds, 2)} s"

    def extent(self) -> str:
        found = self._findings
        extent = f"{counted(len(found.sensors), 'sensor')}, {counted(found.rows, 'row')}"
        if not self._recording.has_times:
            return f"{extent}, numbered from 0"
        return f"{extent}, from {self.time(found.start)} to {self.time(found.end)}"

    def summary(self) -> Iterator[str]:
        """What to read first. The first sentence counts the faults."""
        found, sensors = self._findings, self._findings.sensors
        if faulty := [sensor.name for sensor in sensors if sensor.faults]:
            faults = counted(sum(len(sensor.faults) for sensor in sensors), "fault")
            yield f"{faults}, in {len(faulty):,} of {counted(len(sensors), 'sensor')}."
        else:
            yield "No faults found."
        for title, listed in {
            "Still faulty at the end": [s.name for s in sensors if s.faults.ongoing],
            "Still absent at the end": [s.name for s in sensors if s.absences.ongoing],
            "No readings at all": [s.name for s in sensors if s.is_silent],
            "Switched off, so not checked": found.switched_off,
        }.items():
            if listed:
                yield f"{title}: {names(listed)}."
        if found.unfamiliar:
            yield f"The site had {self.total(found.unfamiliar, 'unfamiliar period')}."
        if not found.has_peer_checks:
            yield (
                "Only stuck, wild and out-of-range readings and error codes could be found. "
                "Comparing sensors takes at least three that vary, and about 200 frames."
            )

    def verdict(self, sensor: Sensor) -> str:
        if sensor.is_silent:
            return "no readings"
        faults = self.total(sensor.faults, "fault") if sensor.faults else "no faults found"
        return f"{faults}, {self.total(sensor.absences, 'absence')}" if sensor.absences else faults

    def total(self, periods: Periods[Any], noun: str) -> str:
        span = self._findings.end - self._findings.start
        share = periods.duration(self._findings.end) / span if span else 1.0
        return f"{counted(len(periods), noun)} ({_percent(share)} of the time)"

    def missing(self, channel: Channel) -> str:
        """Empty unless a good share of its readings are missing."""
        share = 1 - channel.readings / self._findings.rows
        return f"{_percent(share)} of rows have no reading." if MIN_MISSING <= share < 1 else ""


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"
