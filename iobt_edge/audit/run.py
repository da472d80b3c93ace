"""Runs a recording through the engine without labels, and collects what trust reports."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from iobt_edge.audit.envelope import Envelope
from iobt_edge.audit.findings import Channel, Findings, Sensor
from iobt_edge.audit.periods import SensorLog, SiteLog
from iobt_edge.engine import Engine
from iobt_edge.events import Checkability, Event, SensorChange, SiteChange
from iobt_edge.formats.recording.block import Block
from iobt_edge.protocol import DEFAULT_TASK, sensor_name, split_feature
from iobt_edge.replay.windows import SampleFramer, frame_period, windows
from iobt_edge.settings import EngineSettings, TaskSettings


class Audit:
    """Call `feed` with each block of a recording whose labels are skipped, then `finish`."""

    def __init__(
        self, settings: EngineSettings, headings: Sequence[str], held: Collection[str]
    ) -> None:
        self.rows = 0
        self._headings = headings
        self._engine = Engine(_for_audit(settings, headings), held=held)
        has_windows = bool(windows(settings, headings))
        self._framer = SampleFramer(settings, DEFAULT_TASK, headings, 0) if has_windows else None
        self._envelope = Envelope(len(headings))
        self._column_of: dict[str, int] = {}  # by feature, as the engine names it
        self._features: dict[str, list[str]] = {}  # by sensor
        for column, (sensor, channel) in enumerate(map(split_feature, headings)):
            self._column_of[feature := f"{sensor_name(sensor)}.{channel}"] = column
            self._features.setdefault(sensor_name(sensor), []).append(feature)
        self._off = sorted(self._features.keys() & map(sensor_name, settings.switched_off()))
        self._logs = {name: SensorLog() for name in self._features if name not in self._off}
        self._site = SiteLog()
        self._last_readings = np.full(len(headings), -np.inf)  # their times, before this block

    def feed(self, block: Block) -> None:
        self._envelope.add(block.times, block.values)
        reading_times = np.where(np.isnan(block.values), self._last_readings, block.times[:, None])
        last_readings = np.maximum.accumulate(reading_times)  # by row and column
        for event in self._run(block):
            if isinstance(event, SiteChange):
                self._site.take(event)
            elif isinstance(event, SensorChange) and event.sensor in self._logs:
                row = np.searchsorted(block.times, event.time, side="right") - 1
                columns = [self._column_of[feature] for feature in self._features[event.sensor]]
                self._logs[event.sensor].take(event, float(last_readings[row, columns].max()))
        self._last_readings = last_readings[-1].copy()
        self.rows += len(block.times)

    def finish(self) -> Findings:
        start, end = self._envelope.start, self._envelope.end
        checks = self._best_checks(self._engine.checkability())
        sensors = []
        for name, log in self._logs.items():
            log.finish(end)
            channels = list(self._channels(self._features[name], log, checks))
            sensors.append(Sensor(name, channels, log.faults, log.absences))
        sensors.sort(
            key=lambda sensor: (-sensor.faults.duration(end), -sensor.absences.duration(end))
        )
        return Findings(self.rows, start, end, sensors, self._off, self._site)

    def _run(self, block: Block) -> list[Event]:
        if self._framer:
            return self._framer.feed(self._engine, block)[0]
        return self._engine.feed(self._headings, block.times, block.values)

    def _source_of(self, feature: str) -> str:
        """The recorded feature. With a window, the engine checks its mean and its deviation."""
        return feature if feature in self._column_of else feature.rpartition(".")[0]

    def _best_checks(self, checks: Sequence[Checkability]) -> dict[str, Checkability]:
        """By recorded feature, the check that finds the smallest error."""
        worst_first = sorted(checks, key=lambda check: -(check.detectable_error or math.inf))
        return {self._source_of(check.feature): check for check in worst_first}

    def _channels(
        self, features: Iterable[str], log: SensorLog, checks: dict[str, Checkability]
    ) -> Iterator[Channel]:
        for feature in features:
            column = self._column_of[feature]
            faults = [
                fault
                for fault in log.faults.listed
                if any(self._source_of(symptom.feature) == feature for symptom in fault.symptoms)
            ]
            readings, trace = int(self._envelope.counts[column]), self._envelope.trace(column)
            heading = self._headings[column]
            yield Channel(feature, heading, readings, trace, faults, checks.get(feature))


def _for_audit(settings: EngineSettings, headings: Sequence[str]) -> EngineSettings:
    """No task learns, not even a virtual sensor."""
    tasks, period = {DEFAULT_TASK: TaskSettings()}, frame_period(settings, headings)
    return settings.model_copy(update={"tasks": tasks, "period": period})
