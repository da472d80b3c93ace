"""A frame is every feature at one instant."""

from dataclasses import dataclass
from typing import Self

from iobt_edge.kernels import Indices, Mask, Readings, Reals


@dataclass(frozen=True, slots=True)
class Frames:
    """A block of frames."""

    seqs: Indices  # frames are numbered in order, across restarts
    reading_versions: Indices  # frames with the same version only repeat the same held readings
    times: Reals
    values: Readings  # by frame and column

    def __len__(self) -> int:
        return len(self.seqs)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        return type(self)(
            self.seqs[which], self.reading_versions[which], self.times[which], self.values[which]
        )
