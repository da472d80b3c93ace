"""A block is some minutes of frames, which is stored and read as a whole.

Features from time outnumber the readings many times over. So a block stores the channels' pasts at
its start instead, and only those features that do not follow from the pasts and the readings.
"""

import math
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from iobt_edge.features.frames import Frames, NamedFrames
from iobt_edge.features.temporal.rederiving import SavedPasts, derivable, rederive
from iobt_edge.history import packing
from iobt_edge.kernels.temporal import PAST
from iobt_edge.numeric import blank

ROUNDING = 2 * np.finfo(np.float32).eps  # of a column's largest value


@dataclass(frozen=True, slots=True)
class Block:
    named: NamedFrames
    step: float  # the seconds that each frame stands for
    pasts: SavedPasts | None = None  # before its first frame, unless it was thinned

    @property
    def start(self) -> float:
        return float(self.named.frames.times[0])

    @property
    def end(self) -> float:
        return float(self.named.frames.times[-1])

    def thinned(self, stride: int) -> Self:
        stride = min(stride, len(self.named))
        return type(self)(self.named[(len(self.named) - 1) % stride :: stride], self.step * stride)


def encode_within(block: Block, size: float) -> tuple[bytes, Block]:
    """The block, thinned evenly if it would take more bytes, though never to under one frame."""
    data, kept, stride = encode(block), block, 1
    while len(data) > size and len(kept.named) > 1:
        stride = math.ceil(stride * len(data) / max(size, 1))
        data = encode(kept := block.thinned(stride))
    return data, kept


def encode(block: Block) -> bytes:
    derived = _derived(block)
    left_out = set(derived)
    named = block.named.only([name not in left_out for name in block.named.names])
    frames, pasts = named.frames, block.pasts if derived and block.pasts else {}
    series = frames.seqs, frames.reading_versions, frames.times, frames.values
    fields = {
        "names": named.names,
        "step": block.step,
        "frames": [packing.pack_series(np.asarray(each)) for each in series],
        "derived": derived,
        "pasts": {name: packing.pack_array(array) for name, array in pasts.items()},
    }
    return packing.pack(fields)


def decode(data: bytes, from_time: bool) -> Block:
    """Without `from_time`, which is quicker, features from time may be missing."""
    fields = packing.unpack(data)
    named = NamedFrames(fields["names"], Frames(*map(packing.unpack_series, fields["frames"])))
    if from_time and (derived := fields["derived"]):
        pasts = {name: packing.unpack_array(array) for name, array in fields["pasts"].items()}
        pasts["pasts/statistics"] = pasts["pasts/statistics"].astype(PAST)
        named = named.beside(derived, rederive(pasts, named, derived))
    return Block(named, fields["step"])


def without_blank_columns(block: Block) -> Block:
    return replace(block, named=block.named.only(~blank(block.named.frames.values.T)))


def _derived(block: Block) -> list[str]:
    """The features that come out the same when derived again, if leaving them out saves room."""
    if not block.pasts or not (features := derivable(block.pasts, block.named.names)):
        return []
    actual, again = block.named.in_columns(features), rederive(block.pasts, block.named, features)
    tolerance = ROUNDING * np.fmax.reduce(abs(actual), initial=0)
    same = ((abs(again - actual) <= tolerance) | (np.isnan(actual) & np.isnan(again))).all(axis=0)
    saves = actual[:, same].nbytes > block.pasts["pasts/statistics"].nbytes
    return [*compress(features, same & saves)]
