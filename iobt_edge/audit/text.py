"""An audit as text for a terminal."""

from collections.abc import Iterator
from textwrap import TextWrapper
from typing import Any

from iobt_edge.audit import wording
from iobt_edge.audit.findings import Findings, Sensor
from iobt_edge.audit.periods import Fault, Period, Periods
from iobt_edge.audit.wording import Wording

WIDTH = 100  # characters


def lines(title: str, findings: Findings, words: Wording) -> Iterator[str]:
    yield f"{title}: {words.extent()}"
    for sentence in words.summary():
        yield from _wrapped(sentence, 0)
    if findings.unfamiliar:
        yield ""
        yield "Unfamiliar periods, when many sensors moved at once and none was blamed"
        for period in findings.unfamiliar.listed:
            yield f"  {_span(period, words)}"
            yield from _wrapped(f"Shown by {wording.names(period.sensors)}.", 6)
        yield from _unlisted(findings.unfamiliar, "period")
    for sensor in findings.sensors:
        yield ""
        yield f"{sensor.name}: {words.verdict(sensor)}"
        yield from _periods(sensor, words)
        if findings.has_peer_checks and not sensor.is_silent:
            yield from _checks(sensor, words)
    if findings.has_peer_checks:
        yield ""
        yield from _wrapped(wording.ERRORS_EXPLAINED, 0)


def _periods(sensor: Sensor, words: Wording) -> Iterator[str]:
    for period in sorted([*sensor.faults.listed, *sensor.absences.listed], key=lambda p: p.start):
        if not isinstance(period, Fault):
            yield f"  {_span(period, words)}: absent"
            continue
        kinds = dict.fromkeys(map(wording.kind, period.symptoms))
        yield f"  {_span(period, words)}: {', '.join(kinds)}"
        for symptom in period.symptoms:
            yield from _wrapped(f"At {words.time(symptom.found)}, {symptom.reason}", 6)
    yield from _unlisted(sensor.faults, "fault")
    yield from _unlisted(sensor.absences, "absence")


def _checks(sensor: Sensor, words: Wording) -> Iterator[str]:
    for channel in sensor.channels:
        prefix = f"{channel.heading}: " if len(sensor.channels) > 1 else ""
        yield from _wrapped(f"{prefix}{wording.checks(channel)} {words.missing(channel)}", 2)
    if any(channel.check for channel in sensor.channels):
        yield from _wrapped(wording.peers(sensor), 2)


def _span(period: Period, words: Wording) -> str:
    end = ", ongoing" if period.end is None else f" to {words.time(period.end)}"
    return f"{words.time(period.start)}{end} ({words.duration(period)})"


def _unlisted(periods: Periods[Any], noun: str) -> Iterator[str]:
    if periods.unlisted:
        yield f"  Not listed: {wording.counted(periods.unlisted, f'shorter {noun}')}."


def _wrapped(text: str, indent: int) -> list[str]:
    first, later = " " * indent, " " * (indent and indent + 2)
    return TextWrapper(WIDTH, first, later, break_long_words=False, break_on_hyphens=False).wrap(
        text
    )
