"""The daemon's members and vote, fitted once to a dataset."""

from collections.abc import Collection, Sequence

import numpy as np

from iobt_edge.ensemble.members.trees import TreeMember
from iobt_edge.ensemble.validation import ScoredMember
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.kernels import Readings, Reals
from iobt_edge.kernels.trees.layout import MAX_FEATURES
from iobt_edge.planning.dataset import Dataset
from iobt_edge.settings import TaskSettings

MEMORY = TaskSettings().memory


class FixedEnsemble:
    """Members that were fitted to a dataset's features, and that learn no more."""

    def __init__(self, data: Dataset, ensemble: Ensemble) -> None:
        self.ensemble, self._sensors = ensemble, data.sensors
        self.tolerates = ensemble.tolerates(data.owners)

    def predict(self, values: Readings, lost: Collection[str] = ()) -> Reals:
        """By frame, a class's index or a number; NaN if every member uses a `lost` sensor."""
        left = self.ensemble.without(np.isin(self._sensors, [*lost])) if lost else self.ensemble
        return left.predict(np.ascontiguousarray(values, np.float32))


class SubsetEnsemble(FixedEnsemble):
    """A tree member for each subset. Of a subset that is too large, it uses the first features."""

    def __init__(self, data: Dataset, subsets: Sequence[Sequence[int]], seed: int = 0) -> None:
        memory, rng = data.remembered(MEMORY, seed), np.random.default_rng(seed)
        slots, self._members = memory.slots(), list[ScoredMember]()
        for subset in subsets:
            columns = tuple(subset[:MAX_FEATURES])
            self._members.append(ScoredMember(TreeMember, columns, memory, slots, rng))
        super().__init__(data, Ensemble([m for m in self._members if m.frames], memory))

    def member_scores(self) -> list[float | None]:
        """Each member's out-of-fold score, or None if it had no frames."""
        alone = ([other is member for other in self.ensemble.members] for member in self._members)
        return [self.ensemble.only(np.array(kept, np.bool_)).score() for kept in alone]
