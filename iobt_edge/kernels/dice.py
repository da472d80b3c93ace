"""Random numbers from explicit state (SplitMix64), so that threads and blocks change no result."""

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import inner_kernel

Dice = NDArray[np.uint64]


def new_dice(rng: np.random.Generator) -> Dice:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@inner_kernel
def uniform(dice: Dice) -> float:
    """A number in [0, 1)."""
    dice[0] += np.uint64(0x9E3779B97F4A7C15)
    z = dice[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@inner_kernel
def below(dice: Dice, limit: int) -> int:
    """An integer in [0, limit)."""
    return int(uniform(dice) * limit)
