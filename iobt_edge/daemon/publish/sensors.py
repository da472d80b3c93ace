"""Keeps each sensor's state on a retained topic, except for an excess of passing sensors.

A passing sensor is one that was heard only briefly and that no member uses, such as a tyre
pressure sensor that drove by. There may be thousands, so only the latest keep their topics.
"""

import math
from collections.abc import Callable

from iobt_edge.daemon.bus import EventBus, SensorPublished, SensorWithdrawn
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import Prediction, Selection, SensorChange, SensorExpiry
from iobt_edge.formats.outputs import payload

MAX_PASSING = 256  # with a topic. This leaves half of Home Assistant's indicators for the others
REVIEW_INTERVAL = 1.0  # seconds between reviews, each of which takes a pass over every feature


class SensorPublisher:
    def __init__(
        self, bus: EventBus, outbox: Outbox, topics: Topics, passing: Callable[[], list[str]]
    ) -> None:
        """`passing` lists the passing sensors, longest silent first."""
        self._bus, self._outbox, self._topics, self._passing = bus, outbox, topics, passing
        # Each sensor's latest state is in one of these two, until it expires.
        self._published: dict[str, SensorChange] = {}
        self._withheld: dict[str, SensorChange] = {}
        self._review_due = -math.inf
        bus.subscribe(SensorChange, self._on_change)
        bus.subscribe(SensorExpiry, self._on_expiry)
        bus.subscribe(Prediction, self._on_prediction)
        bus.subscribe(Selection, lambda _: self._review())  # a member may use a withheld sensor

    def _on_change(self, change: SensorChange) -> None:
        if change.sensor in self._withheld:
            self._withheld[change.sensor] = change
        else:
            self._publish(change)

    def _on_expiry(self, expiry: SensorExpiry) -> None:
        if not self._withheld.pop(expiry.sensor, None):
            self._withdraw(expiry.sensor)

    def _on_prediction(self, prediction: Prediction) -> None:
        if prediction.time >= self._review_due:
            self._review_due = prediction.time + REVIEW_INTERVAL
            self._review()

    def _review(self) -> None:
        """A withheld sensor stays so while it is passing, or slow sensors would swap places."""
        if len(self._published) <= MAX_PASSING and not self._withheld:
            return
        passing = self._passing()
        for sensor in [each for each in passing if each in self._published][:-MAX_PASSING]:
            self._withheld[sensor] = self._published[sensor]
            self._withdraw(sensor)
        for sensor in sorted(self._withheld.keys() - passing):
            self._publish(self._withheld.pop(sensor))

    def _publish(self, change: SensorChange) -> None:
        self._published[change.sensor] = change
        self._outbox.retain(self._topics.sensor(change.sensor), payload(change, clock_offset()))
        self._bus.publish(SensorPublished(change))

    def _withdraw(self, sensor: str) -> None:
        self._published.pop(sensor, None)
        self._outbox.clear(self._topics.sensor(sensor))
        self._bus.publish(SensorWithdrawn(sensor))
