"""An inventory of a site's messages: which readings the daemon would use, and what it would not."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from iobt_edge.formats.devices.messages import (
    Decoded,
    Ignored,
    Presence,
    Report,
    Unavailable,
    Waves,
)
from iobt_edge.protocol import Refusal, ReportingMode, check_name, split_state
from iobt_edge.settings import EngineSettings
from iobt_edge.sniff.recording import RecordingBuilder

MAX_REASONS = 200  # distinct reasons for ignoring messages, and skipped fields of one sensor
MAX_EXAMPLES = 3  # topics for each reason


@dataclass
class SeenSensor:
    """What one sensor has sent."""

    reports: int = 0
    state: str = ""
    channels: dict[str, str] = field(default_factory=dict)  # the latest value, in words
    skipped: dict[str, str] = field(default_factory=dict)  # why each path was left out


class Inventory:
    """Receives readings in place of the engine, with its limits. Set `now` before each message."""

    def __init__(self, settings: EngineSettings, recording: RecordingBuilder | None = None) -> None:
        self.now = 0.0
        self.messages = 0
        self.sensors: dict[str, SeenSensor] = {}
        self.ignored: Counter[Ignored] = Counter()
        self.examples: dict[Ignored, list[str]] = {}  # a few topics for each reason
        self._settings = settings
        self._recording = recording
        self._features = 0

    def observe(
        self, sensor: str, readings: dict[str, float], time: float, mode: ReportingMode, size: int
    ) -> None:
        state = "on change, or sleeping" if mode.max_silence else "periodic"
        self._register(sensor, [c for c in readings if not math.isnan(readings[c])]).state = state
        if self._recording:
            window = self._settings.window_of(sensor, mode)
            self._recording.observe(sensor, readings, time, ReportingMode(mode.max_silence, window))

    def observe_retained(self, sensor: str, readings: dict[str, float]) -> None:
        """A recording has only live readings."""
        self._register(sensor, [c for c in readings if not math.isnan(readings[c])])

    def observe_samples(
        self, sensor: str, channels: Waves, rate: float, time: float, mode: ReportingMode, size: int
    ) -> None:
        self._register(sensor, channels).state = "waveform"
        if self._recording:
            self._recording.observe_samples(sensor, channels, rate, time)

    def lose(self, sensor: str) -> None:
        if sensor in self.sensors:
            self.sensors[sensor].state = "offline"
            if self._recording:
                self._recording.lose(sensor, self.now)

    def channels(self, sensor: str) -> Collection[str]:
        return self.sensors[sensor].channels if sensor in self.sensors else ()

    def features(self, sensor: str) -> Collection[str]:
        return self.channels(sensor)

    def reporting_modes(self) -> dict[str, ReportingMode]:
        """Nothing is kept from an earlier run."""
        return {}

    def add(self, topic: str, decoded: Decoded, refusal: Refusal | None) -> None:
        """Record a decoded message. Retained readings count, as they show what live ones hold."""
        if refusal or isinstance(decoded, Ignored):
            self.ignore(topic, decoded if isinstance(decoded, Ignored) else Ignored(str(refusal)))
        if not isinstance(decoded, Report) or (refusal and refusal.cause != "retained"):
            return
        values = {channel: f"{value:g}" for channel, value in decoded.readings.items()}
        for channel, block in decoded.waves.items():
            values[channel] = f"{len(block)} samples at {decoded.rate:g} Hz"
        try:
            seen = self._register(decoded.sensor, values)
        except Refusal as no_room:
            self.ignore(topic, Ignored(str(no_room)))
            return
        seen.reports += 1
        seen.state = seen.state or "only retained"
        seen.channels |= values
        for channel in decoded.states or ():
            seen.skipped.pop(channel, None)
        if len(seen.skipped) < MAX_REASONS:
            seen.skipped |= decoded.skipped

    def ignore(self, topic: str, why: Ignored) -> None:
        if why not in self.ignored and len(self.ignored) >= MAX_REASONS:
            why = Ignored("other reasons")
        self.ignored[why] += 1
        examples = self.examples.setdefault(why, [])
        if topic not in examples and len(examples) < MAX_EXAMPLES:
            examples.append(topic)

    def _register(self, sensor: str, channels: Collection[str]) -> SeenSensor:
        seen = self.sensors.get(sensor, SeenSensor())
        new = [channel for channel in channels if channel not in seen.channels]
        for name in sensor, *new:
            check_name("the name", name)
        if sensor not in self.sensors and len(self.sensors) >= self._settings.max_sensors:
            raise Refusal("too_many_sensors", "no room for another sensor: raise max_sensors")
        if self._features + len(new) > self._settings.max_features:
            raise Refusal("too_many_features", "no room for another channel: raise max_features")
        self._features += len(new)
        seen.channels |= dict.fromkeys(new, "")
        return self.sensors.setdefault(sensor, seen)


def as_json(decoded: Sequence[Decoded]) -> dict[str, Any]:
    """A decoded message in plain JSON types. For a batch, each channel shows its latest value.

    >>> as_json([Report("tank", {"level": 1.0}), Report("tank", {"level": 2.0})])
    {'sensor': 'tank', 'readings': {'level': 2.0}}
    """
    sensors: dict[str, dict[str, Any]] = {}
    reporting = {item.sensor for item in decoded if isinstance(item, Report)}
    ignored = any(isinstance(item, Ignored) for item in decoded)
    for item in decoded:
        if isinstance(item, Report):
            line = sensors.setdefault(item.sensor, {"sensor": item.sensor, "readings": {}})
            line["readings"] |= {c: x for c, x in item.readings.items() if not split_state(c)}
            if item.states:
                line["states"] = line.get("states", {}) | item.states
            if item.waves:
                blocks = {c: block.tolist() for c, block in item.waves.items()}
                line |= {"samples": line.get("samples", {}) | blocks, "rate": item.rate}
        elif isinstance(item, Presence) and item.sensor not in reporting:
            sensors[item.sensor] = {"sensor": item.sensor, "online": item.online}
        elif isinstance(item, Unavailable) and not (reporting or ignored):
            sensors[item.sensor] = {"sensor": item.sensor, "online": False}
    if not sensors:
        return {"ignore": True}
    for line in sensors.values():
        if "states" in line and not line["readings"]:
            del line["readings"]
    first, *others = sensors.values()
    return first | {"others": others} if others else first
