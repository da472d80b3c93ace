"""Labels from a sensor's channel, for a task that stands in for that sensor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iobt_edge.kernels import Mask
from iobt_edge.memory.lessons import Lessons
from iobt_edge.memory.teacher import Teacher
from iobt_edge.protocol import Kind, split_feature
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.frames import Frames
from iobt_edge.sensing.layout import Layout
from iobt_edge.sensing.supply import Order, Ruling, Supply

HELD_FRAMES = 300  # for which a switch's last change teaches: it may have died since, unnoticed


class StandIn:
    def __init__(
        self, feature: str, kind: Kind, catalogue: Catalogue, layout: Layout, teacher: Teacher
    ) -> None:
        self.feature, self._kind, self._teacher = feature, kind, teacher
        self._catalogue, self._layout = catalogue, layout
        self._sensor, self._channel = split_feature(feature)
        self._given = self._reduced = Supply.empty()
        self._last_fresh = -HELD_FRAMES

    def lessons(self, frames: Frames, fresh: Mask, supplies: Sequence[Supply]) -> Lessons:
        """One for each frame in which the reference has a fresh reading, and is not accused."""
        if (column := self._column()) is None:
            return Lessons.of(frames[:0], np.nan, frames.seqs[:0])
        entry, current = self._catalogue.entries[self._sensor], fresh[:, column]
        if entry.manner.patience and self._kind is Kind.CLASSIFICATION:
            last_fresh = np.maximum.accumulate(np.where(current, frames.seqs, self._last_fresh))
            current, self._last_fresh = frames.seqs - last_fresh < HELD_FRAMES, int(last_fresh[-1])
        sound = np.array([entry.number not in supply.accused for supply in supplies])
        frames = frames[sound & current & ~np.isnan(frames.values[:, column])]
        targets = self._teacher.readings_as_targets(frames.values[:, column])
        return Lessons(frames, targets, frames.seqs)[~np.isnan(targets)]

    def problem(self) -> str | None:
        """Why there can be no labels."""
        if self._column() is not None:
            return None
        if not (entry := self._catalogue.entries.get(self._sensor)):
            return f"label_from is {self.feature}, but that sensor has not reported"
        plain = [name for name, column in entry.columns.items() if self._layout.parents[column] < 0]
        return f"label_from is {self.feature}, but that sensor offers only: {', '.join(plain[:12])}"

    def _column(self) -> int | None:
        """A channel with a window stands for its mean. A derived feature is never fresh."""
        columns = entry.columns if (entry := self._catalogue.entries.get(self._sensor)) else {}
        column = columns.get(self._channel, columns.get(f"{self._channel}.mean"))
        return None if column is None or self._layout.parents[column] >= 0 else column

    def without(self, supplies: Sequence[Supply]) -> list[Supply]:
        """The supplies less the whole of the reference sensor, which may fail as a unit."""
        return [self._reduce(supply) for supply in supplies]

    def _reduce(self, supply: Supply) -> Supply:
        if supply is not self._given:
            entry = self._catalogue.entries.get(self._sensor)
            others = supply.owners != (entry.number if entry else -1)
            untaught = [
                Order(Ruling.UNTEACH, order.columns, order.sensor, order.seq)
                for order in supply.orders
                if entry and order.sensor == entry.number and order.ruling is Ruling.HIDE
            ]
            self._given = supply
            self._reduced = replace(
                supply,
                usable=supply.usable & others,
                trusted=supply.trusted & others,
                orders=(*supply.orders, *untaught),
            )
        return self._reduced
