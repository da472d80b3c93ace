"""Corrects a predicted number by a regression on the errors that recent labels have shown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, Reals, inner_kernel, lean_kernel
from iobt_edge.kernels.vote import ANSWER, EVIDENCE, OUTCOME, Votes

# The inputs are the mean error at each of these rates per label, then the last label less the
# present prediction, and the last label less the labels' mean at each of the next rates.
ERROR_RATES, LABEL_RATES = (1.0, 1 / 4, 1 / 32, 1 / 256), (1 / 2, 1 / 8)
ERRORS, INPUTS = len(ERROR_RATES), len(ERROR_RATES) + 1 + len(LABEL_RATES)
CORRECTION = np.dtype(
    [
        ("labels", np.int64),
        ("latest", np.int64),  # the newest frame that has a label
        ("arrived", np.int64),  # the frame after which that label came
        ("interval", np.float64),  # frames between labels, on average
        ("label", np.float64),
        ("errors", np.float64, ERRORS),
        ("label_means", np.float64, len(LABEL_RATES)),
        ("fitted", np.float64),  # examples in the regression, fading
        ("raw_error", np.float64),  # these two are means of the last few absolute errors
        ("full_error", np.float64),
        ("size", np.float64),  # the sum of their absolute errors, after correction
    ],
    align=True,
)
PREDICTED = np.dtype(  # what was known at one frame
    [
        ("seq", np.int64),
        ("raw", np.float64),
        ("correction", np.float64),  # in full
        ("corrected", np.float64),
        ("inputs", np.float64, INPUTS),
    ],
    align=True,
)

FADE = 1 - 1 / 1024  # of the regression's sums, per label
RIDGE, PRIOR_LABELS = 1e-4, 2  # of each input's sum of squares: the first, plus the second's share
RECENT = 1 / 16  # per label
PATIENCE = 2  # intervals without a label, after which the correction fades
MEAN_TO_MARGIN = 2.06  # from a normal error's mean size to half its 90% interval
MIN_LABELS = 16  # with so many, their errors count for half of the interval


@inner_kernel
def _solve(products: Reals, fitted: float, scratch: Reals, weights: Reals) -> None:
    """Ridge regression of the last variable on the others, by Gaussian elimination."""
    for row in range(INPUTS):
        for column in range(INPUTS + 1):
            scratch[row, column] = products[row, column]
        scratch[row, row] = products[row, row] * (1 + RIDGE + PRIOR_LABELS / fitted) + 1e-300
    for pivot in range(INPUTS):
        for row in range(pivot + 1, INPUTS):
            factor = scratch[row, pivot] / scratch[pivot, pivot]
            for column in range(pivot, INPUTS + 1):
                scratch[row, column] -= factor * scratch[pivot, column]
    for row in range(INPUTS - 1, -1, -1):
        rest = scratch[row, INPUTS]
        for column in range(row + 1, INPUTS):
            rest -= scratch[row, column] * weights[column]
        weights[row] = rest / scratch[row, row]


@inner_kernel
def _fit(state: Any, then: Any, label: float, products: Reals) -> None:
    inputs = then.inputs
    for row in range(INPUTS):
        for column in range(INPUTS + 1):
            other = inputs[column] if column < INPUTS else label - then["raw"]
            products[row, column] = FADE * products[row, column] + inputs[row] * other
    state["fitted"] = FADE * state["fitted"] + 1
    error = label - then["raw"]
    state["raw_error"] += RECENT * (abs(error) - state["raw_error"])
    state["full_error"] += RECENT * (abs(error - then["correction"]) - state["full_error"])
    state["size"] = FADE * state["size"] + abs(label - then["corrected"])


@inner_kernel
def _note(state: Any, then: Any, label: float, now: int) -> None:
    """Take the newest label. Until there are enough, each mean is a plain one."""
    if state["labels"] and now > state["arrived"]:
        rate = max(1 / state["labels"], 1 / 8)
        state["interval"] += rate * (now - state["arrived"] - state["interval"])
    state["labels"] += 1
    state["latest"], state["arrived"], state["label"] = then["seq"], now, label
    errors, means, least = state.errors, state.label_means, 1 / state["labels"]
    for place, rate in enumerate(ERROR_RATES):
        errors[place] += max(rate, least) * (label - then["raw"] - errors[place])
    for place, rate in enumerate(LABEL_RATES):
        means[place] += max(rate, least) * (label - means[place])


@inner_kernel
def _strength(state: Any, now: int) -> float:
    """1 while labels keep their pace. It then halves in their interval, or their delay."""
    if not state["labels"]:
        return 0.0
    overdue = max(now - state["arrived"] - PATIENCE * max(state["interval"], 1), 0)
    half_life = max(state["interval"], state["arrived"] - state["latest"], 1)
    return float(np.exp2(-overdue / half_life))


@lean_kernel
def correct(
    states: NDArray[Any],
    past: NDArray[Any],
    products: Reals,
    weights: Reals,
    scratch: Reals,
    seqs: Indices,
    labelled: Indices,
    labels: Readings,
    after: Indices,
    votes: Votes,
) -> None:
    """Correct the answers of the `votes` on the frames `seqs`, and their margins, in place.

    Each label is about a frame of `labelled`, and comes `after` one. `past` is a ring by frame.
    """
    state, example = states[0], 0
    for frame in range(-1, len(seqs)):
        if frame >= 0 and not np.isnan(votes[frame, OUTCOME]):
            vote = votes[frame]
            raw = vote[OUTCOME]
            now, strength = past[seqs[frame] % len(past)], _strength(state, seqs[frame])
            inputs = now.inputs
            for place in range(ERRORS):
                inputs[place] = strength * state.errors[place]
            inputs[ERRORS] = strength * (state["label"] - raw)
            for place in range(len(LABEL_RATES)):
                rise = state["label"] - state.label_means[place]
                inputs[ERRORS + 1 + place] = strength * rise
            now["correction"] = 0.0
            for place in range(INPUTS):
                now["correction"] += weights[place] * inputs[place]
            # It counts for less while it has been making things worse.
            worse = state["full_error"] / (state["raw_error"] + 1e-300)
            vote[ANSWER] = raw + now["correction"] / max(worse, 1) ** 4
            now["seq"], now["raw"], now["corrected"] = seqs[frame], raw, vote[ANSWER]
            share = strength * state["fitted"] / (state["fitted"] + MIN_LABELS)
            margin = MEAN_TO_MARGIN * state["size"] / max(state["fitted"], 1)
            vote[EVIDENCE] += share * (margin - vote[EVIDENCE])

        while example < len(labels) and (
            frame + 1 == len(seqs) or after[example] < seqs[frame + 1]
        ):
            then = past[labelled[example] % len(past)]
            if then["seq"] == labelled[example] and then["seq"] > state["latest"]:
                if state["labels"]:
                    _fit(state, then, labels[example], products)
                    _solve(products, state["fitted"], scratch, weights)
                _note(state, then, labels[example], after[example])
            example += 1
