"""When a task is due for review. Only frames and examples count, so blocks and clocks cannot."""

from typing import Any

import numpy as np

from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.schedule import CHECK, CLOCKS, NEVER, SLOWEST, advance
from iobt_edge.kernels.trees.split import MAX_CLASSES

SETTLING = 16  # frames between reviews for sensors that come and go but break no member
# Examples between reviews, unless one is of a new class. With many more, the members' wrong guesses
# at a new class would add up to what looks like an old class under a new name.
FASTEST = 16


class RefitSchedule:
    """Members learn each example at once, so reviews can wait until there is much that is new.

    That is when a class is new or has grown fourfold, or the examples since the sensors last
    changed have trebled. All reviews together then cost a small multiple of the last.
    """

    def __init__(self, classification: bool) -> None:
        self._classification = classification
        self._clocks = np.zeros(1, CLOCKS)
        self.restart(np.empty(0, np.int64))

    @property
    def _now(self) -> Any:
        return self._clocks[0]

    def restart(self, class_sizes: Indices) -> None:
        now = self._now
        pace = min(max(2 * int(now["calm"]), FASTEST), SLOWEST)
        self._news = np.full(MAX_CLASSES, SLOWEST)  # in an example, by class
        for code, size in enumerate(class_sizes.tolist()):
            self._news[code] //= min(max(3 * size, FASTEST), pace) if size else 1
        now["frames"] = now["pressure"] = 0
        now["deadline"] = now["pause_ends"] = NEVER

    def advance(self, frames: int, places: Indices, targets: Readings) -> int:
        """Count up to `frames`, stopping for a review or a look, and say how many that was.

        Each example comes after the frame at its place. With no frames, all are counted at once.
        """
        return advance(self._clocks, self._news, self._classification, frames, places, targets)

    def availability_changed(self) -> None:
        self._now["calm"] = 0
        self._now["deadline"] = min(self._now["deadline"], SETTLING)

    def hurry(self) -> None:
        self._now["deadline"] = 0

    def take_look(self) -> bool:
        """Whether a look for contradiction is due. If so, it counts as done."""
        due = bool(self._now["unchecked"] >= CHECK)
        if due:
            self._now["unchecked"] = 0
        return due

    @property
    def due(self) -> bool:
        _, _, frames, pressure, deadline, pause_ends = self._now.item()
        return bool(pressure >= SLOWEST or frames >= min(deadline, pause_ends))
