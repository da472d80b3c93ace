"""When a refit is due."""

import numpy as np

from iobt_edge.kernels import Indices
from iobt_edge.kernels.schedule import COUNTERS, DRIFT_INTERVAL, NO_DEADLINE, advance
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.labels.examples import ExampleBatch

SETTLING = 16  # frames that a refit may wait after a change of features that broke no member
# Fewest examples between refits, unless one is of a new class. With a much longer wait, errors on
# a new class would add up to what looks like an old class under a new name.
MIN_INTERVAL = 16
# Most examples between refits, and most frames once there is an example: so many, or this share of
# the frames in memory if that is more, since a refit's cost grows with those.
MAX_INTERVAL, MAX_INTERVAL_SHARE = 1024, 1 / 4


class RefitSchedule:
    """Decides when to refit. It counts frames and examples, so clocks and blocks do not matter.

    Members learn each example at once, so a refit can wait until a class is new or has grown
    fourfold, or the examples since the features last changed have trebled. With intervals that
    grow geometrically, all refits together cost a small multiple of the last.
    """

    def __init__(self, classification: bool) -> None:
        self.is_pending = False  # a refit or a check for drift may be due
        self._classification = classification
        self._counters = np.zeros(1, COUNTERS)
        self.restart(np.empty(0, np.int64))

    def restart(self, class_sizes: Indices) -> None:
        now = self._counters[0]
        longest = now["longest"] = max(MAX_INTERVAL, int(MAX_INTERVAL_SHARE * class_sizes.sum()))
        interval = min(max(2 * int(now["stable"]), MIN_INTERVAL), longest)
        self._steps = np.full(MAX_CLASSES, longest)  # by class, the progress of one example
        for code, size in enumerate(class_sizes.tolist()):
            self._steps[code] //= min(max(3 * size, MIN_INTERVAL), interval) if size else 1
        now["frames"] = now["progress"] = 0
        now["deadline"] = now["pause_ends"] = NO_DEADLINE

    def advance(
        self, seqs: Indices, start: int, stop: int, examples: ExampleBatch, first: int
    ) -> tuple[int, int]:
        """Count frames, and the examples among them from the `first` on, until anything is due.

        Returns where it stopped in each. With no frames, all the examples are counted at once.
        """
        frame, example, self.is_pending = advance(
            self._counters,
            self._steps,
            self._classification,
            seqs,
            start,
            stop,
            examples.after,
            examples.targets,
            first,
        )
        return frame, example

    def count(self, examples: ExampleBatch) -> None:
        """Count examples that came between frames."""
        self.advance(examples.after, 0, 0, examples, 0)

    def availability_changed(self) -> None:
        now = self._counters[0]
        now["stable"], now["deadline"] = 0, min(now["deadline"], SETTLING)

    def make_due(self) -> None:
        self._counters[0]["deadline"], self.is_pending = 0, True

    def take_drift_check(self) -> bool:
        """Whether a check for drift is due. If so, it counts as done."""
        if due := bool(self._counters[0]["unchecked"] >= DRIFT_INTERVAL):
            self._counters[0]["unchecked"] = 0
        return due

    @property
    def due(self) -> bool:
        _, _, frames, progress, longest, deadline, pause_ends = self._counters.item()
        return bool(progress >= longest or frames >= deadline or frames >= pause_ends)
