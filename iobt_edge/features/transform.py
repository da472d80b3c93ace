"""The interface of feature transforms."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices
from iobt_edge.settings import EngineSettings


class FeatureTransform(ABC):
    """Derives features from the readings of one sensor at a time.

    A derived feature has a parent channel. It belongs to that channel's sensor, is missing where
    the parent is, and is masked and forgotten with it. Trust never sees derived features.

    To add a transform, subclass this and list it in `derived.TRANSFORMS`. Keep any state in the
    registry's tables, so that a reused column starts afresh.
    """

    is_eager = False  # `update` writes its features, so predicting needs no `compute`

    def __init__(
        self, settings: EngineSettings, registry: FeatureRegistry, history: History
    ) -> None:
        self.settings, self.registry, self.history = settings, registry, history

    def features_of(self, sensor: str, channels: Collection[str]) -> Mapping[str, str]:
        """The features that a sensor's new channels bring, each with its parent channel."""
        return {}

    def update(self, frames: Frames) -> None:
        """Take the next frames. Each frame comes once, in order, before it is computed."""

    def restart(self, sensor: int) -> None:
        """A sensor's fault has ended, and its readings so far must leave no trace."""

    @abstractmethod
    def compute(self, frames: Frames, columns: Indices) -> None:
        """Write the features in `columns` into `frames.values`.

        A label may come late or early, so the frames may be any that history holds, or the one
        that is still open. The result must not depend on when this is called.
        """
