"""Replaces the words in reports by their features.

The sink's features are the record of which words a channel has. So words come back after a restart
or with an import, and a word for which there was no room is not remembered.
"""

import math
from collections.abc import Collection
from dataclasses import replace

from iobt_edge.daemon.ingest.sink import Sink
from iobt_edge.formats.devices.field_filter import IDENTIFIER
from iobt_edge.formats.devices.messages import Report
from iobt_edge.formats.states import NO_WORD, ChannelStates, is_event, is_event_feature, is_no_word
from iobt_edge.protocol import ReportingMode, split_state


class WordEncoder:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        # By sensor and channel: those that have said a word, or nothing yet since a restart.
        self.channels: dict[str, dict[str, ChannelStates]] = {}
        self._events: dict[str, tuple[list[str], ReportingMode]] = {}  # of this frame, by sensor

    def restore(self, sensor: str, mode: ReportingMode) -> None:
        """Any channel of an earlier run may be a switch or a state, until it gives a number."""
        features = self._sink.features(sensor)
        self.channels[sensor] = {name: ChannelStates(name) for name in map(_channel_of, features)}
        if mode.max_silence:  # it may have been saved in the frame of an event
            self.note_events(sensor, features, mode)

    def encode(self, report: Report) -> Report:
        """Call `prune` once the sink has it."""
        channels = self.channels.setdefault(report.sensor, {})
        values: dict[str, str | float] = dict.fromkeys(filter(is_event, channels), NO_WORD)
        values |= {channel: x for channel, x in report.readings.items() if channel in channels}
        values |= report.words
        features = self._sink.features(report.sensor)
        said: dict[str, str] = {}
        report = replace(report, readings=dict(report.readings), states=said)
        for channel, value in values.items():
            if not (states := channels.get(channel)):
                states = channels[channel] = ChannelStates(channel, report.always_text)
                if channel in self._sink.channels(report.sensor):
                    states.learn(0.0)  # we have heard it, and not a word, so it gave a number
            states.always_text |= report.always_text
            states.adopt(features)
            report.readings.pop(channel, None)
            report.readings |= states.read(value)
            if states.is_identifier:
                report.void = [*report.void, channel]
                report.skipped[channel] = IDENTIFIER
            elif states.words and isinstance(value, str) and not is_no_word(value):
                said[channel] = value.strip()
                report.skipped.pop(channel, None)
            elif not states.words and not isinstance(value, str):
                del channels[channel]  # so that its numbers take the fast path
        # A word's path is among the void ones, which end any held value that has no reading.
        report.readings = {name: x for name, x in report.readings.items() if not math.isnan(x)}
        return report

    def note_events(self, sensor: str, features: Collection[str], mode: ReportingMode) -> None:
        if events := [*filter(is_event_feature, features)]:
            self._events[sensor] = events, mode

    def end_events(self, now: float) -> None:
        """Set the features of events back to 0. That never revives a sensor that holds values."""
        events, self._events = self._events, {}
        for sensor, (features, mode) in events.items():
            known = self._sink.channels(sensor)
            zeros = {name: 0.0 for name in features if name in known}
            if mode.max_silence:
                self._sink.observe_retained(sensor, zeros)
            elif zeros:
                self._sink.observe(sensor, zeros, now, mode, 0)

    def prune(self, sensor: str) -> None:
        """Forget the channels for which the sink has no feature, so that its limits bound ours."""
        if (channels := self.channels.pop(sensor, None)) is not None:
            kept = set(map(_channel_of, self._sink.features(sensor)))
            if channels := {name: states for name, states in channels.items() if name in kept}:
                self.channels[sensor] = channels


def without_events(readings: dict[str, float]) -> dict[str, float]:
    """For a report of unknown age, whose events are over."""
    return readings | dict.fromkeys(filter(is_event_feature, readings), 0.0)


def _channel_of(feature: str) -> str:
    return state[0] if (state := split_state(feature)) else feature
