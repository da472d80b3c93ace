"""From labels, in all their forms, to lessons."""

import math
from collections.abc import Sequence

import numpy as np

from iobt_edge.kernels import Readings
from iobt_edge.memory.lessons import Lessons
from iobt_edge.protocol import (
    Kind,
    Label,
    LabelValue,
    Refusal,
    class_name,
    label_number,
)
from iobt_edge.sensing.frames import Frames, History

REMEMBERED_IDS = 4096


class Teacher:
    """Keeps one task's classes, its running label and the ids of the labels that it has taken."""

    def __init__(self, kind: Kind, max_classes: int, max_duration: float) -> None:
        self.classes: list[str] = []
        self._codes: dict[LabelValue, int] = {}
        self._kind, self._max_classes, self._max_duration = kind, max_classes, max_duration
        self._ids: dict[str, None] = {}  # oldest first
        self._running, self._until = math.nan, -math.inf

    def take(self, label: Label, time: float, latest: Frames, history: History) -> Lessons:
        """The lessons that a label gives at once. A refused label changes nothing."""
        frames, target = latest[:0], math.nan
        if label.id in self._ids:
            return Lessons.of(frames, target, history.count - 1)
        if label.start is not None and label.end is not None:
            frames = _past_frames(label.start, label.end, time, history)
        elif label.duration is None and label.value is not None:
            frames = latest
        if len(frames) and np.isnan(frames.values).all():
            raise Refusal("no_frames", "there are no readings to label: no sensor was reporting")
        if label.value is not None:
            target = self._target(label.value)

        if label.start is None:  # what is said of the past does not end what is going on
            duration = min(label.duration or -math.inf, self._max_duration)
            self._running, self._until = target, time + duration
        if label.id is not None:
            self._ids[label.id] = None
            if len(self._ids) > REMEMBERED_IDS:
                del self._ids[next(iter(self._ids))]
        return Lessons.of(frames, target, history.count - 1)

    def running(self, frames: Frames) -> Lessons:
        """The lessons that the running label makes of new frames."""
        frames = frames[frames.times <= self._until]
        return Lessons.of(frames, self._running, frames.seqs)

    def targets(self, values: Sequence[LabelValue | None]) -> Readings:
        """A recording's labels as targets, NaN where there is none."""
        return np.array(
            [math.nan if value is None else self._target(value) for value in values], np.float32
        )

    def _target(self, value: LabelValue) -> float:
        if self._kind is Kind.REGRESSION:
            return label_number(value)
        name = value if value in self._codes else class_name(value)
        if name not in self._codes:
            if len(self.classes) == self._max_classes:
                raise Refusal(
                    "too_many_classes",
                    f"{name!r} would be class number {self._max_classes + 1}; to predict a number "
                    "use --kind regression, or else raise the task's max_classes",
                )
            self._codes[name] = len(self.classes)
            self.classes.append(str(name))
        return self._codes[name]


def _past_frames(start: float, end: float, now: float, history: History) -> Frames:
    if start < history.horizon():
        raise Refusal(
            "too_old",
            f"the range starts {now - start:.0f} s ago, but history reaches back only "
            f"{now - history.horizon():.0f} s; raise the setting history",
        )
    frames = history.between(start, end)
    if not len(frames):
        raise Refusal(
            "too_old" if end < now else "no_frames",
            f"no frame lies between {start - now:+.1f} s and {end - now:+.1f} s "
            "from now; times are Unix seconds",
        )
    return frames
