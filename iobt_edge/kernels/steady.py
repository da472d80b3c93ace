"""Holds a predicted class until the vote has been for another for long enough."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Reals, brief_kernel, inner_kernel
from iobt_edge.kernels.vote import ANSWER, EVIDENCE, Votes

NO_CLASS = -1
CLASS_RUNS = np.dtype(  # of one class. Each sum is over its runs, and fades with each new one.
    [
        ("share", np.float64),  # the moving average of its share of the vote
        ("slow_share", np.float64),  # the same, over SLOW frames
        ("taught", np.float64),  # the usual length of its runs of labels, in frames; 0 if unknown
        ("votes", np.float64),  # runs in which it won the frame's vote
        ("voted", np.float64),  # their frames
        ("blips", np.float64),  # those of them that were too short to be real
        ("blipped", np.float64),  # their frames
        ("slow", np.float64),  # the frames of the runs in which it led the slow average
        ("slow_squared", np.float64),
    ]
)
RUN = np.dtype([("code", np.int64), ("length", np.int64), ("challenged", np.bool_)], align=True)
VOTED, SLOWLY_VOTED, LEADING, HELD = range(4)  # the runs that are going on

FADE = 1 - 1 / 16  # of each sum, per run
MAX_DELAY = 1 / 10  # of a class's usual length: a run that is shorter still is a blip
BLIPS_COVERED = 8  # times their mean length, that the average spans
MAX_SILENCE = 64  # frames with no vote, through which the class is kept
SLOW = 16  # frames
SLOW_DISCOUNT = 1 / 8  # of the lengths of its runs, since it misses the short ones
# Neighbouring votes err together, so the mean of n is worth only n to this power of single ones.
POOLING = 0.45
# By which another class takes over: in a long average, and in a single frame's vote.
LEAD, MIN_LEAD = 0.15, 0.05


@inner_kernel
def _usual_length(runs: Any) -> float:
    """Single labels give none, and then the slow average's runs do, weighted by time."""
    if runs["taught"]:
        return float(runs["taught"])
    return float(SLOW_DISCOUNT * runs["slow_squared"] / max(runs["slow"], 1))


@inner_kernel
def _span(winner: Any, held: Any) -> float:
    """The frames to average: none if the vote's runs are as long as the class's own."""
    choppiness = _usual_length(winner) - winner["voted"] / max(winner["votes"], 1)
    blips = BLIPS_COVERED * winner["blipped"] / max(winner["blips"], 1)
    return float(max(min(MAX_DELAY * min(choppiness, _usual_length(held)), blips), 1))


@inner_kernel
def _end_vote(runs: Any, length: int, challenged: bool) -> None:
    """`challenged`: the run began while another class was the answer."""
    runs["votes"], runs["voted"] = FADE * runs["votes"] + 1, FADE * runs["voted"] + length
    blip = challenged and length < MAX_DELAY * _usual_length(runs)
    runs["blips"] = FADE * runs["blips"] + blip
    runs["blipped"] = FADE * runs["blipped"] + blip * length


@inner_kernel
def _extend(run: Any, code: int) -> None:
    run["length"], run["code"] = run["length"] * (code == run["code"]) + 1, code


@inner_kernel
def _follow_slowly(vote: Reals, classes: NDArray[Any], run: Any) -> None:
    best = 0
    for code in range(len(vote)):
        classes[code]["slow_share"] += (vote[code] - classes[code]["slow_share"]) / SLOW
        best = code if classes[code]["slow_share"] > classes[best]["slow_share"] else best
    runs = classes[best]
    if best != run["code"]:
        runs["slow"], runs["slow_squared"] = FADE * runs["slow"], FADE * runs["slow_squared"]
    _extend(run, best)
    runs["slow"] += 1
    runs["slow_squared"] += 2 * run["length"] - 1


@brief_kernel
def hold(
    classes: NDArray[Any],
    runs: NDArray[Any],
    probabilities: Reals,
    run_lengths: Reals,
    certain: float,
    least_frames: int,
    votes: Votes,
) -> None:
    """Write each vote's answer and, as its evidence, that class's share of the averaged vote.

    `probabilities` are by frame and class, and NaN where nobody voted. A class takes over once it
    has led the averaged vote for `least_frames`. A share that is `certain` needs no averaging.
    """
    voted, held, leading = runs[VOTED], runs[HELD], runs[LEADING]
    for code, length in enumerate(run_lengths):
        classes[code]["taught"] = length
    for frame, result in enumerate(votes):
        vote = probabilities[frame]
        if np.isnan(vote[0]):
            _extend(voted, NO_CLASS)
            held["code"] = held["code"] if voted["length"] <= MAX_SILENCE else NO_CLASS
            continue
        winner = best = 0
        for code in range(len(vote)):
            winner = code if vote[code] > vote[winner] else winner
        if voted["code"] not in (NO_CLASS, winner):
            _end_vote(classes[voted["code"]], voted["length"], voted["challenged"])
        if voted["code"] != winner:
            voted["challenged"] = winner != held["code"]
        _extend(voted, winner)
        _follow_slowly(vote, classes, runs[SLOWLY_VOTED])

        answer = held["code"]
        span = _span(classes[winner], classes[answer])
        span = 1.0 if answer == NO_CLASS or vote[winner] >= certain else span
        rate = 1 / span
        for code in range(len(vote)):
            classes[code]["share"] += rate * (vote[code] - classes[code]["share"])
            best = code if classes[code]["share"] > classes[best]["share"] else best
        if answer == NO_CLASS:
            answer = best
        leads = classes[best]["share"] > classes[answer]["share"] + max(LEAD * (1 - rate), MIN_LEAD)
        _extend(leading, best if leads else NO_CLASS)
        if leads and leading["length"] >= least_frames:
            answer = best
        _extend(held, answer)
        total, power = 0.0, span**POOLING
        for code in range(len(vote)):
            total += classes[code]["share"] ** power
        result[ANSWER], result[EVIDENCE] = answer, classes[answer]["share"] ** power / total
