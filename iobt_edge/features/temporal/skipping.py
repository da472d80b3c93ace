"""Advances channels' pasts over frames that were never closed, as they only held readings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Mask, Reals
from iobt_edge.kernels.temporal import MAX_LAG


def repeat_last(pasts: NDArray[Any], which: Mask, count: int, period: float, spans: Reals) -> None:
    """The closed form of `advance_pasts` over `count` frames that repeat the last reading."""
    past = pasts[which]
    decay = np.exp2(-count * period / spans)
    weight, mean, variance, changes = (
        past[field][:, : len(spans)] for field in ("weight", "mean", "variance", "changes")
    )
    added = (1 - decay) / (1 - np.exp2(-period / spans))  # the weight of the repeats
    weight[:] = decay * weight + added
    share, step = added / weight, past["readings"][:, :1] - mean
    mean += share * step
    variance[:] = (1 - share) * (variance + share * step**2)
    changes *= decay
    past["readings"] = past["readings"][:, np.maximum(np.arange(MAX_LAG + 1) - count, 0)]
    past["time"] += count * period
    pasts[which] = past
