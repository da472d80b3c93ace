"""Sets of MQTT topic filters, and the duplicates that overlapping filters cause."""

from collections.abc import Iterable

from paho.mqtt.client import topic_matches_sub
from paho.mqtt.matcher import MQTTMatcher

COPY_GAP = 0.1  # seconds within which a broker sends a message's copies for other filters


def widest(filters: Iterable[str]) -> list[str]:
    """The filters that no other one covers. They match all that `filters` do."""
    distinct = list(dict.fromkeys(filters))
    covered = {f for f in distinct for wide in distinct if wide != f and _covers(wide, f)}
    return [each for each in distinct if each not in covered]


def _covers(wide: str, narrow: str) -> bool:
    if narrow.endswith("#") and not (wide.endswith("#") and wide.count("/") <= narrow.count("/")):
        return False
    return topic_matches_sub(wide, narrow)


class FilterSet:
    def __init__(self, filters: Iterable[str]) -> None:
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for topic_filter in filters:
            self._matcher[topic_filter] = True

    def matches(self, topic: str) -> int:
        """How many of the filters match."""
        return sum(self._matcher.iter_match(topic))  # type: ignore[no-untyped-call]


class Copies:
    """Detects the copies that some brokers send, back to back, for each filter that matches."""

    def __init__(self, filters: Iterable[str]) -> None:
        self._filters = FilterSet(filters)
        self._topic, self._payload, self._time = "", b"", 0.0
        self._count = 0

    def is_copy(self, topic: str, payload: bytes, now: float) -> bool:
        if topic == self._topic and payload == self._payload and now - self._time < COPY_GAP:
            self._count += 1
            if self._count <= self._filters.matches(topic):
                return True
        self._topic, self._payload, self._time, self._count = topic, payload, now, 1
        return False
