"""A track, thinned to what a screen can show, and the moments in it that most want a label."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from iobt_edge.daemon.web.recent.predictions import Rows, Track

COLUMNS = 240
UNSURE = 0.7  # confidence below which a label is worth asking for
HINTS = 3


def chart(track: Track, frames: int, classes: Sequence[str] | None) -> dict[str, Any]:
    """By column of a few frames. Classes go by their place in `classes`; None means numbers."""
    said, labels = track.recent(frames)
    stride = math.ceil(len(said) / COLUMNS) or 1
    # Columns are tied to seqs, so that the picture slides and does not shimmer.
    columns = said["seq"] // stride
    last = np.flatnonzero(np.diff(columns, append=-1))
    first = np.concatenate([[0], last + 1])[:-1]
    labelled = np.where(np.not_equal(labels, np.array(None)), np.arange(len(said)), -1)
    latest_label = np.maximum.accumulate(labelled)[last]
    shown = np.where(latest_label >= first, labels[latest_label], np.array(None)).tolist()
    answers = said["answer"][last].tolist()
    if classes is not None:
        places = {name: place for place, name in enumerate(classes)}
        answers, shown = [*map(places.get, answers)], [*map(places.get, shown)]
    return {
        "classes": classes,
        "times": said["time"][last].round(3),
        "predictions": answers,
        "labels": shown,
        "confidence": (np.add.reduceat(said["confidence"], first) / (last + 1 - first)).round(2),
    } | ({"low": said["low"][last], "high": said["high"][last]} if classes is None else {})


def hints(track: Track, frames: int, horizon: float) -> list[dict[str, float]]:
    """The unlabelled spells of most doubt, latest first, that a label can still reach."""
    said, labels = track.recent(frames)
    wanted = np.equal(labels, np.array(None)) & np.not_equal(said["answer"], np.array(None))
    wanted &= (said["confidence"] < UNSURE) & (said["time"] > horizon)
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    doubt = np.concatenate([[0], np.cumsum(1 - said["confidence"])])
    worst = np.argsort(doubt[starts] - doubt[ends], kind="stable")[:HINTS]
    return [_hint(said[starts[spell] : ends[spell]]) for spell in sorted(worst, reverse=True)]


def _hint(spell: Rows) -> dict[str, float]:
    return {
        "start": float(spell["time"][0]),
        "end": float(spell["time"][-1]),
        "confidence": round(float(spell["confidence"].mean()), 2),
    }
