"""The figures of `health`, in Prometheus's text format."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

PREFIX = "iobt_edge_"


class Figure(NamedTuple):
    path: str  # in `health`
    family: type[Counter] | type[Gauge]
    name: str
    meaning: str
    labels: tuple[str, ...] = ()  # one for each level of maps below the path
    scale: float = 1


FIGURES = (
    Figure("time", Gauge, "time_seconds", "The gateway's clock"),
    Figure("uptime", Gauge, "uptime_seconds", "Time since the start"),
    Figure("online", Gauge, "online", "Whether it is on the broker"),
    Figure("frames", Counter, "frames", "Frames closed"),
    Figure("taken", Counter, "taken", "Readings and labels taken", ("kind",)),
    Figure("rates", Gauge, "taken_per_second", "The same, lately", ("kind",)),
    Figure("refused", Counter, "refused", "Messages refused", ("kind", "cause")),
    Figure("ignored", Counter, "ignored", "Valid messages with nothing to read"),
    Figure("late", Counter, "late", "Readings taken after their frame had closed"),
    Figure("dropped", Counter, "dropped", "What was shed, skipped or not sent", ("kind",)),
    Figure("queued", Gauge, "queued", "Messages waiting", ("kind",)),
    Figure("silent_filters", Gauge, "silent_filters", "Filters that have never delivered"),
    Figure("outages", Counter, "outages", "Trouble with the broker", ("cause",)),
    Figure("errors", Counter, "errors", "Internal errors", ("step",)),
    Figure("memory_mb", Gauge, "memory_bytes", "Resident memory", scale=2**20),
    Figure("peak_memory_mb", Gauge, "peak_memory_bytes", "The most so far", scale=2**20),
    Figure("available_memory_mb", Gauge, "available_memory_bytes", "RAM it can have", scale=2**20),
    Figure("feature_limit", Gauge, "feature_limit", "Features beyond which new ones are refused"),
    Figure("store.ok", Gauge, "store_ok", "Whether the state is being saved"),
    Figure("store.unsaved", Gauge, "store_unsaved_frames", "Frames waiting for the disk"),
    Figure("store.lost", Counter, "store_lost_frames", "Frames that were never saved"),
    Figure("store.written_bytes", Counter, "store_written_bytes", "Bytes written"),
    Figure("store.frames", Gauge, "store_frames", "Frames in the journal"),
    Figure("store.free_bytes", Gauge, "store_free_bytes", "Room left on the disk"),
    Figure("store.snapshots", Gauge, "store_snapshots", "Snapshots kept"),
    Figure("store.set_aside", Gauge, "store_set_aside", "Damaged stores set aside"),
    Figure("history.ok", Gauge, "history_ok", "Whether history is being kept"),
    Figure("history.on_disk", Gauge, "history_on_disk", "Whether that is on disk"),
    Figure("history.since", Gauge, "history_start_time_seconds", "The time of its oldest frame"),
    Figure("history.resolution", Gauge, "history_resolution_seconds", "Between stored frames"),
    Figure("history.bytes", Gauge, "history_bytes", "Its size"),
    Figure("history.written_bytes", Counter, "history_written_bytes", "Bytes written"),
    Figure("history.dropped_events", Counter, "history_dropped_events", "Events not kept"),
    Figure("history.set_aside", Gauge, "history_set_aside", "Damaged files set aside"),
    Figure("commands.taken", Counter, "commands_taken", "Commands run"),
    Figure("commands.queued", Gauge, "commands_queued", "Requests waiting"),
    Figure("commands.refused", Counter, "commands_refused", "Requests refused", ("cause",)),
)


class HealthCollector(Collector):
    def __init__(self, health: Callable[[], Mapping[str, Any]]) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        health = self._health()
        for figure in FIGURES:
            value: Any = health
            for key in figure.path.split("."):
                value = value[key]
            family = figure.family(PREFIX + figure.name, figure.meaning, labels=figure.labels)
            for labels, number in _leaves(value, ()):
                family.add_metric(labels, number * figure.scale)
            yield family


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], float]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    else:
        yield keys, len(value) if isinstance(value, list) else value
