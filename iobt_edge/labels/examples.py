"""An example is a labelled frame."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.journal import LabelMessage
from iobt_edge.kernels import Indices, Mask, Readings


@dataclass(slots=True)
class ExampleBatch:
    frames: Frames
    targets: Readings  # the number, or the class's code
    after: Indices  # the seq of the frame that was predicted just before each label arrived
    corrects: bool = False  # replaces an earlier label for the same readings
    message: LabelMessage | None = None

    @classmethod
    def of(
        cls,
        frames: Frames,
        target: float,
        after: int,
        corrects: bool = False,
        message: LabelMessage | None = None,
    ) -> Self:
        count = len(frames.seqs)
        targets, afters = np.empty(count, np.float32), np.empty(count, np.int64)
        targets.fill(target)  # which is quicker than `np.full`
        afters.fill(after)
        return cls(frames, targets, afters, corrects, message)

    def arriving(self, start: int, end: int) -> Self:
        """Those that come after the frames from `start` up to `end`."""
        return self.part(*self.after.searchsorted((start, end)).tolist())

    def part(self, start: int, stop: int) -> Self:
        return self if start == 0 and stop >= len(self.targets) else self[start:stop]

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        parts = self.frames[which], self.targets[which], self.after[which]
        return type(self)(*parts, self.corrects, self.message)


_NO_SEQS = np.empty(0, np.int64)
NO_EXAMPLES = ExampleBatch.of(
    Frames(_NO_SEQS, _NO_SEQS, np.empty(0), np.empty((0, 0), np.float32)), np.nan, 0
)


class Forgotten(NamedTuple):
    """Examples that memory dropped, as a range that also covers those only the journal holds."""

    first: int
    last: int
    classes: list[int]  # empty: any
