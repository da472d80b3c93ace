"""Rows of a recording. The daemon imports them, and so they are apart from the reader."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.protocol import LabelValue


class Block(NamedTuple):
    """Consecutive rows."""

    times: NDArray[np.float64]  # seconds, never decreasing
    values: NDArray[np.float64]  # rows by features, NaN where missing
    labels: list[LabelValue | None]
