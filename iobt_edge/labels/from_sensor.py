"""Labels from a sensor's channel, for a virtual sensor: a task that learns to predict it."""

from collections.abc import Sequence

import numpy as np

from iobt_edge.features.availability import Availability, MaskKind, MaskOp, Stretch
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import NONE, FeatureRegistry
from iobt_edge.features.states import StateChannel, StateChannels
from iobt_edge.kernels import Mask, Readings
from iobt_edge.labels.encoder import LabelEncoder
from iobt_edge.labels.examples import NO_EXAMPLES, ExampleBatch
from iobt_edge.protocol import SWITCH_WORDS, Kind, sensor_name, split_feature

HELD_FRAMES = 300  # for which a switch's last change teaches: it may have died since, unnoticed


class SensorLabelSource:
    def __init__(self, feature: str, registry: FeatureRegistry, encoder: LabelEncoder) -> None:
        self.feature, self._registry, self._encoder = feature, registry, encoder
        self._sensor, self._channel = split_feature(feature)
        self._given = self._reduced = Availability.empty()
        self._last_fresh = -HELD_FRAMES
        self._state: StateChannel | None = None  # if the source says words

    def follow_states(self, states: StateChannels) -> None:
        self._state = states.by_feature.get(f"{sensor_name(self._sensor)}.{self._channel}")

    def examples(self, frames: Frames, fresh: Mask, stretches: Sequence[Stretch]) -> ExampleBatch:
        """One for each frame in which the source has a current value and is not flagged."""
        if self.problem():
            return NO_EXAMPLES
        entry = self._registry.entries[self._sensor]
        known = [stretch.availability for stretch in stretches]
        sound = np.repeat(
            [entry.number not in each.hidden | each.suspect for each in known],
            [stretch.frames for stretch in stretches],
        )
        holds = bool(entry.mode.max_silence)
        readings = np.where(sound, self._readings(frames, fresh, holds), np.float32(np.nan))
        if self._encoder.kind is Kind.REGRESSION:
            return ExampleBatch(frames, readings, frames.seqs)[~np.isnan(readings)]
        names = np.where(np.isnan(readings), "", readings.astype(str)).astype(object)
        if self._state:
            columns = self._state.columns
            said = (frames.values[:, columns] == 1) & (fresh[:, columns] | holds) & sound[:, None]
            for place in np.flatnonzero(said.any(axis=0)).tolist():
                names[said[:, place]] = self._class_of(self._state.words[place])
        frames = frames[named := names != ""]
        targets = self._encoder.encode_valid(names[named], stored=False)
        return ExampleBatch(frames, targets, frames.seqs)[~np.isnan(targets)]

    def problem(self) -> str | None:
        """Why there can be no labels."""
        if self._column() is not None or (
            self._state and self._encoder.kind is Kind.CLASSIFICATION
        ):
            return None
        if self._state:
            advice = 'give the task kind = "classification"'
            return f"label_from is {self.feature}, which says words, not numbers: {advice}"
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

    def _readings(self, frames: Frames, fresh: Mask, holds: bool) -> Readings:
        """The source's number in each frame in which that is current, and else NaN."""
        if (column := self._column()) is None:
            return np.full(len(frames), np.nan, np.float32)
        current = fresh[:, column]
        if holds and self._encoder.kind is Kind.CLASSIFICATION:
            last_fresh = np.maximum.accumulate(np.where(current, frames.seqs, self._last_fresh))
            current, self._last_fresh = frames.seqs - last_fresh < HELD_FRAMES, int(last_fresh[-1])
        return np.where(current, frames.values[:, column], np.float32(np.nan))

    def _class_of(self, word: str) -> str:
        """On and off stay in the classes 1 and 0, if they taught those while it was a switch."""
        number = f"{SWITCH_WORDS.get(word.casefold(), np.nan):g}"
        was_switch = self._state and self._state.own_column != NONE
        return number if was_switch and number in self._encoder.classes else word

    def _number(self) -> int:
        return entry.number if (entry := self._registry.entries.get(self._sensor)) else NONE

    def _column(self) -> int | None:
        """A channel with a window is represented by its mean. A derived feature is never fresh."""
        columns = entry.columns if (entry := self._registry.entries.get(self._sensor)) else {}
        column = columns.get(self._channel, columns.get(f"{self._channel}.mean"))
        return None if column is None or self._registry.parents[column] != NONE else column
