"""A bounded sample of labelled frames, balanced over classes."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from iobt_edge.features.availability import MaskKind, MaskOp
from iobt_edge.journal import EVER
from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.reservoir import FREE, REPEAT, SLOT, admit
from iobt_edge.kernels.rng import new_rng_state
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.labels.examples import ExampleBatch, Forgotten
from iobt_edge.memory.masks import SensorMasks
from iobt_edge.numeric import blank, ensure_width

RECENT_SHARE = 8  # one slot in this many holds the latest frames, whatever their class


class Memory:
    """Frames stay in their slots, so that tables and members can follow slot by slot."""

    def __init__(self, size: int, classification: bool, rng: np.random.Generator) -> None:
        self.classification = classification
        self.values: Readings = np.empty((size, 0), np.float32)
        self.targets: Readings = np.full(size, np.nan, np.float32)  # NaN in a free slot
        self.guesses: Readings = self.targets.copy()  # what older frames made of each as it came
        self.revision = 0  # counts the slots written or freed
        self.extent = 0  # no slot from here on has ever been used
        self.losses: list[Forgotten] = []  # until they are collected
        self._sizes: tuple[int, Indices] = 0, np.empty(0, np.int64)  # as of a revision
        self._revisions = np.zeros(size, np.int64)
        self._rewritten: dict[int, int] = {}  # by column, the revision of the last order on it
        self._book = np.full(size, FREE, SLOT)
        self._book["reading_version"] = EVER
        self._offered = np.zeros(MAX_CLASSES, np.int64)
        self._dice = new_rng_state(rng)
        self._veils = SensorMasks()

    def emptied(self, rng: np.random.Generator) -> Self:
        """A new memory, that still knows whose readings may not teach."""
        memory = type(self)(len(self.targets), self.classification, rng)
        memory._veils = self._veils.emptied()
        return memory

    def admit(self, examples: ExampleBatch) -> tuple[ExampleBatch, Indices]:
        """Store the examples that hold something new. Returns those, and the slot of each."""
        examples = examples.only(~blank(examples.frames.values))
        frames, width = examples.frames, examples.frames.values.shape[1]
        slots = np.empty(len(examples), np.int64)
        admit(
            self._book,
            self.targets,
            np.empty(len(self.targets) // RECENT_SHARE, np.int64),
            np.empty_like(self._offered),
            self._offered,
            self._dice,
            frames.seqs,
            frames.reading_versions,
            examples.targets,
            self.classification,
            examples.corrects,
            slots,
        )
        examples, slots = examples.only(slots != REPEAT), slots[slots != REPEAT]
        # All of it at once, or a daemon would seem to leak for as long as labels come.
        self.values = ensure_width(self.values, width, len(self.values))
        examples = self._veils.cover(examples, slots)
        self.values[slots, :width] = examples.frames.values
        if width < self.values.shape[1]:
            self.values[slots, width:] = np.nan
        self._touch(slots)
        self.extent = max(self.extent, int(slots.max(initial=-1)) + 1)
        return examples, slots

    def obey(self, order: MaskOp) -> bool:
        """Hide or restore a sensor's readings. Says whether any remembered frame changed."""
        self.values = ensure_width(self.values, order.columns.max() + 1, len(self.values))
        if order.ruling is MaskKind.UNTEACH:
            slots, columns = self.slots(), np.arange(self.values.shape[1])
            self._free(slots := slots[self._book["frame"][slots] >= order.seq])
            self.losses.append(Forgotten(order.seq, -EVER, []))
        else:
            slots, columns = (
                self._veils.obey(order, self._book["frame"], self.values),
                order.columns,
            )
            self._touch(slots)
        if len(slots):
            self._rewritten.update(dict.fromkeys(columns.tolist(), self.revision))
        return len(slots) > 0

    def rewritten_since(self, revision: int, columns: Iterable[int]) -> bool:
        """Whether an order has changed any of these columns."""
        return any(self._rewritten.get(column, 0) > revision for column in columns)

    def forget(self, slots: Indices) -> None:
        """Drop frames that later labels contradict."""
        self._free(slots)
        gone = self._book[slots]
        classes = np.unique(gone["group"]).tolist() if self.classification else []
        self.losses.append(Forgotten(EVER, int(gone["frame"].max()), classes))

    def slots(self) -> Indices:
        """The slots in use, oldest frame first."""
        used = np.flatnonzero(self._book["arrival"] != FREE)
        return used[np.argsort(self._book["frame"][used], kind="stable")]

    def latest(self, count: int) -> Indices:
        """The slots that still hold any of the last `count` frames, in the order that they came."""
        places = self._book["arrival"] - max(self._book["arrival"].max() + 1 - count, 0)
        slots, held = np.full(count, FREE), np.flatnonzero(places >= 0)
        slots[places[held]] = held
        return np.asarray(slots[slots != FREE])

    def before(self, slot: int) -> Indices:
        """The slots whose labels came before this one's."""
        arrivals = self._book["arrival"]
        return np.flatnonzero((arrivals != FREE) & (arrivals < arrivals[slot]))

    def reading_versions(self) -> Indices:
        return np.asarray(self._book["reading_version"][self._book["arrival"] != FREE])

    def class_sizes(self) -> Indices:
        """Frames by class. Numbers count as one class."""
        if self._sizes[0] != self.revision:
            used = self._book[: self.extent]
            self._sizes = self.revision, np.bincount(used["group"][used["arrival"] != FREE])
        return self._sizes[1]

    def changed_since(self, revision: int) -> Indices:
        return np.flatnonzero(self._revisions > revision)

    def _free(self, slots: Indices) -> None:
        self._book["arrival"][slots] = FREE
        self.targets[slots] = np.nan
        self.guesses[:] = np.nan  # they were made from what is now forgotten
        kept = np.bincount(self._book["group"][self.slots()], minlength=MAX_CLASSES)
        groups = self._book["group"][slots]
        self._offered[groups] = kept[groups]
        self._touch(slots)

    def _touch(self, slots: Indices) -> None:
        self.revision += len(slots)
        self._revisions[slots] = self.revision
