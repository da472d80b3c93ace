"""Waveforms: samples in, features over a window out.

Each channel's mean and standard deviation are *watched*: computed for every frame, for liveness and
trust to judge. The rest are *derived*: computed only when asked for, from the stored samples.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.waveform.buffer import SENSOR_BYTES, SITE_BYTES, SampleBuffer, SampleStore
from iobt_edge.features.waveform.recipes import Recipe, recipes
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.waveform.statistics import BASIC, mean_and_std
from iobt_edge.numeric import pad_columns
from iobt_edge.protocol import Group, Refusal


@dataclass(slots=True)
class _Sensor:
    traces: dict[str, SampleBuffer] = field(default_factory=dict)  # by channel
    watched: dict[str, list[int]] = field(default_factory=dict)  # columns, by channel


@dataclass(frozen=True, slots=True, eq=False)
class _Derived:
    recipe: Recipe
    columns: Indices


class WaveformTransform:
    """The site's samples, held for the last `history` frames, and the features of their windows.

    A channel's window ends at its latest sample that the frame saw, so a held frame stays whole.
    """

    def __init__(self, registry: FeatureRegistry, history: int = 4096) -> None:
        self.parents: Indices = np.empty(0, np.int64)  # by column: its watched one, if derived
        self._registry = registry
        self._store = SampleStore(history)
        self._sensors: dict[str, _Sensor] = {}
        self._derived: dict[int, _Derived] = {}  # by column

    def __bool__(self) -> bool:
        return bool(self._sensors)

    def add(
        self,
        sensor: str,
        channels: Mapping[str, tuple[Reals, Readings]],
        window: float,
        groups: Collection[Group],
    ) -> None:
        """Take each channel's times and values, or refuse them all. An empty one gets columns."""
        if not channels:
            return
        if sensor not in self._sensors or channels.keys() - self._sensors[sensor].traces:
            self._register(sensor, channels, window, groups)
        traces = self._sensors[sensor].traces
        before: list[tuple[SampleBuffer, int]] = []
        for channel, (times, values) in channels.items():
            if not len(times):
                continue
            trace = traces[channel]
            trace.window = float(window)
            if not self._store.reserve(trace, len(times), len(traces)):
                for taken, count in before:
                    taken.count -= count
                raise Refusal(
                    "window_too_long",
                    f"no room for a window of {window:g} s of {sensor!r}: samples may take "
                    f"{SENSOR_BYTES >> 20} MiB a sensor and {SITE_BYTES >> 20} MiB in all; "
                    "shorten the window or the period, or send fewer samples",
                )
            trace.append(times, values, self._store.closed)
            before.append((trace, len(times)))

    def summarise(self, ends: Reals, readings: Readings) -> None:
        """Close frames: write the watched features of each channel that has new samples in one."""
        bounds = np.concatenate([[self._store.closed], ends])
        for sensor in self._sensors.values():
            for channel, trace in sensor.traces.items():
                stops = trace.stops(bounds)
                if stops[0] == stops[-1]:
                    continue
                fresh = np.flatnonzero(stops[1:] > stops[:-1])
                out = np.full((len(fresh), len(BASIC)), np.nan)
                mean_and_std(trace.values, trace.spans(ends[fresh]), out)
                readings[fresh[:, None], sensor.watched[channel]] = out
        self._store.close(ends)

    def fill(self, ends: Reals, values: Readings, columns: Indices) -> None:
        """Write the derived features among `columns` for these frames, NaN if samples are gone."""
        wanted = np.zeros(max(len(self.parents), values.shape[1]), np.bool_)
        wanted[columns] = True
        for derived in dict.fromkeys(map(self._derived.get, columns.tolist())):
            if derived:
                asked = wanted[derived.columns]
                values[:, derived.columns[asked]] = derived.recipe.compute(ends)[:, asked]

    def group_of(self, column: int) -> Group:
        """Means, deviations and plain readings count as statistics."""
        return self._derived[column].recipe.group if column in self._derived else Group.STATISTICAL

    def clear(self, columns: Indices) -> None:
        """Forget these columns, and the samples of the channels whose watched ones they are."""
        expired = set(columns.tolist())
        for column in expired & self._derived.keys():
            del self._derived[column]
            self.parents[column] = -1
        for name, sensor in list(self._sensors.items()):
            for channel, watched in list(sensor.watched.items()):
                if not expired.isdisjoint(watched):
                    del sensor.watched[channel]
                    self._store.release(sensor.traces.pop(channel))
            if not sensor.traces:
                del self._sensors[name]

    def _register(
        self, name: str, channels: Iterable[str], window: float, groups: Collection[Group]
    ) -> None:
        """Give columns to the features that new channels bring, or change nothing."""
        traces = dict(self._sensors.get(name, _Sensor()).traces)
        traces |= {channel: SampleBuffer(window) for channel in channels if channel not in traces}
        watched = {channel: [f"{channel}.{feature}" for feature in BASIC] for channel in traces}
        derived = list(recipes(traces, groups))
        features = chain(*watched.values(), *(recipe.features for recipe in derived))
        columns = self._registry.columns(name, dict.fromkeys(features))

        self._registry.revision += 1  # stored features have their columns, but no parents yet
        sensor = self._sensors[name] = _Sensor(traces)
        for channel, names in watched.items():
            sensor.watched[channel] = self._registry.columns(name, names)
        self.parents = pad_columns(self.parents, max(columns) + 1, -1)
        for recipe in derived:
            own = self._registry.columns(name, recipe.features)
            self.parents[own] = [sensor.watched[channel][0] for channel in recipe.features.values()]
            self._derived |= dict.fromkeys(own, _Derived(recipe, np.array(own, np.int64)))
