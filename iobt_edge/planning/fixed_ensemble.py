"""The daemon's members and vote, on subsets that were chosen offline."""

from collections.abc import Collection, Sequence

import numpy as np

from iobt_edge.ensemble.members.trees import MAX_FEATURES, Member
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.kernels import Readings, Reals
from iobt_edge.planning.dataset import Dataset
from iobt_edge.selection.tolerance import tolerates
from iobt_edge.settings import TaskSettings

MEMORY = TaskSettings().memory


class FixedEnsemble:
    """A subset larger than a member can be is stood for by its first features."""

    def __init__(self, data: Dataset, subsets: Sequence[Sequence[int]], seed: int = 0) -> None:
        memory, rng = data.remembered(MEMORY, seed), np.random.default_rng(seed)
        slots, sensors = memory.slots(), data.sensors
        self.members = [Member(tuple(own[:MAX_FEATURES]), memory, slots, rng) for own in subsets]
        self.sensors = [{sensors[feature] for feature in subset} for subset in subsets]
        self._grown = [member.frames > 0 for member in self.members]
        self._ensemble = Ensemble([member for member in self.members if member.frames], memory)
        self._classes = len(data.classes)

    @property
    def tolerates(self) -> int:
        pairs = zip(self.sensors, self.members, strict=True)
        return tolerates([sensors for sensors, member in pairs if member.beats_guessing])

    def held_out_scores(self) -> list[float | None]:
        """Of each member alone. One tree answers each frame, so a member does somewhat better."""
        places = iter(np.eye(len(self._ensemble.members), dtype=np.bool_))
        return [
            self._ensemble.only(next(places)).score() if grown else None for grown in self._grown
        ]

    def held_out_score(self) -> float | None:
        return self._ensemble.score()

    def predict(self, values: Readings, lost: Collection[str] = ()) -> Reals:
        """By frame, a class's place or a number; NaN if no member is left without the `lost`."""
        left = [
            own.isdisjoint(lost) for own, on in zip(self.sensors, self._grown, strict=True) if on
        ]
        ensemble = self._ensemble.only(np.array(left, np.bool_))
        return ensemble.predict(np.ascontiguousarray(values, np.float32), self._classes)
