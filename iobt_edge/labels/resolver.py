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
from iobt_edge.kernels import Readings
from iobt_edge.labels.encoder import LabelEncoder
from iobt_edge.labels.examples import NO_EXAMPLES, ExampleBatch
from iobt_edge.protocol import Label, Refusal

MAX_IDS = 4096  # of labels, that are remembered in order to ignore repeats
CLOCK_SLACK = 1.0  # seconds by which a sender's "now" may be ahead of ours


def range_slack(period: float) -> float:
    """The seconds by which a range is widened, since its ends may be frames' times, rounded."""
    return min(0.002, period / 10)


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
        self._accepted: LabelMessage | None = None  # the latest that has a range

    def resolve(self, message: LabelMessage, present: Frames) -> ExampleBatch:
        """The examples that a label gives at once. A refused label changes nothing."""
        label, frames, after = message.label, NO_EXAMPLES.frames, self._history.next_seq - 1
        if self.has_seen(label):
            return NO_EXAMPLES
        if label.start is not None and label.end is not None:
            frames = self._past_frames(label.start, label.end, message.arrived, present)
        elif not label.duration and label.value is not None:
            frames = present
        if len(frames.seqs) and _is_blank(frames.values):
            raise Refusal("no_frames", "there are no readings to label: no sensor was reporting")
        return ExampleBatch.of(frames, self._accept(message), after, corrects=True, message=message)

    def resolve_stored(self, message: LabelMessage, frames: Frames) -> ExampleBatch:
        """The examples that a ranged label makes of frames that the caller found in its range."""
        after = self._history.next_seq - 1
        return ExampleBatch.of(frames, self._accept(message), after, corrects=True, message=message)

    def has_seen(self, label: Label) -> bool:
        return label.id in self._ids

    def label_frame(self, frame: Frames) -> ExampleBatch:
        """The example, if any, that the running label makes of a new frame."""
        if (running := self.running) and (not running.has_frame or frame.times[0] <= running.until):
            running.has_frame, target = True, self._encoder.encode(running.value)
            return ExampleBatch.of(frame.copy(), target, frame.seqs.item(), message=running.message)
        self.running = None
        return NO_EXAMPLES

    def start_again(self) -> None:
        """Forget every class and id, but those of the running label."""
        self._ids.clear()
        self._encoder.forget_classes()
        if self.running:
            self._encoder.encode(self.running.value, stored=True)
            self.remember([self.running.message.label.id])

    def remember(self, label_ids: Iterable[str | None]) -> None:
        for label_id in label_ids:
            if label_id is not None:
                self._ids[label_id] = None
                if len(self._ids) > MAX_IDS:
                    del self._ids[next(iter(self._ids))]

    def _accept(self, message: LabelMessage) -> float:
        """Start or end a running label, if this one does so. Returns its target."""
        label, time, duration = message.label, message.arrived, message.label.duration
        target = math.nan if label.value is None else self._encoder.encode(label.value)
        if message is self._accepted:  # for an earlier part of its frames
            return target
        if label.end is not None and label.end - time > self._period:
            duration = label.end - time
        if duration:
            until = time + (duration if math.isinf(duration) else min(duration, self._max_duration))
            self.running = RunningLabel(self._encoder.decode([target])[0], message, until)
        elif label.start is None:  # a label about the past does not end the running one
            self.running = None
        self._accepted = message if label.start is not None else self._accepted
        if label.id is not None:
            self.remember([label.id])
        return target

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
        slack = range_slack(self._period)
        if len(frames := history.between(start - slack, end + slack)):
            return frames
        if len(history) and start < history.latest().times[0]:
            raise Refusal(
                "too_old", f"the range ends {now - end:.0f} s ago, before the first frame"
            )
        return present  # the range lies within the frame that is still open


def _is_blank(values: Readings) -> bool:
    """The first value usually settles it, in a tenth of the time."""
    return not values.size or (math.isnan(values.item(0)) and bool(np.isnan(values).all()))
