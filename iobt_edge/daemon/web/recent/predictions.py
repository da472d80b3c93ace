"""A task's recent predictions as they were published, with the labels of the same frames."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.events import Prediction
from iobt_edge.journal import MIN_SEQ

CAPACITY = 4096  # frames
SCORED = 500  # the latest labelled frames, over which accuracy is computed

PREDICTION = np.dtype(
    [
        ("seq", np.int64),
        ("time", np.float64),
        ("answer", object),
        ("confidence", np.float32),
        ("low", np.float32),
        ("high", np.float32),
        ("repeat", object),  # the baseline: the last label that was known at the time
    ]
)
LABEL = np.dtype(
    [
        ("seq", np.int64),
        ("label", object),
        ("scored_seq", np.int64),  # the frame whose prediction it is scored against
        ("taken_back", np.bool_),
    ]
)

Rows = NDArray[Any]


class PredictionHistory:
    """Two ring buffers by frame. A prediction is never scored on a label learned before it."""

    def __init__(self) -> None:
        self.latest: Prediction | None = None
        self._predictions, self._labels = np.zeros(CAPACITY, PREDICTION), np.zeros(CAPACITY, LABEL)
        self._predictions["seq"] = self._labels["seq"] = MIN_SEQ
        self._newest: tuple[int, object] = MIN_SEQ, None  # the label of the latest labelled frame
        self._repeat: object = None

    def add(self, latest: Prediction) -> None:
        low, high = latest.interval or (math.nan, math.nan)
        row = latest.seq, latest.time, latest.prediction, latest.confidence, low, high, self._repeat
        self._predictions[latest.seq % CAPACITY] = row
        self.latest, self._repeat = latest, self._newest[1]

    def add_labels(self, examples: Rows, open_frame: int) -> None:
        """The `open_frame` is not predicted yet, so its label scores the frame before it."""
        examples = examples[examples["seq"] > open_frame - CAPACITY]
        if not len(examples):
            return
        seqs, labels = examples["seq"], np.zeros(len(examples), LABEL)
        labels["seq"], labels["label"] = seqs, examples["label"]
        labels["scored_seq"] = np.minimum(seqs, open_frame - 1)
        self._labels[seqs % CAPACITY] = labels
        if seqs[-1] >= self._newest[0]:
            self._newest = int(seqs[-1]), examples["label"][-1]
        # A running label arrives just before its frame's prediction, and must not be its baseline.
        if self.latest and self.latest.seq == open_frame - 1:
            self._repeat = self._newest[1]

    def keep_labels(self, examples: Rows) -> None:
        """The journal was changed, and these are now its active examples, in order of arrival."""
        labels = self._labels
        examples = examples[labels["seq"][examples["seq"] % CAPACITY] == examples["seq"]]
        rows, labels["taken_back"] = examples["seq"] % CAPACITY, True
        labels["label"][rows], labels["taken_back"][rows] = examples["label"], False

    def rename(self, old: str, new: str) -> None:
        predictions = self._predictions
        for names in predictions["answer"], predictions["repeat"], self._labels["label"]:
            names[names == old] = new

    def recent(self, frames: int) -> tuple[Rows, Rows]:
        """Up to so many predictions, oldest first, and for each its label or None."""
        end = self.latest.seq + 1 if self.latest else 0
        seqs = np.arange(end - min(frames, CAPACITY), end)
        seqs = seqs[self._predictions["seq"][seqs % CAPACITY] == seqs]
        rows, labels = seqs % CAPACITY, self._labels
        valid = (labels["seq"][rows] == seqs) & ~labels["taken_back"][rows]
        return self._predictions[rows], np.where(valid, labels["label"][rows], np.array(None))

    def accuracy(self, numeric: bool) -> dict[str, Any] | None:
        """The accuracy or mean absolute error of the predictions, and of the baseline.

        For a class, a missing prediction counts as wrong. For a number, that frame is left out.
        """
        predictions, labels = self._predictions, self._labels
        rows = labels["scored_seq"] % CAPACITY
        predicted = predictions["seq"][rows] == labels["scored_seq"]
        scored = np.flatnonzero(predicted & (labels["seq"] != MIN_SEQ) & ~labels["taken_back"])
        scored = scored[np.argsort(labels["seq"][scored])[-SCORED:]]
        truth, published = labels["label"][scored], predictions[rows[scored]]
        answers = np.stack([published["answer"], published["repeat"]])
        if numeric:
            scores = np.abs(answers.astype(float) - truth.astype(float))
            scores = scores[:, ~np.isnan(scores).any(axis=0)]
        else:
            scores = answers == truth
        if not scores.size:
            return None
        score, repeat = scores.mean(axis=1).tolist()
        return {"frames": scores.shape[1], "score": score, "repeat": repeat}
