"""References to tuples of arrays, so that one kernel call can work on any number of them.

Numba takes microseconds to unpack a large tuple at each call, and compiles anew for each length of
a tuple of them. A reference is a row of words that holds one such tuple already unpacked. It owns
nothing: whoever keeps a reference must keep the tuple too, and must never copy or pickle it.
"""

# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types

from iobt_edge.kernels.simd import intrinsic

WORDS = 256  # in a reference
_Tuple = TypeVar("_Tuple")


def _slot(context: Any, builder: Any, kind: Any, row_kind: Any, row: Any) -> Any:
    layout = context.get_data_type(kind)
    assert context.get_abi_sizeof(layout) <= 8 * WORDS, "the tuple is too large for a reference"
    words = context.make_array(row_kind)(context, builder, row).data
    return builder.bitcast(words, layout.as_pointer())


@intrinsic
def refer_to(_: Any, arrays: Any, row: Any) -> Any:
    """Make `row` a reference to a tuple."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        slot = _slot(context, builder, arrays, row, arguments[1])
        context.pack_value(builder, arrays, arguments[0], slot)

    return types.none(arrays, row), emit


def follower(example: _Tuple) -> Callable[[Any], _Tuple]:
    """The function by which a lean kernel follows a reference to a tuple like this one."""
    kind = numba.typeof(example)

    @intrinsic
    def follow(_: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            slot = _slot(context, builder, kind, row, arguments[0])
            return context.unpack_value(builder, kind, slot)

        return kind(row), emit

    return follow
