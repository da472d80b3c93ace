"""A bounded sample of a task's examples: a reservoir sample, stratified by class."""

import math
from collections.abc import Iterable
from typing import Self

import numpy as np

from iobt_edge.features.availability import MaskKind, MaskOp
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import Released
from iobt_edge.features.states import StateChannels
from iobt_edge.journal import MAX_SEQ, MIN_SEQ
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.reservoir import (
    FREE,
    HELD,
    LEFT_OUT,
    OFFERED,
    RESERVOIR,
    SETTLED,
    SLOT,
    admit,
)
from iobt_edge.kernels.rng import new_rng_state
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.labels.examples import ExampleBatch, Forgotten
from iobt_edge.memory.masks import SensorMasks
from iobt_edge.numeric import blank, ensure_width

RECENT_SHARE = 8  # one slot in this many holds the latest frames, whatever their class
# Under steady labelling, memory turns over in about this many seconds, or in eight times its size
# if that is longer. Any faster, and a site that ticks each second would remember only today.
TURNOVER, MAX_TURNOVER_CHANCE = 90 * 86_400, 1 / 8


class Memory:
    """A frame stays in its slot, so that members can follow changes slot by slot."""

    def __init__(
        self,
        size: int,
        classification: bool,
        rng: np.random.Generator,
        masks: SensorMasks | None = None,
        period: float = math.inf,
    ) -> None:
        """`period` is the seconds between frames, if they have times."""
        self._period, self._min_chance = period, min(size * period / TURNOVER, MAX_TURNOVER_CHANCE)
        self.classification = classification
        # Rows from `extent` on are never read or written, and so take no RAM.
        self.values: Readings = np.empty((size, 0), np.float32)
        self.targets: Readings = np.full(size, np.nan, np.float32)  # NaN in a free slot
        self.guesses: Readings = self.targets.copy()  # what was predicted before each was learned
        self.revision = 0  # counts the slots written or freed
        self.extent = 0  # no slot from here on has ever been used
        self.classes_met = self.classes_relabelled = 0  # see `RESERVOIR`
        self.forgotten: list[Forgotten] = []  # for the journal, until they are collected
        self._sizes: tuple[int, Indices] = 0, np.empty(0, np.int64)  # as of a revision
        self._order: tuple[int, Indices] = 0, np.empty(0, np.int64)
        self._runs: tuple[int, Indices] = 0, np.zeros(size, np.int64)
        self._rewritten: dict[int, int] = {}  # by column, the revision when a mask last changed it
        self._slots = np.full(size, FREE, SLOT)
        self._slots["reading_version"] = MIN_SEQ
        self._queue = np.full(size // RECENT_SHARE, FREE)  # of slots: a ring, by arrival
        self._counts = np.zeros((3, MAX_CLASSES), np.int64)
        self._state = np.array([(0, MIN_SEQ, 0, 0, 0, 0)], RESERVOIR)
        self._rng = new_rng_state(rng)
        self._masks = masks

    def emptied(self, rng: np.random.Generator) -> Self:
        """A new memory, which still knows whose readings may not teach."""
        masks = self._masks and self._masks.emptied()
        return type(self)(len(self.targets), self.classification, rng, masks, self._period)

    def admit(
        self, examples: ExampleBatch, from_journal: bool = False, width: int | None = None
    ) -> tuple[ExampleBatch, Indices]:
        """Store the examples that hold something new. Returns those, and the slot of each.

        With a `width`, later columns are not kept.
        """
        frames, slots = examples.frames, np.empty(len(examples.targets), np.int64)
        width = frames.values.shape[1] if width is None else min(width, frames.values.shape[1])
        if width > self.values.shape[1]:
            self.values = ensure_width(self.values, width, self.extent)
        stored = admit(
            self._state,
            self._slots,
            self._queue,
            self._counts,
            self._min_chance,
            self._rng,
            self.classification,
            self.values,
            self.targets,
            frames.seqs,
            frames.reading_versions,
            frames.values,
            width,
            examples.targets,
            examples.corrects,
            slots,
        )
        self.revision += stored
        _, _, _, self.extent, self.classes_met, self.classes_relabelled = self._state.item()
        if stored < len(slots):
            examples, slots = examples[slots != LEFT_OUT], slots[slots != LEFT_OUT]
        covered = self._masks.cover(examples, slots, from_journal) if self._masks else examples
        if covered is not examples:
            self.values[slots, :width] = covered.frames.values[:, :width]
        return covered, slots

    def apply(self, change: MaskOp | Released | StateChannels) -> bool:
        """Hide, restore, erase or fill in readings. Says whether any remembered frame changed."""
        assert self._masks, "only a memory with masks belongs to a site"
        if isinstance(change, Released):
            self._masks.release(change)
            columns = change.columns[change.columns < self.values.shape[1]]
            slots = np.flatnonzero(~blank(self.values[: self.extent, columns]))
            self.values[: self.extent, columns] = np.nan
            self.revision += len(slots)
        elif isinstance(change, StateChannels):
            if self.extent:
                self.values = ensure_width(self.values, change.width, self.extent)
            rows, columns = change.fill(self.values[: self.extent])
            self.revision += len(slots := np.flatnonzero(rows))
        elif change.kind is MaskKind.DROP_LABELS:
            slots, columns = self.slots(), np.arange(self.values.shape[1])
            self._free(slots := slots[self._slots["frame"][slots] >= change.seq])
            self.forgotten.append(Forgotten(change.seq, MAX_SEQ, []))
        else:
            used = self._slots["frame"][: self.extent], self.values[: self.extent]
            slots, columns = self._masks.apply(change, *used, len(self.values))
            self.revision += len(slots)
        if len(slots):
            self._rewritten.update(dict.fromkeys(columns.tolist(), self.revision))
        return len(slots) > 0

    def rewritten_since(self, revision: int, columns: Iterable[int]) -> bool:
        """Whether a mask has changed any of these columns."""
        return any(self._rewritten.get(column, 0) > revision for column in columns)

    def forget(self, slots: Indices) -> None:
        """Drop frames that later labels contradict."""
        self._free(slots)
        gone = self._slots[slots]
        classes = np.unique(gone["group"]).tolist() if self.classification else []
        self.forgotten.append(Forgotten(MIN_SEQ, int(gone["frame"].max()), classes))

    def slots(self) -> Indices:
        """The slots in use, oldest frame first."""
        if self._order[0] != (revision := self.revision):
            used = np.flatnonzero(self._slots["arrival"][: self.extent] != FREE)
            self._order = revision, used[np.argsort(self._slots["frame"][used], kind="stable")]
        return self._order[1]

    def examples(self) -> ExampleBatch:
        """All that it holds, oldest first. Their times are not known."""
        seqs, slots = self._slots["frame"], self.slots()
        versions, times = self._slots["reading_version"][slots], np.full(len(slots), np.nan)
        frames = Frames(seqs[slots], versions, times, self.values[slots])
        return ExampleBatch(frames, self.targets[slots], frames.seqs)

    def latest(self, count: int) -> Indices:
        """The slots that still hold any of the last `count` frames, in the order that they came."""
        places = self._slots["arrival"] - max(self._slots["arrival"].max() + 1 - count, 0)
        slots, held = np.full(count, FREE), np.flatnonzero(places >= 0)
        slots[places[held]] = held
        return np.asarray(slots[slots != FREE])

    def before(self, slot: int) -> Indices:
        """The slots whose labels came before this one's."""
        arrivals = self._slots["arrival"]
        return np.flatnonzero((arrivals != FREE) & (arrivals < arrivals[slot]))

    def reading_versions(self) -> Indices:
        return np.asarray(self._slots["reading_version"][self._slots["arrival"] != FREE])

    def class_sizes(self) -> Indices:
        """Frames by class. Numbers count as one class."""
        if self._sizes[0] != self.revision:
            classes = self._counts[HELD].nonzero()[0].max(initial=-1) + 1
            self._sizes = self.revision, self._counts[HELD, :classes].copy()
        return self._sizes[1]

    def runs(self) -> Indices:
        """By slot in use, the number of its run: a stretch of time with the same label."""
        if self._runs[0] != self.revision:
            slots, runs = self.slots(), np.zeros(len(self.targets), np.int64)
            starts = self._run_starts()
            runs[slots] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(slots)))
            self._runs = self.revision, runs
        return self._runs[1]

    def run_counts(self) -> Indices:
        """By class."""
        return np.bincount(self._slots["group"][self.slots()[self._run_starts()]])

    def frames_offered(self) -> Indices:
        """By class, those in memory and those that sampling has left out."""
        sizes = self.class_sizes()
        return np.maximum(sizes, self._counts[OFFERED, : len(sizes)])

    def run_lengths(self) -> Reals:
        """By class, the geometric mean of its runs' lengths; 0 if single frames were labelled."""
        slots, sizes = self.slots(), self.class_sizes().clip(min=1)
        neighbours = np.diff(self._slots["frame"][slots]) == 1
        in_runs = np.count_nonzero(neighbours) > len(neighbours) / (2 * RECENT_SHARE)
        lengths = np.diff(firsts := self._run_starts(), append=len(slots))
        logs = np.bincount(self._slots["group"][slots[firsts]], np.log(lengths))
        remembered = np.exp(logs / self.run_counts().clip(min=1))
        return np.asarray(in_runs * remembered * self.frames_offered() / sizes)

    def coverage(self, columns: Indices) -> tuple[Reals, Mask]:
        """For each column, the share of the remembered frames that have it; and if it varies."""
        shares, varies = np.zeros(len(columns)), np.zeros(len(columns), np.bool_)
        slots, known = self.slots(), columns < self.values.shape[1]
        if len(slots):
            values = self.values[np.ix_(slots, columns[known])]
            shares[known] = np.mean(~np.isnan(values), axis=0)
            varies[known] = np.fmin.reduce(values) < np.fmax.reduce(values)
        return shares, varies

    def _run_starts(self) -> Indices:
        """The places among `slots` at which the label changes."""
        targets = self.targets[self.slots()]
        return np.flatnonzero(np.append(len(targets) > 0, targets[1:] != targets[:-1]))

    def _free(self, slots: Indices) -> None:
        self._slots["arrival"][slots] = FREE
        self.targets[slots] = np.nan
        self.guesses[:] = np.nan  # they were made from what is now forgotten
        self.revision += len(slots)
        self._recount()
        groups = self._slots["group"][slots]
        self._counts[OFFERED, groups] = self._counts[HELD, groups]

    def _recount(self) -> None:
        """Rebuild what `admit` keeps up to date, from the slots that are in use."""
        slots = self.slots()
        arrivals, groups = self._slots["arrival"][slots], self._slots["group"][slots]
        self._state["arrivals"], self._state["first_free"] = arrivals.max(initial=-1) + 1, 0
        queued = arrivals >= self._state["arrivals"] - len(self._queue)
        self._queue[:] = FREE
        self._queue[arrivals[queued] % len(self._queue)] = slots[queued]
        self._counts[HELD] = np.bincount(groups, minlength=MAX_CLASSES)
        self._counts[SETTLED] = np.bincount(groups[~queued], minlength=MAX_CLASSES)
