"""The weight of evidence that each feature gives for a class over its rival."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals, brief_kernel

# The least deviation, as a share of the gap between two classes' means. Without it, a feature that
# is constant within each class would give infinite evidence.
MIN_DEVIATION = 0.1


@brief_kernel
def log_likelihood_ratios(
    frame: Readings,
    columns: Indices,
    means: Reals,
    variances: Reals,
    code: int,
    rival: int,
    ratios: Reals,
) -> None:
    """For each of the columns, under Gaussians with the two classes' variances pooled.

    `means` and `variances` are by class and place in `columns`. A ratio that is unknown is 0.
    """
    for place, column in enumerate(columns):
        ours, theirs = means[code, place], means[rival, place]
        pooled = (variances[code, place] + variances[rival, place]) / 2
        slope = (ours - theirs) / max(pooled, (MIN_DEVIATION * (ours - theirs)) ** 2)
        ratio = slope * (frame[column] - (ours + theirs) / 2)
        ratios[place] = 0 if np.isnan(ratio) else ratio


@brief_kernel
def weigh_by_vote(
    frame: Readings, columns: Indices, uses: Mask, weights: Reals, ratios: Reals, evidence: Reals
) -> float:
    """Add to `evidence` each positive ratio, times the weight of each member that uses its feature.

    `uses` is by member and place in `columns`. A member that lacks a reading had no vote. Returns
    the total.
    """
    for member, weight in enumerate(weights):
        voted = True
        for place, column in enumerate(columns):
            voted &= not (uses[member, place] and np.isnan(frame[column]))
        for place, ratio in enumerate(ratios):
            evidence[place] += weight * ratio if voted and uses[member, place] and ratio > 0 else 0
    total = 0.0
    for each in evidence:
        total += each
    return total
