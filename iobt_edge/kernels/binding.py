"""Calls a kernel without finding the types of its arguments each time.

Numba does that at every call. For a kernel with many arrays of records and little to do, as those
of a single frame are, it takes longer than the work.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

_entry_points: dict[Any, Callable[..., Any]] = {}


def bind(kernel: Any, *arguments: Any, rest: tuple[Any, ...] = ()) -> Callable[..., Any]:
    """Like `partial`. `rest` has an example of each argument that is left.

    The types are found only the first time that a kernel is bound, and nothing checks them later.
    So bind each kernel in one place, to arrays whose types and layouts are fixed there.
    """
    if kernel not in _entry_points:
        _entry_points[kernel] = kernel.compile(tuple(map(kernel.typeof_pyval, (*arguments, *rest))))
    return partial(_entry_points[kernel], *arguments)
