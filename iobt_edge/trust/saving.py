"""Arrays that outlive the process. They go by name, since columns differ from run to run."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.recfunctions import repack_fields

from iobt_edge.kernels import Mask
from iobt_edge.trust.detector import Arrays, Tables

Names = Mapping[str, Sequence[str]]  # by axis, the name of each place on it


def pack(arrays: Tables, names: Names, axis: str, kept: Mask) -> Arrays:
    """Copies with their names, and with only the `kept` places on one axis.

    Their records have no padding, which would be saved as uninitialised memory.
    """
    named = {**arrays, **{key: np.array(places, str) for key, places in names.items()}}
    copies = {
        key: a[kept] if key.split("/")[0] == axis else a[:].copy() for key, a in named.items()
    }
    return {key: a.astype(repack_fields(a.dtype), copy=False) for key, a in copies.items()}


def packed_bytes(arrays: Tables, axis: str, kept: Mask) -> int:
    """The size of what `pack` would give, without the names."""
    count, size = int(np.count_nonzero(kept)), 0
    for key, array in arrays.items():
        places = count if key.split("/")[0] == axis else array.shape[0]
        size += places * math.prod(array.shape[1:]) * array.dtype.itemsize
    return size


def unpack(saved: Arrays, arrays: Tables, names: Names) -> bool:
    """Load what was saved of the names that still exist, unless the arrays' layout has changed."""
    for key, array in arrays.items():
        fixed = slice(1 if key.split("/")[0] in names else 0, None)
        layout = repack_fields(array.dtype), array.shape[fixed]
        if key not in saved or (saved[key].dtype, saved[key].shape[fixed]) != layout:
            return False
    for key, array in arrays.items():
        if (axis := key.split("/")[0]) in names:
            named = np.array(names[axis], str)
            common, here, there = np.intersect1d(named, saved[axis], return_indices=True)
            array[here[common != ""]] = saved[key][there[common != ""]]
        else:
            array[np.arange(array.shape[0])] = saved[key]
    return True
