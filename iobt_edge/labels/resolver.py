"""From labels, in all their forms, to examples."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from iobt_edge.features.frames import Frames, History
from iobt_edge.kernels import Readings
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.protocol import (
    Kind,
    Label,
    LabelValue,
    Refusal,
    class_name,
    label_number,
)

REMEMBERED_IDS = 4096
CLOCK_SLACK = 1.0  # seconds by which a sender's "now" may be ahead of ours


class LabelResolver:
    """Keeps one task's classes, its running label and the ids of the labels that it has taken."""

    def __init__(self, kind: Kind, max_classes: int, max_duration: float, period: float) -> None:
        self.classes: list[str] = []
        self._codes: dict[LabelValue, int] = {}
        self._kind, self._max_classes = kind, max_classes
        self._max_duration, self._period = max_duration, period
        self._ids: dict[str, None] = {}  # oldest first
        self._running, self._until = math.nan, -math.inf
        self.running_since = math.inf
        self._running_id: str | None = None
        self._owed = False  # however short a running label is, it gets one frame

    def take(self, label: Label, time: float, latest: Frames, history: History) -> ExampleBatch:
        """The examples that a label gives at once. A refused label changes nothing."""
        frames, target, duration = latest[:0], math.nan, label.duration or 0.0
        if label.id in self._ids:
            return ExampleBatch.of(frames, target, history.count - 1)
        if label.start is not None and label.end is not None:
            frames = _past_frames(label.start, label.end, time, latest, history)
            duration = label.end - time if label.end - time > self._period else 0.0
        elif not duration and label.value is not None:
            frames = latest
        if len(frames) and np.isnan(frames.values).all():
            raise Refusal("no_frames", "there are no readings to label: no sensor was reporting")
        if label.value is not None:
            target = self._target(label.value)

        if duration or label.start is None:  # what is said of the past does not end what goes on
            self._running, self._running_id, self._owed = target, label.id, duration > 0
            self.running_since = time if duration else math.inf
            self._until = time + min(duration, self._max_duration) if duration else -math.inf
        self._remember(label.id)
        return ExampleBatch.of(frames, target, history.count - 1, corrects=True, id=label.id)

    def running_label(self, time: float) -> tuple[str | float, float] | None:
        """Its value and its end, if one runs at this time."""
        if self._until <= time:
            return None
        return self.labels(np.array([self._running]))[0], self._until

    def stop(self, only: str | None = None) -> None:
        """End the running label, or `only` one of this class."""
        if only is None or self._codes.get(only) == self._running:
            self.running_since, self._until, self._owed = math.inf, -math.inf, False

    def start_again(self) -> None:
        """Know no class but that of a running label."""
        running = self.running_label(-math.inf)
        self.classes.clear()
        self._codes.clear()
        self._running = self._target(running[0]) if running else math.nan

    def recall(self, labels: Iterable[str | float], ids: Iterable[str | None]) -> Readings:
        """The journal's labels as targets: NaN for any that the settings no longer allow."""
        for label_id in ids:
            self._remember(label_id)
        targets = []
        for label in labels:
            targets.append(math.nan)
            if isinstance(label, str) or self._kind is Kind.REGRESSION:
                with suppress(Refusal):
                    targets[-1] = self._target(label)
        return np.array(targets, np.float32)

    def labels(self, targets: Readings) -> list[str] | list[float]:
        if self._kind is Kind.REGRESSION:
            return [float(target) for target in targets]
        return [self.classes[int(target)] for target in targets]

    def running(self, frame: Frames) -> ExampleBatch:
        """The example, if any, that the running label makes of a new frame."""
        frame = frame if self._owed or frame.times[0] <= self._until else frame[:0]
        if not len(frame):
            self.stop()
        self._owed = False
        return ExampleBatch.of(frame, self._running, frame.seqs, id=self._running_id)

    def targets(self, values: Sequence[LabelValue | None]) -> Readings:
        """A recording's labels as targets, NaN where there is none."""
        return np.array(
            [math.nan if value is None else self._target(value) for value in values], np.float32
        )

    def readings_as_targets(self, readings: Readings) -> Readings:
        """NaN for a reading that would be one class too many."""
        targets = readings.copy()
        for place, reading in enumerate(readings if self._kind is Kind.CLASSIFICATION else ()):
            try:
                targets[place] = self._target(str(reading))
            except Refusal:
                targets[place] = math.nan
        return targets

    def _remember(self, label_id: str | None) -> None:
        if label_id is not None:
            self._ids[label_id] = None
            if len(self._ids) > REMEMBERED_IDS:
                del self._ids[next(iter(self._ids))]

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


def _past_frames(start: float, end: float, now: float, latest: Frames, history: History) -> Frames:
    if start < history.horizon():
        raise Refusal(
            "too_old",
            f"the range starts {now - start:.0f} s ago, but history reaches back only "
            f"{now - history.horizon():.0f} s; raise the setting history",
        )
    if start > now + CLOCK_SLACK:
        raise Refusal(
            "no_frames",
            f"the range starts {start - now:.0f} s from now; times are Unix seconds, by the "
            "gateway's clock",
        )
    if len(frames := history.between(start, end)):
        return frames
    if history.holds_any and start < history.at(np.array([history.count - 1])).times[0]:
        raise Refusal("too_old", f"the range ends {now - end:.0f} s ago, before the first frame")
    return latest  # the range lies within the frame that is still open
