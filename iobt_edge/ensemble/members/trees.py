"""A member that is a small forest of extremely randomised trees (Geurts et al., 2006)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from iobt_edge.ensemble.members.base import Member, MemberGroup, Updates
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.references import WORDS
from iobt_edge.kernels.trees.fit import fit_forest, predict_and_learn, refer_to_forest
from iobt_edge.kernels.trees.layout import Forest, new_forest, resized

# By tree, the axis-aligned and oblique cuts to try at each split. Few cuts give smooth boundaries,
# many find sharp thresholds, and oblique ones find differences between correlated features.
SPLIT_SETTINGS = np.array([(3, 0), (16, 0), (16, 0), (3, 3), (8, 6)])
# A forest has this many slots for each in use, so that its trees do not run out of nodes.
ROOM, MIN_SLOTS = 2, 256


class TreeMember(Member):
    """One tree for each fold, grown without that fold, so cross-validation needs no extra trees.

    A tree learns online by regrowing the leaf that a mispredicted example falls in. A class's
    probability is its share of the trees' answers.
    """

    def fit(self, values: Readings, targets: Readings, slots: Indices, folds: Indices) -> Readings:
        self._memory_size = len(targets)
        self.forest = new_forest(
            targets[: self._room_for(slots.max())], self.columns, SPLIT_SETTINGS, self.seed
        )
        held_out = np.full_like(targets, np.nan)
        fit_forest(self.forest, values, slots, folds, self.classification, held_out)
        return held_out

    def predict_and_learn(self, values: Readings, updates: Updates, classes: int) -> Reals:
        rows, width = len(values) + len(updates.targets), classes if self.classification else 2
        outputs = np.empty((rows, 1, width))
        self.group([self]).predict_and_learn(values, updates, classes, outputs)
        return outputs[:, 0]

    def __getstate__(self) -> dict[str, Any]:
        """Unused space becomes zeros, since it may hold anything of the rest of the process."""
        return vars(self) | {"forest": resized(self.forest, len(self.forest.targets), np.zeros)}

    def make_room(self, slot: int) -> int:
        """Make sure that a slot can be learned. Returns the first that would need more room."""
        if (slots := self._room_for(slot)) > len(self.forest.targets):
            self.forest = resized(self.forest, slots)
        if slot >= self._memory_size:
            raise IndexError(f"memory has no slot {slot}")
        slots = len(self.forest.targets)
        return slots if slots == self._memory_size else slots // ROOM

    @classmethod
    def group(cls, members: Sequence[Self]) -> MemberGroup:
        return _TreeGroup(members)

    @property
    def size(self) -> int:
        forest = self.forest
        nodes, directions = forest.used.sum(axis=0)
        return int(nodes * forest.nodes.itemsize + directions * forest.directions[0, 0].nbytes)

    def _room_for(self, slot: int) -> int:
        """It grows by doubling, as memory fills."""
        return min(max(ROOM << int(slot).bit_length(), MIN_SLOTS), self._memory_size)


class _TreeGroup(MemberGroup):
    """One kernel call serves all the members."""

    def __init__(self, members: Sequence[TreeMember]) -> None:
        self.members: Sequence[TreeMember] = members
        self._classify = members[0].classification
        self._forests: list[Forest] = []  # which keeps the references valid
        self._references, self._slot_limit = np.empty((len(members), WORDS), np.int64), -1

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy makes references of its own."""
        return type(self), (self.members,)

    def predict_and_learn(
        self, values: Readings, updates: Updates, classes: int, outputs: Reals
    ) -> None:
        examples, targets, slots, after = updates
        slot = max(slots.tolist()) if len(slots) else 0
        if slot >= self._slot_limit:
            self._make_room(slot)
        forests, classify = self._references, self._classify
        predict_and_learn(forests, classify, values, examples, targets, slots, after, outputs)

    def _make_room(self, slot: int) -> None:
        self._slot_limit = min(member.make_room(slot) for member in self.members)
        self._forests = [member.forest for member in self.members]
        for forest, reference in zip(self._forests, self._references, strict=True):
            refer_to_forest(forest, reference)
