"""Labels from a sensor's channel, for a task that stands in for that sensor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iobt_edge.kernels import Mask
from iobt_edge.memory.lessons import Lessons
from iobt_edge.memory.teacher import Teacher
from iobt_edge.protocol import split_feature
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.frames import Frames
from iobt_edge.sensing.supply import Order, Ruling, Supply


class StandIn:
    def __init__(self, feature: str, catalogue: Catalogue, teacher: Teacher) -> None:
        self.feature, self._catalogue, self._teacher = feature, catalogue, teacher
        self._sensor, self._channel = split_feature(feature)
        self._given = self._reduced = Supply.empty()

    def lessons(self, frames: Frames, fresh: Mask, supplies: Sequence[Supply]) -> Lessons:
        """One for each frame in which the reference has a current reading, and is not accused."""
        entry = self._catalogue.entries.get(self._sensor)
        if not entry or (column := entry.columns.get(self._channel)) is None:
            return Lessons.of(frames[:0], np.nan, frames.seqs[:0])
        sound = np.array([entry.number not in supply.accused for supply in supplies])
        # A held reading is current only if the sensor would have told us of a change.
        current = fresh[:, column] | bool(entry.manner.patience)
        frames = frames[sound & current & ~np.isnan(frames.values[:, column])]
        targets = self._teacher.readings_as_targets(frames.values[:, column])
        return Lessons(frames, targets, frames.seqs)[~np.isnan(targets)]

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
