"""Waveforms: samples in, features over a window out.

The mean and standard deviation of each sampled channel are computed for every frame and treated
as readings, so that staleness and trust can check them. All other features are derived on demand,
from the stored samples.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.registry import FeatureRegistry, RegisteredSensor, Released
from iobt_edge.features.transform import FeatureTransform
from iobt_edge.features.waveform.buffer import SENSOR_BYTES, SITE_BYTES, SampleBuffer, SampleStore
from iobt_edge.features.waveform.recipes import Recipe, recipes
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.waveform.statistics import BASIC, mean_and_std
from iobt_edge.protocol import Group, Refusal
from iobt_edge.settings import EngineSettings

AddChannels = Callable[[str, Collection[str]], RegisteredSensor]


class WaveformTransform(FeatureTransform):
    """Holds the samples of the last `history` frames.

    A channel's window ends at the latest sample that the frame saw, so a frame that only holds
    earlier readings has the same features as the one before.
    """

    def __init__(
        self, settings: EngineSettings, registry: FeatureRegistry, history: History
    ) -> None:
        super().__init__(settings, registry, history)
        self._store = SampleStore(settings.history)
        self._buffers: dict[str, dict[str, SampleBuffer]] = {}  # by sensor and channel
        self._summary_columns: dict[SampleBuffer, list[int]] = {}
        self._recipe_of = registry.by_column(np.array(None))
        self._place_in_recipe = registry.by_column(0)
        registry.on_release(self._release)

    def features_of(self, sensor: str, channels: Collection[str]) -> dict[str, str]:
        if not any(f"{name}.{BASIC[0]}" in channels for name in self._buffers.get(sensor, ())):
            return {}
        return {
            name: f"{channel}.{BASIC[0]}"
            for recipe in self._recipes(sensor)
            for name, channel in recipe.features.items()
        }

    def compute(self, frames: Frames, columns: Indices) -> None:
        """A feature is NaN if the samples of its window are no longer held."""
        by_recipe: dict[Recipe, list[int]] = defaultdict(list)
        for column, recipe in zip(columns.tolist(), self._recipe_of.array[columns], strict=True):
            by_recipe[recipe].append(column)
        for recipe, wanted in by_recipe.items():
            places = self._place_in_recipe.array[wanted]
            frames.values[:, wanted] = recipe.compute(frames.times)[:, places]

    def add_samples(
        self,
        sensor: str,
        channels: Mapping[str, tuple[Reals, Readings]],
        window: float,
        add_channels: AddChannels,
    ) -> None:
        """Take each channel's times and values, or refuse them all. An empty one gets columns."""
        if new := [name for name in channels if name not in self._buffers.get(sensor, ())]:
            self._register(sensor, new, window, add_channels)
        appended: list[tuple[SampleBuffer, int]] = []
        for channel, (times, values) in channels.items():
            if not len(times):
                continue
            buffer = self._buffers[sensor][channel]
            buffer.window = float(window)
            if not self._store.reserve(buffer, len(times), len(self._buffers[sensor])):
                for earlier, count in appended:
                    earlier.count -= count
                raise Refusal(
                    "window_too_long",
                    f"no room for a window of {window:g} s of {sensor!r}: samples may take "
                    f"{SENSOR_BYTES >> 20} MiB a sensor and {SITE_BYTES >> 20} MiB in all; "
                    "shorten the window or the period, or send fewer samples",
                )
            buffer.append(times, values, self._store.closed)
            appended.append((buffer, len(times)))

    def close_frames(self, ends: Reals, readings: Readings) -> None:
        """Write each channel's mean and deviation into the frames in which it has new samples."""
        if not self._buffers:
            return
        bounds = np.concatenate([[self._store.closed], ends])
        for buffer, columns in self._summary_columns.items():
            stops = buffer.stops(bounds)
            if stops[0] != stops[-1]:
                fresh = np.flatnonzero(stops[1:] > stops[:-1])
                summaries = np.full((len(fresh), len(BASIC)), np.nan)
                mean_and_std(buffer.values, buffer.spans(ends[fresh]), summaries)
                readings[fresh[:, None], columns] = summaries
        self._store.close(ends)

    def group_of(self, column: int) -> Group:
        """Means, deviations and plain readings count as statistics."""
        recipe: Recipe | None = self._recipe_of.array[column]
        return recipe.group if recipe else Group.STATISTICAL

    def _recipes(self, sensor: str) -> Iterator[Recipe]:
        return recipes(self._buffers.get(sensor, {}), self.settings.groups_of(sensor))

    def _register(
        self, sensor: str, channels: list[str], window: float, add_channels: AddChannels
    ) -> None:
        summaries = {name: [f"{name}.{summary}" for summary in BASIC] for name in channels}
        self._buffers.setdefault(sensor, {}).update({c: SampleBuffer(window) for c in channels})
        try:
            entry = add_channels(sensor, [name for names in summaries.values() for name in names])
        except Refusal:
            self._remove(sensor, channels)
            raise
        for channel, names in summaries.items():
            buffer = self._buffers[sensor][channel]
            self._summary_columns[buffer] = [entry.columns[name] for name in names]
        for recipe in self._recipes(sensor):
            columns = [entry.columns[name] for name in recipe.features]
            self._recipe_of.array[columns] = recipe
            self._place_in_recipe.array[columns] = range(len(columns))

    def _release(self, released: Released) -> None:
        gone = set(released.columns.tolist())
        for sensor, buffers in list(self._buffers.items()):
            for channel, buffer in list(buffers.items()):
                if not gone.isdisjoint(self._summary_columns[buffer]):
                    del self._summary_columns[buffer]
                    self._store.release(buffer)
                    self._remove(sensor, [channel])

    def _remove(self, sensor: str, channels: list[str]) -> None:
        for channel in channels:
            del self._buffers[sensor][channel]
        if not self._buffers[sensor]:
            del self._buffers[sensor]
