"""Labels from a sensor's channel, for a virtual sensor: a task that learns to predict it."""

from collections.abc import Sequence

import numpy as np

from iobt_edge.features.availability import Availability, MaskKind, MaskOp, Stretch
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import NONE, FeatureRegistry
from iobt_edge.kernels import Mask
from iobt_edge.labels.encoder import LabelEncoder
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.protocol import Kind, split_feature

HELD_FRAMES = 300  # for which a switch's last change teaches: it may have died since, unnoticed


class SensorLabelSource:
    def __init__(self, feature: str, registry: FeatureRegistry, encoder: LabelEncoder) -> None:
        self.feature, self._registry, self._encoder = feature, registry, encoder
        self._sensor, self._channel = split_feature(feature)
        self._given = self._reduced = Availability.empty()
        self._last_fresh = -HELD_FRAMES

    def examples(self, frames: Frames, fresh: Mask, stretches: Sequence[Stretch]) -> ExampleBatch:
        """One for each frame in which the source has a fresh reading and is not flagged."""
        if (column := self._column()) is None:
            return ExampleBatch.of(frames[:0], np.nan, frames.seqs[:0])
        entry, current = self._registry.entries[self._sensor], fresh[:, column]
        classes = self._encoder.kind is Kind.CLASSIFICATION
        if entry.mode.max_silence and classes:
            last_fresh = np.maximum.accumulate(np.where(current, frames.seqs, self._last_fresh))
            current, self._last_fresh = frames.seqs - last_fresh < HELD_FRAMES, int(last_fresh[-1])
        known = [stretch.availability for stretch in stretches]
        sound = np.repeat(
            [entry.number not in each.hidden | each.suspect for each in known],
            [stretch.frames for stretch in stretches],
        )
        frames = frames[sound & current & ~np.isnan(frames.values[:, column])]
        readings = frames.values[:, column].copy()
        targets = self._encoder.encode_valid(map(str, readings)) if classes else readings
        return ExampleBatch(frames, targets, frames.seqs)[~np.isnan(targets)]

    def problem(self) -> str | None:
        """Why there can be no labels."""
        if self._column() is not None:
            return None
        if not (entry := self._registry.entries.get(self._sensor)):
            return f"label_from is {self.feature}, but that sensor has not reported"
        offered = ", ".join(list(entry.channels or entry.columns)[:12])
        return f"label_from is {self.feature}, but that sensor offers only: {offered}"

    def withhold(self, stretch: Stretch) -> Stretch:
        """Withhold the whole source sensor from the task, since a sensor fails as a unit."""
        if (given := stretch.availability) is not self._given:
            self._given, self._reduced = given, given.only(given.owners != self._number())
        return Stretch(stretch.frames, self._reduced, self.with_label_drops(stretch.mask_ops))

    def with_label_drops(self, mask_ops: Sequence[MaskOp]) -> list[MaskOp]:
        """When the source is flagged, the labels that it has given since the onset are dropped."""
        hides = [op for op in mask_ops if op.sensor == self._number() and op.kind is MaskKind.HIDE]
        return [*mask_ops, *(op._replace(kind=MaskKind.DROP_LABELS) for op in hides)]

    def _number(self) -> int:
        return entry.number if (entry := self._registry.entries.get(self._sensor)) else NONE

    def _column(self) -> int | None:
        """A channel with a window is represented by its mean. A derived feature is never fresh."""
        columns = entry.columns if (entry := self._registry.entries.get(self._sensor)) else {}
        column = columns.get(self._channel, columns.get(f"{self._channel}.mean"))
        return None if column is None or self._registry.parents[column] != NONE else column
