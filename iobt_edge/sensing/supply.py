"""What a task can draw on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from iobt_edge.kernels import Indices, Mask


@dataclass(frozen=True, slots=True, eq=False)
class Supply:
    """The site's columns at one moment. Frames share one object for as long as nothing changes."""

    usable: Mask  # has a current reading, from a sensor that is not distrusted
    trusted: Mask  # usable, and past probation
    owners: Indices
    distrusted: tuple[str, ...]

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.bool_), np.empty(0, np.bool_), np.empty(0, np.int64), ())
