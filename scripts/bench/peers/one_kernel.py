"""The minimum cost of using Numba: load one cached kernel, call it, and wait."""

import signal

import numba
import numpy as np


@numba.njit(cache=True)
def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


print(total(np.ones(8)), flush=True)
signal.pause()
