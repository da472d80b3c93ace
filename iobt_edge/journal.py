"""What the engine gives out to be kept, and takes back after a restart.

The journal is the state: memory, tables and members are rebuilt from it, so no model is ever
stored. Everything here goes by name, and frames by a `seq` that runs on across restarts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from iobt_edge.protocol import Decision, FaultKind, Label, Origin, State

MIN_SEQ, MAX_SEQ = -(2**62), 2**62  # before and after every frame
IMPORTED = -(2**40)  # imported frames have seqs below this, and the site's own never do

EXAMPLE = np.dtype(
    [
        ("seq", np.int64),
        ("reading_version", np.int64),  # of two labels for one version, the later holds
        ("time", np.float64),
        ("label", object),  # a class's name, or a number
        ("label_id", object),
        ("context", object),  # the one that it teaches, if any
        ("general", np.bool_),  # it teaches the members that serve in every context
    ]
)


class LabelMessage(NamedTuple):
    """A label as it was sent."""

    key: tuple[int, int]  # unique in a journal: the next frame's seq, and a serial number
    arrived: float
    via: str  # how it came
    label: Label


@dataclass(frozen=True, slots=True)
class Examples:
    """Labelled frames, in the order in which their labels came."""

    task: str
    source: str | None  # the feature that supplied the labels; None if they were sent
    features: Sequence[str]  # by column; empty for one that holds none. Entries may share the list
    examples: NDArray[Any]
    values: NDArray[np.float32]
    message: LabelMessage | None = None  # that gave the label, unless a sensor or a recording did

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        return replace(self, examples=self.examples[which], values=self.values[which])


@dataclass(frozen=True, slots=True)
class Contradicted:
    """The examples from `first` to `last` no longer teach, but for the `kept` readings."""

    task: str
    context: str | None
    time: float  # of the frame whose label settled it: taking that back lifts this too
    first: int
    last: int
    classes: Sequence[str] | None  # None: whatever their label
    kept: Sequence[int]


@dataclass(frozen=True, slots=True)
class Masked:
    """A sensor was faulty from frame `since` up to frame `until`."""

    sensor: str
    since: int
    until: int


@dataclass(frozen=True, slots=True)
class Erased:
    """An operator had these features forgotten, with all their readings."""

    features: Sequence[str]


Entry = Examples | Contradicted | Masked | Erased


@dataclass(frozen=True, slots=True)
class HeldValues:
    """What a sensor that reports on change last said."""

    values: Mapping[str, float]  # by channel
    time: float  # of the last frame
    silence: float  # seconds for which we had then listened without hearing from it
    intervals: Mapping[str, float]  # in seconds, of the channels that report regularly


@dataclass(frozen=True, slots=True)
class SensorRecord:
    """A sensor's state. While it has a `fault`, its readings from `onset` on are hidden."""

    name: str
    channels: Sequence[str]  # the short names of its features, but for those from time
    state: State
    reason: str
    since: float
    max_silence: float | None = None
    established: bool = True  # it has reported for long enough for its name to be kept a month
    failures: int = 0  # recent faults and absences
    decision: Decision | None = None
    remark: str | None = None  # the reason to give when it is next on probation or trusted
    fault: str | None = None
    feature: str | None = None  # the one that shows the fault
    kind: FaultKind | None = None
    onset: int = 0
    onset_time: float = 0.0
    by_detector: bool = False
    dropped: bool = False  # not if it is the last sensor, or one that is never dropped
    interval: float | None = None  # seconds between the readings of a periodic sensor
    held: HeldValues | None = None  # of one that reports on change
    origin: Origin | None = None
    from_time: Sequence[str] = ()  # the short names of the features from its channels' pasts


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """All that is kept beside the journal."""

    seq: int = 0  # at which frames are to go on
    reading_version: int = 0
    sensors: Sequence[SensorRecord] | None = None  # None: as they were
    # What trust has learned, and each channel's past. Both can be learned again, so either is left
    # out if its layout has changed.
    reference: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    amended: bool = False  # an operator has changed the journal since `sensors` were saved
