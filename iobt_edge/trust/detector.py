"""The interface of fault detectors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from iobt_edge.events import Checkability
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.numeric import pad_columns
from iobt_edge.protocol import FaultKind
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.label_evidence import Taught, TestedChannel
from iobt_edge.trust.sparse_table import SparseTable

# Keys are "<axis>/<name>". The first axis is by "features" or "sensors", or is "site".
Arrays = Mapping[str, NDArray[Any]]
Tables = Mapping[str, NDArray[Any] | SparseTable]  # what those are saved from and loaded into

CHECK_INTERVAL = 16  # frames


class Window(NamedTuple):
    """The frames since the last check. Every array is by frame first."""

    seqs: Indices
    times: Reals
    values: Readings  # by column; NaN where missing, derived, or ruled out by other means
    reported: Mask  # by sensor: it has a fresh reading
    labelled: Mask  # labels are arriving, so these readings are no evidence against any sensor

    @classmethod
    def empty(cls, frames: int) -> Self:
        """It has no columns or sensors yet."""
        seqs, labelled = np.zeros(frames, np.int64), np.zeros(frames, np.bool_)
        values, reported = np.empty((frames, 0), np.float32), np.empty((frames, 0), np.bool_)
        return cls(seqs, np.zeros(frames), values, reported, labelled)

    def widened(self, columns: int, sensors: int) -> Self:
        values = pad_columns(self.values, columns, np.nan)
        return self._replace(values=values, reported=pad_columns(self.reported, sensors, False))

    def erase(self, released: Released) -> None:
        self.values[:, released.among(self.values.shape[1])] = np.nan
        self.reported[:, released.sensors[released.sensors < self.reported.shape[1]]] = False


class Past(NamedTuple):
    """A sample of the frames that a site has seen, oldest first."""

    values: Readings  # by frame and column
    rounds: int  # how many frames with new readings it stands for


class Renaming(NamedTuple):
    """Sensors by number, and the columns of the channels that have the same short names."""

    old: int
    new: int
    old_columns: Indices
    new_columns: Indices


class Diagnosis(NamedTuple):
    column: int  # the channel that shows the fault most
    kind: FaultKind
    reason: str
    onset: int  # the frame at which it probably began
    onset_time: float


class Detector(ABC):
    """Looks for sensors that lie. `SensorStateMachine` decides what follows from its findings.

    To write one, subclass this with `check` and `diagnose`, and set `monitor.DETECTOR` to it. The
    other methods are optional. Keep any state in the registry's tables, so that a reused column
    starts afresh.
    """

    unfamiliar: tuple[int, ...] = ()  # the sensors that show the site to be in an unfamiliar state
    closest_peers: Mapping[int, Sequence[int]] = {}  # by sensor, those that it follows most closely

    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        self.settings, self.registry = settings, registry
        self.levels = registry.by_sensor(0)  # NO_FAULT, SUSPECTED or CONFIRMED

    @abstractmethod
    def check(self, window: Window, pinned: Mask) -> None:
        """Update `levels`. An operator vouches for the `pinned` sensors."""

    @abstractmethod
    def diagnose(self, sensor: int) -> Diagnosis:
        """What is wrong with a sensor whose level the last check changed."""

    def teach(self, frames: Taught) -> None:
        """These frames are now the sample of all that has been labelled."""

    def exclude(self, sensor: int, since: int) -> None:
        """A sensor has been faulty from this frame on, so unlearn its readings."""

    def accept(self, sensor: int) -> None:
        """A sensor's present readings are right, however they look."""
        self.levels.reset(sensor)

    def forget(self, sensor: int) -> None:
        """Drop all that is known of a sensor, which has been moved or recalibrated."""
        self.accept(sensor)

    def inherit(self, renaming: Renaming) -> None:
        """What is known of a sensor also holds for its new name."""

    def past(self) -> Past | None:
        """What another detector would take in `import_past`."""
        return None

    def import_past(self, past: Past) -> bool:
        """Learn from frames of another site or time. Says whether they were of any use."""
        return False

    def drop_imported_past(self) -> None:
        """Undo every `import_past`."""

    def channels_to_test(self, column: int) -> list[TestedChannel]:
        """On what to run a `RecalibrationTest`, if at all, for a fault that shows in `column`."""
        return []

    def expected(self, row: Readings) -> Readings:
        """By column, what the other sensors lead us to expect in this frame, or NaN."""
        return np.full_like(row, np.nan)

    def checkability(self) -> list[Checkability]:
        return []

    def arrays(self) -> Tables:
        """Views of all that should outlive a restart. Loading writes into them."""
        return {}
