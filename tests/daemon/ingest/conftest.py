import json
import math

import pytest

from iobt_edge.daemon.ingest.devices import DeviceTracker
from iobt_edge.engine import Engine
from iobt_edge.events import SensorExpiry
from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.protocol import Label, Refusal
from iobt_edge.settings import EngineSettings
from iobt_edge.sources import Source


class TrackedSite:
    """A device tracker on a real engine, with a clock that moves a frame at a time."""

    def __init__(self, *sources, **settings):
        self.sources, self._settings = sources, EngineSettings(**settings)
        self.now, self.ever_absent = 0.0, set()
        self._start(None)

    @property
    def unix(self):
        return 1_800_000_000 + self.now

    def restart(self, edit=lambda saved: saved):
        self._start(edit(self.engine.save()))

    def reconnect(self):
        self.run(1)
        self.devices.reconnect(self.now)

    def send(self, topic, payload, retained=False):
        """The causes for which the message was not taken."""
        payload = payload if isinstance(payload, str) else json.dumps(payload)
        outcomes = self.devices.take(topic, payload.encode(), self.now, self.unix, retained)
        return [refusal.cause for _, refusal in outcomes if refusal]

    def run(self, frames):
        for _ in range(frames):
            self.now += self._settings.period
            for event in self.engine.tick(self.now):
                if isinstance(event, SensorExpiry):
                    self.devices.forget(event.sensor)
            self.devices.end_events(self.now)
            self.ever_absent |= self.absent()

    def absent(self):
        return {change.sensor for change, _ in self.engine.sensors() if change.state == "absent"}

    def held(self):
        """The values in the next frame, by channel, as a label would teach them."""
        self.run(1)
        self.engine.take_entries()
        try:
            self.engine.label("default", Label("any"), self.now)
        except Refusal as refusal:
            if refusal.cause != "no_frames":
                raise
            return {}
        (entry,) = self.engine.take_entries()
        values = zip(entry.features, entry.values[0].tolist(), strict=True)
        return {
            feature: value
            for feature, value in values
            if not math.isnan(value) and not is_from_time(feature, entry.features)
        }

    def _start(self, saved):
        self.engine = Engine(self._settings, journal=True)
        if saved:
            self.engine.restore(saved, lambda _: ())
        sources = [Source(**source) for source in self.sources]
        self.devices = DeviceTracker(sources, self.engine, "iobt/hall/", self._settings.period)
        self.devices.reconnect(self.now)


@pytest.fixture
def site_with():
    return TrackedSite
