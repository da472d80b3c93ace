"""Turns the engine's changes of state into periods: faults, absences and unfamiliar states."""

from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from iobt_edge.events import SensorChange, SiteChange
from iobt_edge.protocol import FaultKind, State
from iobt_edge.trust.state import duration_clause

MAX_LISTED = 100  # periods of one sort for a sensor; beyond this, the shortest are only counted


@dataclass
class Period:
    start: float
    end: float | None = None  # None while it is ongoing

    def until(self, now: float) -> float:
        return now if self.end is None else self.end

    def duration(self, now: float) -> float:
        return self.until(now) - self.start


@dataclass
class Unfamiliar(Period):
    sensors: tuple[str, ...] = ()  # that show it


@dataclass(frozen=True)
class Symptom:
    """One way in which a fault showed. `reason` describes it at the time when it was `found`."""

    kind: FaultKind
    feature: str
    reason: str
    found: float
    duration: float = 0.0


@dataclass
class Fault(Period):
    """An unbroken period in which a sensor was faulty, in one way or several."""

    symptoms: list[Symptom] = field(default_factory=list)  # the longest-lasting first

    def add(self, symptom: Symptom) -> None:
        """A symptom that recurs keeps its first reason, and its durations add up."""
        for known in self.symptoms:
            if (known.kind, known.feature) == (symptom.kind, symptom.feature):
                self.symptoms.remove(known)
                first = min(known, symptom, key=lambda each: each.found)
                symptom = replace(first, duration=known.duration + symptom.duration)
                break
        self.symptoms.append(symptom)
        self.symptoms.sort(key=lambda each: -each.duration)


P = TypeVar("P", bound=Period)


class Periods(Generic[P]):
    """A bounded list of periods that do not overlap, oldest first."""

    def __init__(self) -> None:
        self.listed: list[P] = []
        self.unlisted = 0
        self._unlisted_duration = 0.0

    def __len__(self) -> int:
        return len(self.listed) + self.unlisted

    @property
    def ongoing(self) -> P | None:
        return self.listed[-1] if self.listed and self.listed[-1].end is None else None

    def duration(self, now: float) -> float:
        return self._unlisted_duration + sum(period.duration(now) for period in self.listed)

    def append(self, period: P) -> None:
        if len(self.listed) == MAX_LISTED:
            shortest = min(self.listed, key=lambda each: each.duration(period.start))
            self.listed.remove(shortest)
            self.unlisted += 1
            self._unlisted_duration += shortest.duration(period.start)
        self.listed.append(period)

    def close(self, time: float) -> None:
        if period := self.ongoing:
            period.end = max(time, period.start)


class SensorLog:
    """One sensor's faults and absences. Call `finish` after its last change."""

    def __init__(self) -> None:
        self.faults, self.absences = Periods[Fault](), Periods[Period]()
        self._showing: tuple[Symptom, float] | None = None  # the present symptom, and its onset

    def take(self, change: SensorChange, last_reading: float) -> None:
        """An absence is noticed late, so it is dated from the sensor's `last_reading`."""
        absent = change.state is State.ABSENT
        time = last_reading if absent else change.time
        self._end_symptom(time)
        self.faults.close(time)
        if not absent:
            self.absences.close(time)
        elif not self.absences.ongoing:
            self.absences.append(Period(time))
        if change.confirmed and not absent:
            self._begin_symptom(change)

    def finish(self, time: float) -> None:
        self._end_symptom(time)

    def _begin_symptom(self, change: SensorChange) -> None:
        """It continues every earlier fault that had not ended by its onset."""
        assert change.kind
        assert change.feature
        assert change.onset is not None
        fault, listed = Fault(change.onset), self.faults.listed
        while listed and listed[-1].until(change.time) >= fault.start:
            earlier = listed.pop()
            fault.start = min(fault.start, earlier.start)
            for symptom in earlier.symptoms:
                fault.add(symptom)
        self.faults.append(fault)
        reason = change.reason.removesuffix(duration_clause(change.time - change.onset))
        self._showing = Symptom(change.kind, change.feature, reason, change.time), change.onset

    def _end_symptom(self, time: float) -> None:
        if self._showing:
            (symptom, onset), self._showing = self._showing, None
            self.faults.listed[-1].add(replace(symptom, duration=max(time - onset, 0)))


class SiteLog(Periods[Unfamiliar]):
    """The periods in which the site was in an unfamiliar state."""

    def take(self, change: SiteChange) -> None:
        if not change.sensors:
            self.close(change.time)
        elif period := self.ongoing:
            period.sensors = tuple(dict.fromkeys(period.sensors + change.sensors))
        else:
            self.append(Unfamiliar(change.time, sensors=change.sensors))
