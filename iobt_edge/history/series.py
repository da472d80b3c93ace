"""The least, mean and greatest value of some columns over spans of time: what a chart draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from iobt_edge.features.frames import in_columns
from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.history import outputs, packing
from iobt_edge.history.blocks import Block
from iobt_edge.kernels import Indices, Readings, Reals

LEAST, MEAN, GREATEST = range(3)
SUMMARY_STEP = 300.0  # seconds of frames in a point of a summary, unless a frame is longer


@dataclass(frozen=True, slots=True)
class Series:
    """Its points are in order of time."""

    starts: Reals
    ends: Reals
    names: Sequence[str]
    values: Readings  # by point, statistic and name; NaN where there is none

    @classmethod
    def of_frames(cls, block: Block, names: Sequence[str]) -> Self:
        """A point for each frame. A gap of under a frame, as jitter makes, is closed."""
        times = block.named.frames.times
        lengths = np.diff(times, prepend=times[0] - block.step)
        starts = times - np.where(lengths < 2 * block.step, lengths, block.step)
        return cls(starts, times, names, block.named.in_columns(names)[:, None].repeat(3, axis=1))

    @classmethod
    def summarising(cls, block: Block) -> Self:
        """A few points for a block's readings and outputs."""
        names = set(block.named.names)
        kept = [name for name in block.named.names if not is_from_time(name, names)]
        frames = cls.of_frames(block, kept)
        start, end = frames.starts[0], frames.ends[-1]
        points = np.clip(round((end - start) / SUMMARY_STEP), 1, len(frames))
        return frames.binned(np.linspace(start, end, points + 1))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = list(dict.fromkeys(name for part in parts for name in part.names))
        times = [
            np.concatenate([[], *(getattr(p, at) for p in parts)]) for at in ("starts", "ends")
        ]
        values = [np.empty((0, 3, len(names)), np.float32), *(p.only(names).values for p in parts)]
        return cls(times[0], times[1], names, np.concatenate(values))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        names, *arrays = packing.unpack(data).values()
        starts, ends, values = map(packing.unpack_array, arrays)
        return cls(starts, ends, names, values)

    def encode(self) -> bytes:
        arrays = {key: getattr(self, key) for key in ("starts", "ends", "values")}
        packed = {key: packing.pack_array(array) for key, array in arrays.items()}
        return packing.pack({"names": self.names} | packed)

    def __len__(self) -> int:
        return len(self.ends)

    def only(self, names: Sequence[str]) -> Self:
        if names == self.names:
            return self
        return replace(self, names=names, values=in_columns(self.values, self.names, names))

    def of(self, name: str, statistic: int = MEAN) -> Readings:
        """By point."""
        return in_columns(self.values[:, statistic], self.names, [name])[:, 0]

    def class_shares(self, task: str) -> dict[str, Readings]:
        """By class and point, the share of the time for which it was the prediction."""
        prefix = outputs.column(task, outputs.CLASS)
        return {name: self.of(prefix + name) for name in outputs.named_after(prefix, self.names)}

    def binned(self, edges: Reals) -> Self:
        """A point between each two edges, from all the points that overlap it."""
        values = np.full((len(edges) - 1, 3, len(self.names)), np.nan, np.float32)
        firsts = self.ends.searchsorted(edges[:-1], side="right")
        stops = self.starts.searchsorted(edges[1:])
        if (filled := firsts < stops).any():
            bounds = np.column_stack([firsts, stops])[filled].ravel()
            least, means, greatest = self._with_absent_classes().transpose(1, 0, 2)
            weights = (self.ends - self.starts)[:, None] * ~np.isnan(means)
            totals = _reduced(np.add, weights * np.nan_to_num(means), bounds)
            weight = _reduced(np.add, weights, bounds)
            values[filled, MEAN] = totals / np.where(weight, weight, np.nan)
            values[filled, LEAST] = _reduced(np.fmin, least, bounds)
            values[filled, GREATEST] = _reduced(np.fmax, greatest, bounds)
        return type(self)(edges[:-1], edges[1:], self.names, values)

    def _with_absent_classes(self) -> Readings:
        """A block has no column for a class that it never predicted, and that means zero."""
        classes = [*map(outputs.is_class, self.names)]
        return np.where(np.isnan(self.values) & np.array(classes, np.bool_), 0, self.values)


def _reduced(operation: np.ufunc, rows: Readings | Reals, bounds: Indices) -> Reals:
    """Reduce the rows from each even bound up to the odd one after it."""
    return np.asarray(operation.reduceat(np.vstack([rows, rows[:1]]), bounds)[::2])
