"""What a task can draw on."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals


class MaskKind(Enum):
    """What is to become of a sensor's remembered readings."""

    HIDE = auto()  # from the frame on: it is accused
    RESTORE = auto()  # the hidden ones: it was sound after all
    DISCARD = auto()  # the hidden ones: it was faulty until the frame
    RENEW = auto()  # keep only those from the frame on: it is a new sensor under an old name
    ERASE = auto()  # all of them: the columns are to be reused
    UNTEACH = auto()  # forget the frames from this one on: their labels came from the sensor


class MaskOp(NamedTuple):
    ruling: MaskKind
    columns: Indices
    sensor: int
    seq: int


@dataclass(frozen=True, slots=True, eq=False)
class Availability:
    """The site's columns at one moment. Frames share one object for as long as nothing changes."""

    usable: Mask  # has a current reading, from a sensor that is not distrusted
    trusted: Mask  # usable, and past probation
    owners: Indices
    distrusted: tuple[str, ...]
    accused: frozenset[int] = frozenset()  # sensors that are suspect or quarantined
    traffic: Reals = field(default_factory=lambda: np.empty(0))  # by sensor, in bytes a second
    # By sensor, the peers that trust in it rests on most, padded with -1.
    guarantors: Indices = field(default_factory=lambda: np.empty((0, 0), np.int64))
    discord: bool = False  # most sensors disagree with each other, and none can be blamed
    orders: tuple[MaskOp, ...] = ()  # to carry out on first meeting this supply

    def offers_the_same(self, other: Self) -> bool:
        return np.array_equal(self.usable, other.usable) and np.array_equal(
            self.trusted, other.trusted
        )

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.bool_), np.empty(0, np.bool_), np.empty(0, np.int64), ())
