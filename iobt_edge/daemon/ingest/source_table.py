"""Finds the configured source that a topic belongs to."""

import re
from collections.abc import Sequence
from functools import lru_cache

from paho.mqtt.matcher import MQTTMatcher

from iobt_edge.formats.devices import decoder_for
from iobt_edge.formats.devices.decoder import MAX_TOPIC_LENGTH
from iobt_edge.formats.devices.messages import Ignored
from iobt_edge.protocol import Origin, ReportingMode
from iobt_edge.sources import CUSTOM_MAPPING, HOME_ASSISTANT_STATUS, Liveness, Source

MAX_ROUTES = 16_384  # topics whose source is cached
MAX_OWN_LENGTH = 512  # characters in the topic of an entity, whose id has at most 255
MAX_MODES = 1024  # cached for one source

NO_SOURCE = Ignored("no source has a topic that matches")
NODE_TOPIC = Ignored("the daemon's own topic")
BIRTH = Ignored("whether Home Assistant is online")
OWN_ENTITY = Ignored("one of the daemon's own entities in Home Assistant")


class ActiveSource:
    """One configured source with its decoder. Pydantic's fields are slow, so some are copied."""

    def __init__(self, source: Source) -> None:
        self.source, self.decoder = source, decoder_for(source)
        self.preset, self.max_age = source.preset, source.max_age
        usual = None if "max_silence" in source.model_fields_set else self.decoder.max_silence
        self.max_silence = usual or source.max_silence
        self.payload_clock = source.clock == "payload"
        self.mode = lru_cache(MAX_MODES)(self._mode)  # the engine is quickest with the same object

    def _mode(
        self, liveness: Liveness, separate_channels: bool, bridges: tuple[str, ...]
    ) -> ReportingMode:
        origin = Origin(self.preset, bridges, sleeps=liveness is Liveness.SLEEPING)
        if liveness is Liveness.PERIODIC:
            return ReportingMode(None, self.source.window, self.decoder.interval, origin=origin)
        separate_channels &= not origin.sleeps  # a sleeping device's channels may all pause
        return ReportingMode(self.max_silence, self.source.window, None, separate_channels, origin)


class SourceTable:
    def __init__(self, sources: Sequence[Source], node_prefix: str) -> None:
        self.sources = [ActiveSource(source) for source in sources]
        self._node_prefix = node_prefix
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for active in reversed(self.sources):  # of two sources with one filter, the first wins
            for topic_filter in active.source.filters:
                self._matcher[topic_filter] = active
            if active.preset == "home-assistant":
                self._matcher[HOME_ASSISTANT_STATUS] = active
        self._own_entities: re.Pattern[str] | None = None
        self._cached = lru_cache(MAX_ROUTES)(self._match)

    def find(self, topic: str) -> ActiveSource | Ignored:
        # A topic may have 64 kB. One that is to be refused for its length must not fill the cache.
        return self._cached(topic) if len(topic) <= MAX_TOPIC_LENGTH else self._match(topic)

    def take_all_topics(self) -> None:
        """Give the first source whatever matches no filter. Call it before `find`."""
        self._matcher["#"] = self.sources[0]

    def exclude_own_entities(self, topics: re.Pattern[str]) -> None:
        self._own_entities = topics
        self._cached.cache_clear()

    def _match(self, topic: str) -> ActiveSource | Ignored:
        """The narrowest filter wins: from the left, a name beats `+`, and `+` beats `#`."""
        if topic.startswith(self._node_prefix):
            return NODE_TOPIC
        if (
            self._own_entities
            and len(topic) <= MAX_OWN_LENGTH
            and self._own_entities.fullmatch(topic)
        ):
            return OWN_ENTITY
        found = next(self._matcher.iter_match(topic), NO_SOURCE)  # type: ignore[no-untyped-call]
        is_mapped = isinstance(found, ActiveSource) and found.preset == CUSTOM_MAPPING
        return BIRTH if is_mapped and topic == HOME_ASSISTANT_STATUS else found
