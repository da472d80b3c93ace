"""A task's recent predictions as they were published, beside the labels that came for them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.events import Prediction
from iobt_edge.journal import EVER

REACH = 4096  # frames
SCORED = 500  # labelled frames that count as recent
NO_INTERVAL = (math.nan, math.nan)

SAID = np.dtype(
    [
        ("seq", np.int64),
        ("time", np.float64),
        ("answer", object),
        ("confidence", np.float32),
        ("low", np.float32),
        ("high", np.float32),
        ("repeat", object),  # what repeating the last label would have answered
    ]
)
TOLD = np.dtype(
    [
        ("seq", np.int64),
        ("time", np.float64),
        ("label", object),
        ("foreseen", np.int64),  # the frame whose prediction it is scored against
        ("taken_back", np.bool_),
    ]
)

Rows = NDArray[Any]


class Track:
    """Two rings, by frame. No prediction is scored against a label that it had learned from."""

    def __init__(self) -> None:
        self.latest: Prediction | None = None
        self._said, self._told = np.zeros(REACH, SAID), np.zeros(REACH, TOLD)
        self._said["seq"] = self._told["seq"] = EVER
        self._newest: tuple[int, object] = EVER, None  # the label of the latest labelled frame
        self._repeat: object = None

    def note(self, said: Prediction) -> None:
        low, high = said.interval or NO_INTERVAL
        row = said.seq, said.time, said.prediction, said.confidence, low, high, self._repeat
        self._said[said.seq % REACH] = row
        self.latest, self._repeat = said, self._newest[1]

    def teach(self, examples: Rows, open_frame: int) -> None:
        """A label on the `open_frame` is learned before that is predicted: score the one before."""
        examples = examples[examples["seq"] > open_frame - REACH]
        if not len(examples):
            return
        seqs, told = examples["seq"], np.zeros(len(examples), TOLD)
        told["seq"], told["time"], told["label"] = seqs, examples["time"], examples["label"]
        told["foreseen"] = np.minimum(seqs, open_frame - 1)
        self._told[seqs % REACH] = told
        if seqs[-1] >= self._newest[0]:
            self._newest = int(seqs[-1]), examples["label"][-1]
        # A running label comes with its frame, ahead of the prediction that it must not help.
        if self.latest and self.latest.seq == open_frame - 1:
            self._repeat = self._newest[1]

    def take_back(self, start: float, end: float, undo: bool) -> None:
        times = self._told["time"]
        self._told["taken_back"][(start <= times) & (times <= end)] = not undo

    def rename(self, old: str, new: str) -> None:
        for names in self._said["answer"], self._said["repeat"], self._told["label"]:
            names[names == old] = new

    def forget(self, only: str | None = None) -> None:
        """Drop every label, or `only` those of one class."""
        self._told["seq"][slice(None) if only is None else self._told["label"] == only] = EVER

    def recent(self, frames: int) -> tuple[Rows, Rows]:
        """Up to so many predictions, oldest first, and for each its label or None."""
        end = self.latest.seq + 1 if self.latest else 0
        seqs = np.arange(end - min(frames, REACH), end)
        seqs = seqs[self._said["seq"][seqs % REACH] == seqs]
        rows, told = seqs % REACH, self._told
        holds = (told["seq"][rows] == seqs) & ~told["taken_back"][rows]
        return self._said[rows], np.where(holds, told["label"][rows], np.array(None))

    def accuracy(self, numeric: bool) -> dict[str, Any] | None:
        """The share right, or the mean absolute error, of the predictions and of repeating.

        For a class, no answer is a wrong one. For a number, both must have had an answer.
        """
        said, told = self._said, self._told
        rows = told["foreseen"] % REACH
        held = (told["seq"] != EVER) & ~told["taken_back"] & (said["seq"][rows] == told["foreseen"])
        scored = np.flatnonzero(held)
        scored = scored[np.argsort(told["seq"][scored])[-SCORED:]]
        labels = told["label"][scored]
        answers = np.stack([said["answer"][rows[scored]], said["repeat"][rows[scored]]])
        if numeric:
            marks = np.abs(answers.astype(float) - labels.astype(float))
            marks = marks[:, ~np.isnan(marks).any(axis=0)]
        else:
            marks = answers == labels
        if not marks.size:
            return None
        score, repeat = marks.mean(axis=1).tolist()
        return {"frames": marks.shape[1], "score": score, "repeat": repeat}
