"""The two micro-kernels that carry all the heavy work: a register-tiled product and a transposition."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastclf.kernels.jit import primitive
from fastclf.kernels.simd import converted, emit_add_to, emit_load, emit_store, llvm, vector_type
from fastclf.kernels.target import TILE_HEIGHTS, VECTOR_BYTES
from fastclf.kernels.views import INT, INT32, cell_bytes, emit_prefetch, pointer


def _add_rows(builder: Any, c: Any, tile: list[Any]) -> None:
    for i, row in enumerate(tile):
        emit_add_to(builder, pointer(builder, c, INT(i), INT(0)), row)


def _add_squares(builder: Any, c: Any, tile: list[Any]) -> None:
    vector = tile[0].type
    total = vector([-float(len(tile))] * vector.count)
    for row in tile:
        total = llvm(builder, "fmuladd", vector, row, row, total)
    _add_rows(builder, c, [total])


def _product(registers: int, finish: Callable[..., None], transposed: bool = False) -> Callable[..., Any]:
    """Make `f(c, a, b, height, depth, ahead, step)`, which holds one tile of a b in registers.

    The tile is `height` rows, from 1 to TILE_HEIGHTS[registers], by `registers` vectors:
    tile[i] = sum over k < depth of a[i, k] b[k], or of a[k, i] b[k] if transposed. `finish` then
    folds it into c. Each k also prefetches the byte address `ahead` and moves it on by `step`, so
    that the next rows arrive during the arithmetic. `f` returns the address that it got to.
    """

    def emit_tile(
        builder: Any, c: Any, a: Any, b: Any, height: int, depth: Any, ahead: Any, step: Any
    ) -> None:
        vector = vector_type(b, registers)
        tile = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(height)]
        with cgutils.for_range(builder, depth) as loop:
            k = loop.index
            emit_prefetch(builder, builder.add(ahead, builder.mul(k, step)))
            across = emit_load(builder, pointer(builder, b, k, INT(0)), vector)
            for i, row in enumerate(tile):
                cell = builder.load(pointer(builder, a, *((k, INT(i)) if transposed else (INT(i), k))))
                factor = converted(builder, cell, vector)
                builder.store(llvm(builder, "fmuladd", vector, factor, across, builder.load(row)), row)
        finish(builder, c, [builder.load(row) for row in tile])

    @primitive(lambda *_: types.int64)
    def emit(builder: Any, c: Any, a: Any, b: Any, height: Any, depth: Any, ahead: Any, step: Any) -> Any:
        for rows in range(1, TILE_HEIGHTS[registers] + 1):
            with builder.if_then(builder.icmp_signed("==", height, INT(rows))):
                emit_tile(builder, c, a, b, rows, depth, ahead, step)
        return builder.add(ahead, builder.mul(depth, step))

    return emit


add_tile = _product(2, _add_rows)
add_wide_tile = _product(4, _add_rows)
add_gram_tile = _product(2, _add_rows, transposed=True)
add_gram_corner = _product(1, _add_rows, transposed=True)
# c[0] += sum over i of (tile[i]^2 - 1). A whitened row's squares average 1, so the running sum stays
# small, and float32 keeps its digits however many columns there are.
add_excess_squares = _product(2, _add_squares)


def _transposed(builder: Any, rows: list[Any], group: int) -> list[Any]:
    """Transpose a square of registers, by shuffles that stay within `group` lanes where they can."""
    n = len(rows)

    def shuffle(a: Any, b: Any, indexes: list[int]) -> Any:
        return builder.shuffle_vector(a, b, ir.VectorType(INT32, n)(indexes))

    def interleave(vectors: list[Any], unit: int, span: int) -> list[Any]:
        """Transpose the units within each span of lanes, by rounds of perfect shuffles."""
        low = [
            lane // span * span + lane % span // (2 * unit) * unit + lane % unit + n * (lane // unit % 2)
            for lane in range(n)
        ]
        high = [index + span // 2 for index in low]
        half = len(vectors) // 2
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [shuffle(a, b, indexes) for a, b in pairs for indexes in (low, high)]
        return vectors

    squares = [interleave(rows[start : start + group], 1, group) for start in range(0, n, group)]
    columns = [interleave([square[j] for square in squares], group, n) for j in range(group)]
    return [columns[j % group][j // group] for j in range(n)]


@primitive(lambda *_: types.none)
def transpose_square(
    builder: Any, target: Any, source: Any, height: Any, width: Any, before: Any, after: Any
) -> None:
    """target[j, i] = source[i, j] - before[j] - after[i], for a square one register wide.

    `before` and `after` are vectors or None. Only `height` rows and `width` columns of the source
    are read; the whole square is written.
    """
    vector = vector_type(source, 1)
    size, last = INT(vector.count), builder.sub(height, INT(1))

    def emit(indexes: list[Any], count: Any) -> None:
        rows = [emit_load(builder, pointer(builder, source, i, INT(0)), vector, count) for i in indexes]
        if before.type == vector:
            rows = [builder.fsub(row, before) for row in rows]
        for j, column in enumerate(_transposed(builder, rows, min(VECTOR_BYTES, 16) // cell_bytes(source))):
            value = builder.fsub(column, after) if after.type == vector else column
            emit_store(builder, pointer(builder, target, INT(j), INT(0)), value)

    indexes = [INT(i) for i in range(vector.count)]
    is_whole = builder.and_(builder.icmp_signed(">=", height, size), builder.icmp_signed(">=", width, size))
    with builder.if_else(is_whole, likely=True) as (whole, edge):
        with whole:
            emit(indexes, None)
        with edge:
            emit([builder.select(builder.icmp_signed("<", i, last), i, last) for i in indexes], width)
