"""What labels say about sensors: that an odd reading is a new class, or a new calibration."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.journal import MIN_SEQ
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.kernels.trust.frames import LATEST_LABEL
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.numeric import pad_columns, skill, squared_distances, standardised

NEW_CLASS_EXAMPLES = 64  # for which a class is new
NEW_CLASS_STRIDE = 4  # after the first few, one in this many of them is passed to the detector

TEST_EXAMPLES = 512  # in a recalibration test; enough time for a technician to get there first
MIN_SKILL = 0.5  # at predicting its closest peer, or the labels, that shows a channel works
REQUIRED_CREDIT = 4  # tests in a row, if it predicts only the labels, as a replay also can
MAX_DRIFT = 0.3  # of its scatter: a larger shift from the earlier examples to the later is drift

_NO_LABEL = np.array((np.nan, MIN_SEQ, MIN_SEQ), LATEST_LABEL)


class NewClassExample(NamedTuple):
    """An early frame of a new class. However unusual it is, it shows no fault."""

    seq: int
    time: float
    row: Readings
    task: int
    target: float


class LabelTracker:
    """Keeps each task's latest label, and the first examples of each class."""

    def __init__(self, numeric: Mask) -> None:
        """`numeric` says which tasks predict a number."""
        self.new_class_examples: list[NewClassExample] = []  # until they are collected
        self._numeric = numeric
        self._counts = np.zeros((len(numeric), MAX_CLASSES), np.int64)  # by task and class
        self._latest = np.full(len(numeric), _NO_LABEL)

    def latest_by_frame(self, seqs: Indices, examples: Sequence[ExampleBatch]) -> NDArray[Any]:
        """By frame and task, the latest label, given the `examples` that will arrive among them."""
        latest = np.empty((len(seqs), len(examples)), LATEST_LABEL)
        latest[:] = self._latest
        for task, batch in enumerate(examples):
            if len(batch) and len(seqs) > 1:
                labels = np.full(1 + len(batch), self._latest[task])
                labels["target"][1:], labels["about"][1:] = batch.targets, batch.frames.seqs
                labels["arrived"][1:] = batch.after
                latest[:, task] = labels[batch.after.searchsorted(seqs)]
        return latest

    def last_of_new_classes(self, task: int, examples: ExampleBatch) -> int:
        """The frame after which the last example of a class that is still new arrives, or -1."""
        return int(examples.after[new[-1]]) if (new := self._of_new_classes(task, examples)) else -1

    def take(self, task: int, examples: ExampleBatch) -> None:
        frames = examples.frames
        self._latest[task] = examples.targets[-1], frames.seqs[-1], examples.after[-1]
        for place in self._of_new_classes(task, examples):
            target = int(examples.targets[place])
            earlier = self._counts[task, target]
            self._counts[task, target] += 1
            if earlier < NEW_CLASS_STRIDE or earlier % NEW_CLASS_STRIDE == 0:
                seq, time, row = frames.seqs[place], frames.times[place], frames.values[place]
                example = NewClassExample(int(seq), time, row.copy(), task, float(target))
                self.new_class_examples.append(example)

    def start_again(self, task: int, class_sizes: Indices) -> None:
        """A task was rebuilt from its journal."""
        self._counts[task], self._latest[task] = pad_columns(class_sizes, MAX_CLASSES, 0), _NO_LABEL
        self.new_class_examples = [new for new in self.new_class_examples if new.task != task]

    def release(self, columns: Indices) -> None:
        for example in self.new_class_examples:
            example.row[columns[columns < len(example.row)]] = np.nan

    def _of_new_classes(self, task: int, examples: ExampleBatch) -> list[int]:
        """The places of the examples that would be among the first of their class."""
        if self._numeric[task] or not len(examples):
            return []
        codes, counts, places = examples.targets.astype(np.int64), self._counts[task], []
        for code in set(codes[counts[codes] < NEW_CLASS_EXAMPLES].tolist()):
            places += np.flatnonzero(codes == code)[: NEW_CLASS_EXAMPLES - counts[code]].tolist()
        return sorted(places)


class TestedChannel(NamedTuple):
    column: int
    peer: int  # the column of another sensor that it used to follow most closely
    uncorrelated: bool  # it followed none, so being steady is all that can be asked


class RecalibrationTest:
    """Tests whether a flagged sensor was only moved or recalibrated, on its labelled readings."""

    def __init__(self, channels: Sequence[TestedChannel], onset: int, numeric: Mask) -> None:
        self._channels, self._onset, self._numeric = channels, onset, numeric
        self._columns = np.array([(channel.column, channel.peer) for channel in channels]).ravel()
        self._rows = [np.empty((0, 2 + len(self._columns))) for _ in numeric]  # by task
        self._gone = np.zeros(len(self._columns), np.bool_)
        self._credit = [0] * len(numeric)

    def take(self, task: int, examples: ExampleBatch) -> None:
        frames = examples.frames
        values = pad_columns(frames.values, self._columns.max() + 1, np.nan)[:, self._columns]
        values[:, self._gone] = np.nan
        rows = np.column_stack([frames.seqs, examples.targets, values])
        rows = rows[(frames.seqs >= self._onset) & ~np.isnan(values[:, 0])]
        self._rows[task] = np.concatenate([self._rows[task], rows])[-2 * TEST_EXAMPLES :]

    def release(self, columns: Indices) -> None:
        """Go on without these columns, which may become another feature's."""
        self._gone |= np.isin(self._columns, columns)

    def passed_since(self) -> int | None:
        """The frame since which every tested channel has worked, if enough examples show that."""
        for task, rows in enumerate(self._rows):
            if len(rows) >= TEST_EXAMPLES:
                self._rows[task] = rows[len(rows) // 2 :]
                pairs = np.split(rows[:, 2:], len(self._channels), axis=1)
                credit = min(
                    _credit(pair, rows[:, 1], self._numeric[task], channel.uncorrelated)
                    for pair, channel in zip(pairs, self._channels, strict=True)
                )
                self._credit[task] = credit and self._credit[task] + credit
                if self._credit[task] >= REQUIRED_CREDIT:
                    return int(rows[:, 0].min())
        return None


def _credit(channel_and_peer: Reals, targets: Reals, numeric: bool, uncorrelated: bool) -> int:
    """How well a channel's earlier readings explain its later ones, by nearest neighbour.

    After a move or a new calibration they do. Noise and replay explain nothing, and drift moves on.
    """
    standard, half = standardised(np.column_stack([channel_and_peer, targets])), len(targets) // 2
    channel, peer = standard[:, :1], standard[:, 1]
    situations = standard[:, 1:] * np.array([1, 1 if numeric else 100], np.float32)
    alike = squared_distances(situations[half:], situations[:half]).argmin(axis=1)
    shifts = channel[half:] - channel[alike]
    if not channel[half:].std() > 0 or abs(shifts.mean()) > MAX_DRIFT * shifts.std() + 0.03:
        return 0
    nearest = squared_distances(channel[half:], channel[:half]).argmin(axis=1)
    if uncorrelated or (peer[half:].any() and skill(peer[nearest], peer[half:], True) >= MIN_SKILL):
        return REQUIRED_CREDIT
    return int(skill(targets[nearest], targets[half:], numeric) >= MIN_SKILL)
