"""What the engine reports. Every `time` is on the clock of whoever drives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.protocol import Decision, FaultKind, State


class Prediction(NamedTuple):  # one a frame: a tuple is the cheapest frozen thing to make
    """A task's answer for one frame. `reason` says why it is None, or why it is to be doubted."""

    time: float
    seq: int
    task: str
    prediction: str | float | None
    confidence: float
    interval: tuple[float, float] | None
    members: int
    distrusted: tuple[str, ...]
    reason: str | None
    quarantined: tuple[str, ...] = ()  # of the distrusted; the rest are absent
    vote: str | float | None = None  # the frame's own answer, not steadied or corrected
    since: float | None = None  # when the predicted class began


class Factor(NamedTuple):
    """A feature's part in an answer. See ensemble/attribution.py."""

    feature: str
    value: float
    usual: float  # its mean in the predicted class or, for a number, in all that was taught
    rival_usual: float | None  # its mean in the class that was beaten; None for a number
    effect: float  # its share of the evidence for the class, or what it adds to the number


@dataclass(frozen=True, slots=True)
class ClassChange:
    """A task's predicted class changed. It follows the prediction of the frame `seq`."""

    time: float  # when the new class began
    seq: int
    task: str
    old: str
    new: str
    lasted: float  # seconds of the old class
    confidence: float
    why: tuple[Factor, ...]  # for the new class over the old one


@dataclass(frozen=True, slots=True)
class MemberSummary:
    features: tuple[str, ...]
    sensors: tuple[str, ...]
    weight: float  # its share of the vote


@dataclass(frozen=True, slots=True)
class ExpectedScore:
    """What to expect once labels stop, from held-out runs. None where there are too few to tell."""

    score: float | None = None  # balanced accuracy over the classes that have a figure, or R²
    by_class: Mapping[str, float | None] = field(default_factory=dict)  # recall
    runs: Mapping[str, int] = field(default_factory=dict)  # of labels, by class
    reason: str | None = None  # why a figure is missing


@dataclass(frozen=True, slots=True)
class Selection:
    """A task's voting members changed."""

    time: float
    task: str
    members: tuple[MemberSummary, ...]
    tolerates: int
    shortfall: str | None  # why `tolerates` is below what the settings ask for
    relevance: Mapping[str, float]  # in bits, by feature, best first
    reserve: tuple[str, ...]
    unneeded: tuple[str, ...]
    traffic_saved: float = 0.0  # bytes a second that the unneeded sensors send
    context: str | None = None  # whose members these are; None for those taught in every context
    expected: ExpectedScore = field(default_factory=ExpectedScore)


@dataclass(frozen=True, slots=True)
class SensorChange:
    """A sensor entered a state."""

    time: float
    sensor: str
    state: State
    trust: float
    reason: str
    onset: float | None = None  # when the fault probably began
    feature: str | None = None  # the one that shows the fault
    kind: FaultKind | None = None
    confirmed: bool = False  # the fault is; a suspect's only if that sensor may not be dropped


@dataclass(frozen=True, slots=True)
class SiteChange:
    """The site entered a state unlike any that was taught, or left it."""

    time: float
    sensors: tuple[str, ...]  # that show the unfamiliar state; none once it has ended


@dataclass(frozen=True, slots=True)
class Forgetting:
    """New labels kept contradicting remembered frames, so a task dropped those frames."""

    time: float
    task: str
    frames: int


@dataclass(frozen=True, slots=True)
class SensorExpiry:
    """A sensor has been absent for so long that its name was forgotten."""

    time: float
    sensor: str


class Vote(NamedTuple):
    """One member's part in a prediction."""

    vote: str | float | None  # None if it lacked a reading
    weight: float
    readings: Mapping[str, float]


class Explanation(NamedTuple):
    prediction: Prediction
    votes: tuple[Vote, ...]
    why: tuple[Factor, ...]
    rival: str | None  # the class that came closest to the predicted one


class Costs(NamedTuple):
    """Balanced accuracy or R² on held-out frames; None where no member would be left to vote."""

    score: float | None
    without: Mapping[str, float | None]  # by sensor in use, before any member is refitted


class SensorStatus(NamedTuple):
    change: SensorChange  # its latest
    decision: Decision | None  # an operator's, which holds it in that state


class Check(NamedTuple):
    """A frame, with what the other sensors lead us to expect of each."""

    features: Sequence[str]  # by column; empty for a free one
    seen: NDArray[np.float32]  # NaN where missing, or derived
    expected: NDArray[np.float32]  # NaN where the detector expected nothing


class Checkability(NamedTuple):
    """How well the other sensors can check a channel. Errors are in the channel's unit."""

    sensor: str
    feature: str
    typical_error: float  # of their prediction of it, cross-validated
    detectable_error: float | None  # at which a sudden, lasting one is a fault; None for a switch
    peers: tuple[str, ...]  # the sensors that it follows most closely


class Progress(NamedTuple):
    """How far the engine has come, so that a caller can tell what has changed since it asked."""

    next_seq: int
    reading_version: int  # counts the arrivals of readings
    listened: float  # seconds of frames, less our own outages
    sensor_revision: int  # changes whenever a sensor's record may have
    faulty: frozenset[str]  # the sensors with a confirmed fault
    reference_bytes: int  # roughly what the reference adds to a checkpoint


Event = Prediction | ClassChange | Selection | SensorChange | SiteChange | SensorExpiry | Forgetting
