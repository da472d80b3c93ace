"""From the trees' answers to the ensemble's."""

import numpy as np

from iobt_edge.kernels import Mask, Readings, Reals, kernel


@kernel
def class_shares(answers: Readings, weights: Reals, unseen: Mask) -> Reals:
    """Each class's share of the vote in each frame, from answers by member, frame and tree.

    A member has no say on the classes that it has not seen: those keep the share that the
    best-taught members give them, and it divides only the rest.
    """
    members, frames, trees = answers.shape
    classes = unseen.shape[1]
    gaps = np.zeros(members, np.int64)
    for member in range(members):
        for name in range(classes):
            gaps[member] += unseen[member, name]
    shares = np.zeros((frames, classes))
    lead = np.empty(classes)
    for frame in range(frames):
        fewest_gaps, total = classes, 0.0
        for member in range(members):
            if not np.isnan(answers[member, frame, 0]):
                fewest_gaps = min(fewest_gaps, gaps[member])
                total += weights[member]
        lead[:], lead_total = 0, 0.0
        for member in range(members):
            if gaps[member] == fewest_gaps and not np.isnan(answers[member, frame, 0]):
                lead_total += weights[member]
                for answer in answers[member, frame]:
                    lead[int(answer)] += weights[member] / trees
        for member in range(members):
            if not np.isnan(answers[member, frame, 0]):
                say = weights[member] / total
                if gaps[member] > fewest_gaps:
                    for name in range(classes):
                        if unseen[member, name]:
                            deferred = weights[member] / total * lead[name] / lead_total
                            shares[frame, name] += deferred
                            say -= deferred
                for answer in answers[member, frame]:
                    shares[frame, int(answer)] += say / trees
    return shares


@kernel
def mean_and_spread(answers: Readings, weights: Reals) -> tuple[Reals, Reals]:
    """The weighted mean and standard deviation of each frame's answers; NaN if it has none."""
    members, frames, trees = answers.shape
    means, spreads = np.empty(frames), np.empty(frames)
    for frame in range(frames):
        total = mean = squares = 0.0
        for member in range(members):
            for tree in range(trees):
                answer = answers[member, frame, tree]
                if not np.isnan(answer):
                    total += weights[member]
                    step = answer - mean
                    mean += step * (weights[member] / total)
                    squares += weights[member] * step * (answer - mean)
        means[frame] = mean if total else np.nan
        spreads[frame] = np.sqrt(max(squares, 0.0) / total)
    return means, spreads
