"""Labels from a sensor's channel, for a task that stands in for that sensor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iobt_edge.features.availability import Availability, MaskKind, MaskOp
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Mask
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.labels.resolver import LabelResolver
from iobt_edge.protocol import Kind, split_feature

HELD_FRAMES = 300  # for which a switch's last change teaches: it may have died since, unnoticed


class SensorLabelSource:
    def __init__(
        self,
        feature: str,
        kind: Kind,
        registry: FeatureRegistry,
        layout: DerivedFeatures,
        teacher: LabelResolver,
    ) -> None:
        self.feature, self._kind, self._teacher = feature, kind, teacher
        self._registry, self._layout = registry, layout
        self._sensor, self._channel = split_feature(feature)
        self._given = self._reduced = Availability.empty()
        self._last_fresh = -HELD_FRAMES

    def examples(
        self, frames: Frames, fresh: Mask, availabilities: Sequence[Availability]
    ) -> ExampleBatch:
        """One for each frame in which the reference has a fresh reading, and is not accused."""
        if (column := self._column()) is None:
            return ExampleBatch.of(frames[:0], np.nan, frames.seqs[:0])
        entry, current = self._registry.entries[self._sensor], fresh[:, column]
        if entry.mode.max_silence and self._kind is Kind.CLASSIFICATION:
            last_fresh = np.maximum.accumulate(np.where(current, frames.seqs, self._last_fresh))
            current, self._last_fresh = frames.seqs - last_fresh < HELD_FRAMES, int(last_fresh[-1])
        sound = np.array(
            [entry.number not in availability.accused for availability in availabilities]
        )
        frames = frames[sound & current & ~np.isnan(frames.values[:, column])]
        targets = self._teacher.readings_as_targets(frames.values[:, column])
        return ExampleBatch(frames, targets, frames.seqs)[~np.isnan(targets)]

    def problem(self) -> str | None:
        """Why there can be no labels."""
        if self._column() is not None:
            return None
        if not (entry := self._registry.entries.get(self._sensor)):
            return f"label_from is {self.feature}, but that sensor has not reported"
        plain = [name for name, column in entry.columns.items() if self._layout.parents[column] < 0]
        return f"label_from is {self.feature}, but that sensor offers only: {', '.join(plain[:12])}"

    def _column(self) -> int | None:
        """A channel with a window stands for its mean. A derived feature is never fresh."""
        columns = entry.columns if (entry := self._registry.entries.get(self._sensor)) else {}
        column = columns.get(self._channel, columns.get(f"{self._channel}.mean"))
        return None if column is None or self._layout.parents[column] >= 0 else column

    def without(self, availabilities: Sequence[Availability]) -> list[Availability]:
        """The supplies less the whole of the reference sensor, which may fail as a unit."""
        return [self._reduce(availability) for availability in availabilities]

    def _reduce(self, availability: Availability) -> Availability:
        if availability is not self._given:
            entry = self._registry.entries.get(self._sensor)
            others = availability.owners != (entry.number if entry else -1)
            untaught = [
                MaskOp(MaskKind.UNTEACH, order.columns, order.sensor, order.seq)
                for order in availability.orders
                if entry and order.sensor == entry.number and order.ruling is MaskKind.HIDE
            ]
            self._given = availability
            self._reduced = replace(
                availability,
                usable=availability.usable & others,
                trusted=availability.trusted & others,
                orders=(*availability.orders, *untaught),
            )
        return self._reduced
