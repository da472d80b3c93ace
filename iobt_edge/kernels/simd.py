"""SIMD operations on consecutive array elements, which only kernels can call.

They are written as LLVM vectors, so they become AVX on x86-64 and NEON on aarch64 whatever the
optimiser does with the surrounding loop. A set of up to 64 elements is a bit mask in one word.
No bounds are checked: the array must be contiguous, and hold all the lanes from `start` on.
"""

# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 64
WORD = ir.IntType(LANES)

# Callers leave out the first argument, which is Numba's.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def _pointer(context: Any, builder: Any, kind: Any, array: Any, start: Any, lanes: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(first, vector.as_pointer())


def _load(context: Any, builder: Any, kind: Any, array: Any, start: Any, lanes: int) -> Any:
    pointer = _pointer(context, builder, kind, array, start, lanes)
    return builder.load(pointer, align=kind.dtype.bitwidth // 8)


def _width(context: Any, builder: Any, kind: Any, table: Any) -> Any:
    return builder.extract_value(context.make_array(kind)(context, builder, table).shape, 1)


def _shuffle(builder: Any, vector: Any, places: list[int], second: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(vector, second or vector, order)


def _total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes. Pairwise summation gives the same result on every processor."""
    while (half := vector.type.count // 2) > 0:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = builder.fadd(_shuffle(builder, vector, low), _shuffle(builder, vector, high))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _comparison(operator: str) -> Callable[[Any, int, Any], Any]:
    @intrinsic
    def compare(_: Any, array: Any, start: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            vector = _load(context, builder, array, arguments[0], arguments[1], LANES)
            one = builder.insert_element(vector, arguments[2], ir.IntType(32)(0))
            test = builder.fcmp_ordered if array.dtype == types.float32 else builder.icmp_unsigned
            broadcast = _shuffle(builder, one, [0] * LANES)
            return builder.bitcast(test(operator, vector, broadcast), WORD)

        return types.uint64(array, types.intp, array.dtype), emit

    return compare


def _dot(lanes: int) -> Callable[[Any, Any, int], float]:
    @intrinsic
    def dot(_: Any, left: Any, right: Any, start: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            one = _load(context, builder, left, arguments[0], arguments[2], lanes)
            other = _load(context, builder, right, arguments[1], arguments[2], lanes)
            return _total(builder, builder.fmul(one, other))

        return types.float32(left, right, types.intp), emit

    return dot


def _counting(count: Callable[[Any, Any], Any]) -> Callable[[Any], int]:
    @intrinsic
    def counted(_: Any, word: Any) -> Any:
        return types.int64(types.uint64), lambda _, builder, __, given: count(builder, given[0])

    return counted


@intrinsic
def sum_of(_: Any, array: Any, word: Any) -> Any:
    """The sum of the floats that are in a set."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = _load(context, builder, array, arguments[0], WORD(0), LANES)
        chosen = builder.bitcast(arguments[1], ir.VectorType(ir.IntType(1), LANES))
        return _total(builder, builder.select(chosen, vector, ir.Constant(vector.type, None)))

    return types.float32(array, types.uint64), emit


@intrinsic
def prefetch(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Have the processor start to fetch `table[row, column]` into its cache."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.mul(arguments[1], _width(context, builder, table, arguments[0]))
        place = _pointer(context, builder, table, arguments[0], builder.add(first, arguments[2]), 1)
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        hints = number(0), number(2), number(1)  # to read, into the second level, as data
        builder.call(function, [builder.bitcast(place, cgutils.voidptr_t), *hints])

    return types.none(table, types.intp, types.intp), emit


@intrinsic
def transpose8(_: Any, rows: Any, picks: Any, place: Any, start: Any, out: Any) -> Any:
    """out[start + j, place + i] = rows[picks[place + i], start + j], for i and j below 8."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source, indices, first_pick, first_column, target = arguments
        width, out_width = (
            _width(context, builder, rows, source),
            _width(context, builder, out, target),
        )
        chosen = _load(context, builder, picks, indices, first_pick, 8)
        vectors = []
        for row in range(8):
            offset = builder.mul(builder.extract_element(chosen, WORD(row)), width)
            first = builder.add(offset, first_column)
            vectors.append(_load(context, builder, rows, source, first, 8))
        halves = [[half + lane // 2 + 8 * (lane % 2) for lane in range(8)] for half in (0, 4)]
        for _ in range(3):  # three perfect shuffles are a transpose
            vectors = [
                _shuffle(builder, vectors[row], half, vectors[row + 4])
                for row in range(4)
                for half in halves
            ]
        for column, vector in enumerate(vectors):
            offset = builder.mul(builder.add(first_column, WORD(column)), out_width)
            first = builder.add(offset, first_pick)
            builder.store(vector, _pointer(context, builder, out, target, first, 8), align=4)

    return types.none(rows, picks, types.intp, types.intp, out), emit


above = _comparison(">")  # (array, start, value): the set of elements above the value
equal = _comparison("==")
dot8, dot64 = _dot(8), _dot(LANES)  # (floats, floats, start)
size_of = _counting(lambda builder, word: builder.ctpop(word))
first_of = _counting(lambda builder, word: builder.cttz(word, ir.IntType(1)(0)))  # 64 if empty
leading_zeros = _counting(lambda builder, word: builder.ctlz(word, ir.IntType(1)(0)))
