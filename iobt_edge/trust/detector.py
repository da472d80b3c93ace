"""The interface of fault detectors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.trust.frames import SensorFrames
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.label_evidence import NewClassExample, TestedChannel

# Keys are "<axis>/<name>". The first axis is by "features", "sensors" or "tasks", or is "site".
Arrays = Mapping[str, NDArray[Any]]

RECOVERY = 24  # checks to pass, after a fault that is plain to see


class Diagnosis(NamedTuple):
    column: int  # the channel that shows the fault most
    reason: str
    recovery: int = RECOVERY  # checks that the sensor must pass to be cleared
    severe_recovery: int = 0  # the same, if any evidence on this fault is marked severe


class Detector(ABC):
    """Looks for sensors that lie. It gives evidence; `SensorStateMachine` decides what follows.

    To write one, subclass this with `score` and `diagnose`, and set `monitor.DETECTOR` to it. The
    other methods are optional. Keep any state in the registry's tables, so that a reused column
    starts afresh. The evidence must not depend on how frames are cut into blocks.
    """

    interval = 1  # it checks the frames whose seq is a multiple of this
    disagreement = False  # most sensors disagree with each other, and none can be blamed
    closest_peers: Indices  # by sensor, those that it is checked against, padded with -1

    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        self.settings, self.registry = settings, registry
        self.closest_peers = np.empty((0, 0), np.int64)

    @abstractmethod
    def score(self, frames: SensorFrames, states: NDArray[Any]) -> NDArray[Any]:
        """`EVIDENCE` by frame and sensor, for the first frame and as many more as it can.

        It must stop after a frame whose evidence raises a sensor's fault level in `states`, or
        that changes `disagreement`. Nothing else changes `states` before the last of `frames`.
        """

    @abstractmethod
    def diagnose(self, sensor: int) -> Diagnosis:
        """What is wrong with a sensor that the latest evidence was against."""

    def learn(self, frames: SensorFrames, states: NDArray[Any]) -> None:
        """The `frames` have been scored, and `states` now shows the faults found in the last."""

    def prepare(self, seq: int) -> None:
        """Do now any slow work that scoring the frame `seq` would otherwise have to."""

    def reset(self, sensor: int) -> None:
        """Drop the evidence against a sensor."""

    def forget(self, sensor: int) -> None:
        """Drop all that is known of a sensor, which has been moved or recalibrated."""
        self.reset(sensor)

    def accept(self, example: NewClassExample) -> None:
        """Treat a labelled frame as normal from now on."""

    def recode(self, task: int, codes: Indices) -> None:
        """A task's classes were renumbered. `codes` has the new code of each, or -1."""

    def channels_to_test(self, sensor: int, column: int | None) -> list[TestedChannel]:
        """On what to run a `RecalibrationTest`, if at all. `column` failed its channel checks."""
        return []

    def shifted_slightly(self, sensor: int) -> bool:
        """Whether a recalibrated sensor moved so little that its old readings may still teach."""
        return False

    def expected(self) -> Readings:
        """By column, the value that the latest check expected, or NaN."""
        return np.full(len(self.registry.features), np.nan, np.float32)

    def arrays(self) -> Arrays:
        """Views of all that should outlive a restart. Loading writes into them."""
        return {}

    def shift_clock(self, arrays: Arrays, offset: float) -> None:
        """Add `offset` to each time in these arrays, or in copies of them."""

    def resume(self, seq: int) -> None:
        """The arrays have been loaded, and the next frame is `seq`."""
