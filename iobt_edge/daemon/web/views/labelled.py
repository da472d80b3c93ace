"""The stretches of time that have a label, for the chart. They come from the journal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from iobt_edge.journal import Examples
from iobt_edge.store.label_records import LabelledFrame


@dataclass(slots=True)
class Stretch:
    start: float  # the times of its first and last frames
    end: float
    label: str | float


def unsaved_frames(task: str, unsaved: Sequence[Examples]) -> Iterator[LabelledFrame]:
    for batch in unsaved:
        if batch.task == task:
            message = batch.message and batch.message.key
            for time, label in batch.examples[["time", "label"]].tolist():
                yield LabelledFrame(time, label, message)


def stretches(frames: Iterable[LabelledFrame], step: float) -> list[Stretch]:
    """Join frames into stretches, for a chart whose columns are `step` seconds long.

    Of two `frames` at one time, the later holds. The journal keeps only a sample of a long label,
    so one message's frames are joined however far apart, unless another label lies between them.
    """
    found: list[Stretch] = []
    latest: dict[str | float, Stretch] = {}  # by label
    previous = None
    for _, frame in sorted({round(frame.time, 3): frame for frame in frames}.items()):
        time, label, message = frame
        goes_on = previous and message and (previous.label, previous.message) == (label, message)
        previous = frame
        if label is None:
            continue
        if (stretch := latest.get(label)) and (goes_on or time - stretch.end <= 1.5 * step):
            stretch.end = time
        elif isinstance(label, str) or not found or time - found[-1].start >= step:
            latest[label] = Stretch(time, time, label)  # at most one number begins in a column
            found.append(latest[label])
    return found
