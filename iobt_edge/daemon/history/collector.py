"""Gathers the frames and predictions that are to be the next block of history."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.features.frames import NamedFrames
from iobt_edge.features.temporal.rederiving import SavedPasts
from iobt_edge.history import outputs
from iobt_edge.history.blocks import Block, without_blank_columns
from iobt_edge.kernels import Indices

MAX_BYTES = 4 << 20  # that it holds; then it keeps every other frame
PART_BYTES, PREDICTION_BYTES = 700, 400  # that Python's objects take, beside the readings

Said = dict[tuple[str, int], Prediction]  # by task and seq


class FrameCollector:
    """Its times are on history's clock, which is the engine's plus `base`."""

    def __init__(self, engine: Engine, tasks: Collection[str], period: float, base: float) -> None:
        self._engine, self._tasks, self._period, self._base = engine, tasks, period, base
        self._next_seq, self._stride = engine.past.recent().stop, 1
        self._begin()

    @property
    def uncollected(self) -> int:
        return self._engine.past.recent().stop - self._next_seq

    def note(self, prediction: Prediction) -> None:
        if not prediction.seq % self._stride:
            self._said[prediction.task, prediction.seq] = prediction

    def collect(self) -> None:
        """Take the new frames from the engine, before it overwrites them."""
        recent = self._engine.past.recent()
        seqs = np.arange(max(self._next_seq, recent.start), recent.stop)
        self._next_seq = recent.stop
        if not len(seqs := seqs[seqs % self._stride == 0]):
            return
        part = self.read(seqs)
        if self._parts and part.names == self._parts[-1].names:
            part = NamedFrames(self._parts[-1].names, part.frames)  # one list for them all
        self._parts.append(part)
        self._size += self._size_of(part)
        if self._size > MAX_BYTES:
            self._halve()

    def read(self, seqs: Indices) -> NamedFrames:
        """Frames that the engine still has, with their contexts but not their predictions."""
        named = self._engine.past.read(seqs)
        for task in map(self._engine.task, self._tasks):
            if task.settings.contexts:
                named = outputs.with_contexts(named, task.name, task.contexts_at(seqs))
        return named.at_times(named.frames.times + self._base)

    def peek(self) -> Callable[[], list[Block]]:
        """A function that any thread may call for the block so far, if it has a frame."""
        self.collect()
        step, pasts = self._period * self._stride, self._pasts if self._stride == 1 else None
        return partial(_as_block, self._parts.copy(), self._said.copy(), self._tasks, step, pasts)

    def take(self) -> Callable[[], list[Block]]:
        """Like `peek`, and begins the next block."""
        block = self.peek()
        if self._size < MAX_BYTES / 2:
            self._stride = max(self._stride // 2, 1)
        self._begin()
        return block

    def _begin(self) -> None:
        self._parts: list[NamedFrames] = []
        self._said: Said = {}
        self._size, self._pasts = 0, self._engine.past.channel_pasts(self._base)

    def _halve(self) -> None:
        self._stride = stride = 2 * self._stride
        parts = (part[part.frames.seqs % stride == 0] for part in self._parts)
        self._parts = [part for part in parts if len(part)]
        self._said = {key: said for key, said in self._said.items() if not said.seq % stride}
        self._size = sum(map(self._size_of, self._parts))

    def _size_of(self, part: NamedFrames) -> int:
        predictions = len(part) * len(self._tasks)
        return PART_BYTES + part.frames.values.nbytes + PREDICTION_BYTES * predictions


def _as_block(
    parts: Sequence[NamedFrames],
    said: Said,
    tasks: Collection[str],
    step: float,
    pasts: SavedPasts | None,
) -> list[Block]:
    if not parts:
        return []
    named = NamedFrames.joined(parts)
    for task in tasks:
        predictions = [said.get((task, seq)) for seq in named.frames.seqs.tolist()]
        named = outputs.with_predictions(named, task, predictions)
    return [without_blank_columns(Block(named, step, pasts))]
