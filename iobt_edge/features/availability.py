"""What trust tells the tasks: which features they may use, and which readings must not teach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals


class MaskKind(Enum):
    """What to do with a sensor's remembered readings. "The frame" is the operation's `seq`."""

    HIDE = auto()  # those from the frame on: the sensor has been flagged
    RESTORE = auto()  # the hidden ones: it was sound after all
    DISCARD = auto()  # the hidden ones: it was faulty until the frame
    RENEW = auto()  # keep only those from the frame on: it was moved or recalibrated then
    DROP_LABELS = auto()  # forget the examples from the frame on: the sensor supplied their labels


class MaskOp(NamedTuple):
    kind: MaskKind
    sensor: int
    seq: int


@dataclass(frozen=True, slots=True, eq=False)
class Availability:
    """The site's features at one moment. Frames share one object for as long as nothing changes."""

    usable: Mask  # by column: has a current reading, from a sensor that is not quarantined
    trusted: Mask  # usable, past probation, and not suspect
    owners: Indices
    distrusted: tuple[str, ...]
    quarantined: tuple[str, ...] = ()  # of the distrusted
    hidden: frozenset[int] = frozenset()  # sensors whose readings may not teach
    suspect: frozenset[int] = frozenset()  # sensors that have less say
    traffic: Reals = field(default_factory=lambda: np.empty(0))  # by sensor, in bytes a second
    # By sensor, the peers that trust most needs in order to check it.
    closest_peers: Mapping[int, Sequence[int]] = field(default_factory=dict)
    from_time: Mask = field(default_factory=lambda: np.empty(0, np.bool_))  # by column
    nonlinear: Mask = field(default_factory=lambda: np.empty(0, np.bool_))  # of those
    built_in: int = -1  # the number of the clock, which owns columns but is no sensor
    unfamiliar: bool = False  # many sensors are unlike anything taught, so none is blamed
    unconfirmed: frozenset[int] = frozenset()  # sensors that may have changed while we are cut off

    def offers_the_same(self, other: Self) -> bool:
        return np.array_equal(self.usable, other.usable) and np.array_equal(
            self.trusted, other.trusted
        )

    def sensors_of(self, columns: Indices | Mask) -> set[int]:
        """The real sensors that own these columns."""
        return set(self.owners[columns].tolist()) - {self.built_in}

    def only(self, columns: Mask) -> Self:
        return replace(self, usable=self.usable & columns, trusted=self.trusted & columns)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.bool_), np.empty(0, np.bool_), np.empty(0, np.int64), ())


@dataclass(slots=True)
class Stretch:
    """Consecutive frames with the same availability."""

    frames: int
    availability: Availability
    mask_ops: Sequence[MaskOp] = ()  # to apply before the first of them
