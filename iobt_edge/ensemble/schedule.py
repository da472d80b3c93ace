"""When a refit is due."""

from iobt_edge.kernels import Indices
from iobt_edge.labels.examples import ExampleBatch

PAUSE = 64  # frames without an example, after which the examples so far cause a refit
DRIFT_INTERVAL = 256  # examples between checks for concept drift, which are cheap
NO_DEADLINE = 2**62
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
        self._stable = 0  # examples since the available features changed
        self._unchecked = 0  # examples since the last check for drift
        self.restart([])

    def restart(self, class_sizes: list[int]) -> None:
        self._frames = self._progress = 0  # since the last refit; examples are weighted by class
        # The progress that makes a refit due, and the most frames once there is an example.
        self._longest = max(MAX_INTERVAL, int(MAX_INTERVAL_SHARE * sum(class_sizes)))
        interval = min(max(2 * self._stable, MIN_INTERVAL), self._longest)
        self._steps = {  # the progress of one example; one of a new class makes a refit due
            code: self._longest // min(max(3 * size, MIN_INTERVAL), interval)
            for code, size in enumerate(class_sizes)
            if size
        }
        # The frames at which a refit is due in any case, and if no further example comes.
        self._deadline = self._pause_ends = NO_DEADLINE
        self._plan()

    def advance(
        self, seqs: Indices, start: int, stop: int, examples: ExampleBatch, first: int
    ) -> tuple[int, int]:
        """Count frames, and the examples among them from the `first` on, until anything is due.

        Returns where it stopped in each.
        """
        before, counted = self._frames - start, first  # `_frames` is `before` plus a place
        end = self._due_at - before  # the place at which something falls due
        end = end if end > start else start + 1
        if first < len(examples.targets):
            origin, targets = seqs.item(0), examples.targets[first:].tolist()
            for after, target in zip(examples.after[first:].tolist(), targets, strict=True):
                if (frame := after - origin) >= end or frame >= stop:
                    break
                self._frames, counted = before + frame + 1, counted + 1
                self._count(target)
                end = self._due_at - before if self._due_at > self._frames else frame + 1
        self.is_pending = end <= stop
        end = end if self.is_pending else stop
        self._frames = before + end
        return end, counted

    def count(self, examples: ExampleBatch) -> None:
        """Count examples that came between frames."""
        for target in examples.targets.tolist():
            self._count(target)
        self.is_pending = self._frames >= self._due_at

    def availability_changed(self) -> None:
        self._stable, self._deadline = 0, min(self._deadline, SETTLING)
        self._plan()

    def make_due(self) -> None:
        self._deadline, self.is_pending = 0, True
        self._plan()

    def take_drift_check(self) -> bool:
        """Whether a check for drift is due. If so, it counts as done."""
        if due := self._unchecked >= DRIFT_INTERVAL:
            self._unchecked = 0
            self._plan()
        return due

    @property
    def due(self) -> bool:
        late = self._frames >= min(self._deadline, self._pause_ends)
        return late or self._progress >= self._longest

    def _count(self, target: float) -> None:
        self._stable += 1
        self._unchecked += 1
        self._progress += self._steps.get(int(target) if self._classification else 0, self._longest)
        pause_ends = self._frames + PAUSE
        self._pause_ends = pause_ends if pause_ends < self._longest else self._longest
        self._plan()

    def _plan(self) -> None:
        """Find the frames at which a refit or a check for drift is due, without the slow `min`."""
        if self._progress >= self._longest or self._unchecked >= DRIFT_INTERVAL:
            self._due_at = 0
        else:
            self._due_at = self._deadline if self._deadline < self._pause_ends else self._pause_ends
