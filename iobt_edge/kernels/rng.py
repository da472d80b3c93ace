"""SplitMix64 random numbers. The state is explicit, so threads and block sizes change no result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import inner_kernel

RngState = NDArray[np.uint64]


def new_rng_state(rng: np.random.Generator) -> RngState:
    return rng.bit_generator.random_raw(1)


@inner_kernel
def next_u64(rng: RngState) -> Any:
    """64 random bits."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    z = rng[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inner_kernel
def part_below(bits: Any, part: int, limit: int) -> int:
    """An integer in [0, limit), from one of the four 16-bit parts of 64 random bits."""
    return int(np.int64(bits >> np.uint64(16 * part) & np.uint64(0xFFFF)) * limit >> 16)


@inner_kernel
def uniform(rng: RngState) -> float:
    """A number in [0, 1)."""
    return float(np.int64(next_u64(rng) >> np.uint64(11))) * 2.0**-53


@inner_kernel
def below(rng: RngState, limit: int) -> int:
    """An integer in [0, limit)."""
    return int(uniform(rng) * limit)
