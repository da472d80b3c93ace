"""Whether a task is taught enough: the score to expect, and when not to be confident."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from iobt_edge.ensemble.validation import MIN_RUNS
from iobt_edge.events import ExpectedScore
from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.folds import count_hits

ENOUGH_RUNS = 6  # of labels in all; confidence goes with the root of the share that there is


class Experience(NamedTuple):
    factor: float = 1.0  # multiplies each confidence
    doubt: str | None = None  # why that is below 1


def experience_of(runs: Indices, classification: bool) -> Experience:
    """`runs` counts each class's runs of labels."""
    if (total := int(runs.sum())) >= ENOUGH_RUNS:
        return Experience()
    factor = (total / ENOUGH_RUNS) ** 0.5
    if total == 1:
        return Experience(factor, f"only one {'class' if classification else 'value'} was taught")
    return Experience(factor, f"only {total} separate runs of labels were taught")


def expected_score(
    held_out: Readings, targets: Readings, runs: Indices, classes: Sequence[str]
) -> ExpectedScore:
    """From the held-out vote on each frame. With no `classes`, the targets are numbers."""
    if not classes:
        tested = ~np.isnan(held_out)
        held_out, targets = held_out[tested].astype(float), targets[tested].astype(float)
        if runs.sum() < ENOUGH_RUNS or not len(targets) or not targets.var():
            return ExpectedScore()
        return ExpectedScore(max(float(1 - np.mean((held_out - targets) ** 2) / targets.var()), 0))
    counts = {name: count for name, count in zip(classes, runs.tolist(), strict=False) if count}
    by_class: dict[str, float | None] = dict.fromkeys(counts)
    right, frames = np.zeros((2, len(runs)), np.int64)
    count_hits(held_out, targets, right, frames)
    for code in np.flatnonzero((frames > 0) & (runs >= MIN_RUNS)).tolist():
        by_class[classes[code]] = right.item(code) / frames.item(code)
    known = [recall for recall in by_class.values() if recall is not None]
    return ExpectedScore(fmean(known) if len(known) > 1 else None, by_class, counts)
