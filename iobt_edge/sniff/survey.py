"""A survey of a site's messages: what would be taken, and what would not."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.formats.devices import Decoded, Ignored, Presence, Report
from iobt_edge.protocol import Refusal, ReportingMode, check_name
from iobt_edge.settings import EngineSettings
from iobt_edge.sniff.recording import Recorder

MAX_REASONS = 200  # for ignoring a message, or a sensor's fields, that are told apart
MAX_EXAMPLES = 3  # topics for each reason


@dataclass
class Sighting:
    """What one sensor has sent."""

    reports: int = 0
    state: str = ""
    channels: dict[str, str] = field(default_factory=dict)  # the latest value, in words
    skipped: dict[str, str] = field(default_factory=dict)  # why, by path


class Survey:
    """Stands in for the engine, with its limits. Set `now` before each message."""

    def __init__(self, settings: EngineSettings, recorder: Recorder | None = None) -> None:
        self.now = 0.0
        self.messages = 0
        self.sensors: dict[str, Sighting] = {}
        self.ignored: Counter[str] = Counter()  # by reason
        self.examples: dict[str, list[str]] = {}  # topics, by reason
        self._settings = settings
        self._recorder = recorder
        self._features = 0

    def observe(
        self,
        sensor: str,
        readings: Mapping[str, float],
        time: float,
        mode: ReportingMode,
        size: int,
    ) -> None:
        state = "on change, or sleeping" if mode.max_silence else "periodic"
        self._sighting(sensor, [c for c in readings if not math.isnan(readings[c])]).state = state
        if self._recorder is not None:
            window = self._settings.window_of(sensor, mode)
            self._recorder.observe(sensor, readings, time, ReportingMode(mode.max_silence, window))

    def observe_samples(
        self,
        sensor: str,
        channels: Mapping[str, ArrayLike],
        rate: float,
        time: float,
        mode: ReportingMode,
        size: int,
    ) -> None:
        self._sighting(sensor, channels).state = "waveform"
        if self._recorder is not None:
            self._recorder.observe_samples(sensor, channels, rate, time)

    def lose(self, sensor: str) -> None:
        self.sensors[sensor].state = "offline"
        if self._recorder is not None:
            self._recorder.lose(sensor, self.now)

    def note(self, topic: str, said: Decoded, refusal: Refusal | None) -> None:
        """A retained reading is shown too: it is what that sensor's live ones will look like."""
        if refusal or isinstance(said, Ignored):
            self.ignore(topic, said.why if isinstance(said, Ignored) else str(refusal))
        if not isinstance(said, Report) or (refusal and refusal.cause != "retained"):
            return
        values = {channel: f"{value:g}" for channel, value in said.readings.items()}
        values |= {
            c: f"{len(block)} samples at {said.rate:g} Hz" for c, block in said.waves.items()
        }
        try:
            sighting = self._sighting(said.sensor, values)
        except Refusal as no_room:
            self.ignore(topic, str(no_room))
            return
        sighting.reports += 1
        sighting.state = sighting.state or "only retained"
        sighting.channels |= values
        if len(sighting.skipped) < MAX_REASONS:
            sighting.skipped |= said.skipped

    def ignore(self, topic: str, why: str) -> None:
        if why not in self.ignored and len(self.ignored) >= MAX_REASONS:
            why = "other reasons"
        self.ignored[why] += 1
        examples = self.examples.setdefault(why, [])
        if topic not in examples and len(examples) < MAX_EXAMPLES:
            examples.append(topic)

    def _sighting(self, sensor: str, channels: Collection[str]) -> Sighting:
        sighting = self.sensors.get(sensor, Sighting())
        new = [channel for channel in channels if channel not in sighting.channels]
        for name in sensor, *new:
            check_name("the name", name)
        if sensor not in self.sensors and len(self.sensors) >= self._settings.max_sensors:
            raise Refusal("too_many_sensors", "no room for another sensor: raise max_sensors")
        if self._features + len(new) > self._settings.max_features:
            raise Refusal("too_many_features", "no room for another channel: raise max_features")
        self._features += len(new)
        sighting.channels |= dict.fromkeys(new, "")
        return self.sensors.setdefault(sensor, sighting)


def meaning(said: Sequence[Decoded]) -> dict[str, Any]:
    """A message in plain JSON types. Of a batch, the latest value of each channel is shown.

    >>> meaning([Report("tank", {"level": 1.0}), Report("tank", {"level": 2.0})])
    {'sensor': 'tank', 'readings': {'level': 2.0}}
    """
    sensors: dict[str, dict[str, Any]] = {}
    reporting = {item.sensor for item in said if isinstance(item, Report)}
    for item in said:
        if isinstance(item, Report):
            line = sensors.setdefault(item.sensor, {"sensor": item.sensor, "readings": {}})
            line["readings"] |= item.readings
            if item.waves:
                blocks = {c: np.asarray(block).tolist() for c, block in item.waves.items()}
                line |= {"samples": line.get("samples", {}) | blocks, "rate": item.rate}
        elif isinstance(item, Presence) and item.sensor not in reporting:
            sensors[item.sensor] = {"sensor": item.sensor, "online": item.online}
    if not sensors:
        return {"ignore": True}
    first, *others = sensors.values()
    return first | {"others": others} if others else first
