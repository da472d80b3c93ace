"""A task's recent predictions as they were published, with the labels of the same frames."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.events import Prediction
from iobt_edge.journal import MIN_SEQ

CAPACITY = 4096  # frames

PREDICTION = np.dtype(
    [
        ("seq", np.int64),
        ("time", np.float64),
        ("answer", object),
        ("confidence", np.float32),
        ("low", np.float32),
        ("high", np.float32),
    ]
)
LABEL = np.dtype([("seq", np.int64), ("label", object), ("taken_back", np.bool_)])

Rows = NDArray[Any]


class PredictionHistory:
    """Two ring buffers by frame."""

    def __init__(self) -> None:
        self.latest: Prediction | None = None
        self._predictions, self._labels = np.zeros(CAPACITY, PREDICTION), np.zeros(CAPACITY, LABEL)
        self._predictions["seq"] = self._labels["seq"] = MIN_SEQ

    def add(self, latest: Prediction) -> None:
        low, high = latest.interval or (math.nan, math.nan)
        row = latest.seq, latest.time, latest.prediction, latest.confidence, low, high
        self._predictions[latest.seq % CAPACITY] = row
        self.latest = latest

    def add_labels(self, examples: Rows, open_frame: int) -> None:
        examples = examples[examples["seq"] > open_frame - CAPACITY]
        seqs, labels = examples["seq"], np.zeros(len(examples), LABEL)
        labels["seq"], labels["label"] = seqs, examples["label"]
        self._labels[seqs % CAPACITY] = labels

    def keep_labels(self, examples: Rows) -> None:
        """The journal was changed, and these are now its active examples, in order of arrival."""
        labels = self._labels
        examples = examples[labels["seq"][examples["seq"] % CAPACITY] == examples["seq"]]
        rows, labels["taken_back"] = examples["seq"] % CAPACITY, True
        labels["label"][rows], labels["taken_back"][rows] = examples["label"], False

    def rename(self, old: str, new: str) -> None:
        for names in self._predictions["answer"], self._labels["label"]:
            names[names == old] = new

    def recent(self, frames: int) -> tuple[Rows, Rows]:
        """Up to so many predictions, oldest first, and for each its label or None."""
        end = self.latest.seq + 1 if self.latest else 0
        seqs = np.arange(end - min(frames, CAPACITY), end)
        seqs = seqs[self._predictions["seq"][seqs % CAPACITY] == seqs]
        rows, labels = seqs % CAPACITY, self._labels
        valid = (labels["seq"][rows] == seqs) & ~labels["taken_back"][rows]
        return self._predictions[rows], np.where(valid, labels["label"][rows], np.array(None))
