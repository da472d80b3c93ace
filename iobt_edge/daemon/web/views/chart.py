"""The history chart, downsampled for a screen, and the times at which a label would help most."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from iobt_edge.daemon.web.recent.predictions import PredictionHistory, Rows

COLUMNS = 240
UNSURE = 0.7  # confidence below which a label is worth asking for
MAX_HINTS = 3


def chart(history: PredictionHistory, frames: int, classes: Sequence[str] | None) -> dict[str, Any]:
    """One value for each column. A class is its index in `classes`, which is None for numbers."""
    rows, labels = history.recent(frames)
    stride = math.ceil(len(rows) / COLUMNS) or 1
    # Columns are tied to seqs, so that the chart scrolls without flickering.
    columns = rows["seq"] // stride
    last = np.flatnonzero(np.diff(columns, append=-1))
    first = np.concatenate([[0], last + 1])[:-1]
    labelled = np.where(np.not_equal(labels, np.array(None)), np.arange(len(rows)), -1)
    latest_label = np.maximum.accumulate(labelled)[last]
    shown = np.where(latest_label >= first, labels[latest_label], np.array(None)).tolist()
    answers = rows["answer"][last].tolist()
    if classes is not None:
        indices = {name: index for index, name in enumerate(classes)}
        answers, shown = [*map(indices.get, answers)], [*map(indices.get, shown)]
    return {
        "classes": classes,
        "times": rows["time"][last].round(3),
        "predictions": answers,
        "labels": shown,
        "confidence": (np.add.reduceat(rows["confidence"], first) / (last + 1 - first)).round(2),
    } | ({"low": rows["low"][last], "high": rows["high"][last]} if classes is None else {})


def hints(history: PredictionHistory, frames: int, horizon: float) -> list[dict[str, float]]:
    """The unlabelled intervals after `horizon` with the most uncertainty, latest first."""
    rows, labels = history.recent(frames)
    wanted = np.equal(labels, np.array(None)) & np.not_equal(rows["answer"], np.array(None))
    wanted &= (rows["confidence"] < UNSURE) & (rows["time"] > horizon)
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    uncertainty = np.concatenate([[0], np.cumsum(1 - rows["confidence"])])
    worst = np.argsort(uncertainty[starts] - uncertainty[ends], kind="stable")[:MAX_HINTS]
    return [_hint(rows[starts[index] : ends[index]]) for index in sorted(worst, reverse=True)]


def _hint(interval: Rows) -> dict[str, float]:
    start, end = interval["time"][[0, -1]].tolist()
    confidence = round(float(interval["confidence"].mean()), 2)
    return {"start": start, "end": end, "confidence": confidence}
