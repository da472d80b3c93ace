"""Where a label meets its frames.

A label with `start` and `end` finds its frames in history. One with a duration runs, and labels
each frame as it comes. One with neither labels the present frame.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.journal import LabelMessage
from iobt_edge.labels.encoder import LabelEncoder
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.protocol import Refusal

MAX_IDS = 4096  # of labels, that are remembered in order to ignore repeats
CLOCK_SLACK = 1.0  # seconds by which a sender's "now" may be ahead of ours


@dataclass(slots=True)
class RunningLabel:
    value: str | float
    message: LabelMessage
    until: float
    has_frame: bool = False  # however short it is, it gets one


class LabelResolver:
    """Turns one task's labels into examples."""

    def __init__(
        self, encoder: LabelEncoder, history: History, max_duration: float, period: float
    ) -> None:
        self.running: RunningLabel | None = None
        self._encoder, self._history = encoder, history
        self._max_duration, self._period = max_duration, period
        self._ids: dict[str, None] = {}  # oldest first

    def resolve(self, message: LabelMessage, present: Frames) -> ExampleBatch:
        """The examples that a label gives at once. A refused label changes nothing."""
        label, time = message.label, message.arrived
        frames, duration, after = present[:0], label.duration or 0.0, self._history.next_seq - 1
        if label.id in self._ids:
            return ExampleBatch.of(frames, math.nan, after)
        if label.start is not None and label.end is not None:
            frames = self._past_frames(label.start, label.end, time, present)
            duration = label.end - time if label.end - time > self._period else 0.0
        elif not duration and label.value is not None:
            frames = present
        if len(frames) and np.isnan(frames.values).all():
            raise Refusal("no_frames", "there are no readings to label: no sensor was reporting")
        target = math.nan if label.value is None else self._encoder.encode(label.value)

        if duration:
            until = time + min(duration, self._max_duration)
            self.running = RunningLabel(self._encoder.decode([target])[0], message, until)
        elif label.start is None:  # a label about the past does not end the running one
            self.running = None
        self.remember([label.id])
        return ExampleBatch.of(frames, target, after, corrects=True, message=message)

    def label_frame(self, frame: Frames) -> ExampleBatch:
        """The example, if any, that the running label makes of a new frame."""
        if (running := self.running) and (not running.has_frame or frame.times[0] <= running.until):
            running.has_frame, target = True, self._encoder.encode(running.value)
            return ExampleBatch.of(frame, target, frame.seqs, message=running.message)
        self.running = None
        return ExampleBatch.of(frame[:0], math.nan, frame.seqs[:0])

    def start_again(self) -> None:
        """Forget every class and id, but those of the running label."""
        self._ids.clear()
        self._encoder.forget_classes()
        if self.running:
            self._encoder.encode(self.running.value)
            self.remember([self.running.message.label.id])

    def remember(self, label_ids: Iterable[str | None]) -> None:
        for label_id in label_ids:
            if label_id is not None:
                self._ids[label_id] = None
                if len(self._ids) > MAX_IDS:
                    del self._ids[next(iter(self._ids))]

    def _past_frames(self, start: float, end: float, now: float, present: Frames) -> Frames:
        history = self._history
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
        if len(history) and start < history.latest().times[0]:
            raise Refusal(
                "too_old", f"the range ends {now - end:.0f} s ago, before the first frame"
            )
        return present  # the range lies within the frame that is still open
