"""Keeps slow features from being believed by chance.

There are hundreds of features from time, and many change slowly. When labels come in a few long
runs, some of them separate the classes by accident: they act as a clock, and learn *when* each
class was taught. So what counts is not the number of frames, but of independent looks.
"""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.standardise import count_crossings
from iobt_edge.numeric import evenly, gathered, means_of

SAMPLE = 256  # frames of each class
MIN_G = 16  # chi-squared with one degree of freedom, at about 4% shared among 640 features
# The looks that a typical class must give: so many for each frame, within these bounds.
LOOKS_PER_FRAME, MIN_LOOKS, MAX_LOOKS = 0.4, 3, 24
RUN_LOOKS = 3  # that each further run of a class is worth


def enough_evidence(
    values: Readings, slots: Indices, columns: Indices, classes: Indices, relevance: Reals
) -> Mask:
    """For each of `columns`, whether its relevance rests on enough. `slots` are in time order.

    A look is a run of a class, or a crossing of the feature's mean within that class. A typical
    class must give enough of them, and a G-test must pass at the effective sample size.
    """
    firsts = np.flatnonzero(np.concatenate([[True], classes[1:] != classes[:-1]]))
    runs, frames, shares = np.bincount(classes[firsts]), 0, []
    crossings = np.zeros(len(columns), np.int64)
    for code in np.flatnonzero(runs):
        own = slots[classes == code]
        sample = gathered(values, evenly(own, SAMPLE), columns)
        rows, crossed = np.arange(len(sample)), np.zeros_like(crossings)
        count_crossings(sample, means_of(sample, rows)[1], crossed)
        looks = 1 + crossed + RUN_LOOKS * (runs[code] - 1)
        shares.append(looks / min(max(LOOKS_PER_FRAME * len(own), MIN_LOOKS), MAX_LOOKS))
        frames, crossings = frames + len(sample), crossings + crossed
    # A series that crosses its mean in a share p of its steps has an autocorrelation of cos(πp).
    correlations = np.cos(np.pi * crossings / frames).clip(0)
    effective = len(firsts) + frames * (1 - correlations) / (1 + correlations)
    typical = np.sort(shares, axis=0)[(len(shares) - 1) // 2]
    return np.asarray((typical >= 1) & (2 * effective * relevance >= MIN_G))
