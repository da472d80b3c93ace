"""A frame is every feature at one instant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Self

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals


@dataclass(slots=True)
class Frames:
    """A block of frames. Types that are made for every frame are not frozen, which is slow."""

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

    def copy(self) -> Self:
        return type(self)(
            self.seqs.copy(), self.reading_versions.copy(), self.times.copy(), self.values.copy()
        )


@dataclass(frozen=True, slots=True)
class NamedFrames:
    """Frames that carry the names of their columns, and so outlast the registry's columns."""

    names: Sequence[str]
    frames: Frames

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after another, with every column that any of them has."""
        groups = [(names, [*group]) for names, group in groupby(parts, lambda part: part.names)]
        names = list(dict.fromkeys(name for names, _ in groups for name in names))
        alike = [cls(names, _concatenated([part.frames for part in g])) for names, g in groups]
        if len(alike) == 1:  # as is usual, and spares two copies
            return alike[0]
        frames = [replace(part.frames, values=part.in_columns(names)) for part in alike]
        return cls(names, _concatenated(frames))

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        return type(self)(self.names, self.frames[which])

    def in_columns(self, names: Sequence[str]) -> Readings:
        """A copy of the values of these columns, with NaN for any that it lacks."""
        return in_columns(self.frames.values, self.names, names)

    def only(self, kept: Sequence[bool] | Mask) -> Self:
        values = self.frames.values[:, np.asarray(kept, np.bool_)]
        return type(self)([*compress(self.names, kept)], replace(self.frames, values=values))

    def beside(self, names: Sequence[str], values: Readings) -> Self:
        """With more columns."""
        values = np.hstack([self.frames.values, values])
        return type(self)([*self.names, *names], replace(self.frames, values=values))

    def at_times(self, times: Reals) -> Self:
        return type(self)(self.names, replace(self.frames, times=times))


def in_columns(values: Readings, names: Sequence[str], wanted: Sequence[str]) -> Readings:
    """Rearrange the last axis, which is by these `names`. NaN stands for a column that it lacks."""
    places = {name: place for place, name in enumerate(names)}
    sources = np.array([places.get(name, -1) for name in wanted], np.int64)
    arranged = np.full((*values.shape[:-1], len(wanted)), np.nan, np.float32)
    arranged[..., sources >= 0] = values[..., sources[sources >= 0]]
    return arranged


def scattered(values: Readings, columns: Indices, width: int) -> Readings:
    """Rows of this width, with each of `values`' columns in its place. A place of -1 is none."""
    rows = np.full((len(values), width), np.nan, np.float32)
    rows[:, columns[columns >= 0]] = values[:, columns >= 0]
    return rows


def _concatenated(parts: Sequence[Frames]) -> Frames:
    fields = ((part.seqs, part.reading_versions, part.times, part.values) for part in parts)
    return Frames(*map(np.concatenate, zip(*fields, strict=True)))
