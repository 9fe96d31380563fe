"""The two micro-kernels that carry all the heavy work: a register-tiled product and a transposition."""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastclf.kernels.jit import primitive
from fastclf.kernels.simd import converted, emit_add_to, emit_load, emit_store, llvm, vector_type
from fastclf.kernels.target import TILE_HEIGHTS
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
    `ahead` may be None.
    """

    def emit_tile(
        builder: Any, c: Any, a: Any, b: Any, height: int, depth: Any, ahead: Any, step: Any
    ) -> None:
        vector = vector_type(b, registers)
        tile = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(height)]
        with cgutils.for_range(builder, depth) as loop:
            k = loop.index
            if ahead.type == INT:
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
        return builder.add(ahead, builder.mul(depth, step)) if ahead.type == INT else INT(0)

    return emit


add_tile = _product(2, _add_rows)
add_wide_tile = _product(4, _add_rows)
add_gram_tile = _product(2, _add_rows, transposed=True)
add_gram_corner = _product(1, _add_rows, transposed=True)
# c[0] += sum over i of (tile[i]^2 - 1). A whitened row's squares average 1, so the running sum stays
# small, and float32 keeps its digits however many columns there are.
add_excess_squares = _product(2, _add_squares)


def _shuffle(builder: Any, a: Any, b: Any, indexes: Iterable[int]) -> Any:
    lanes = list(indexes)
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))(lanes))


def _joined(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


def _transposed_pieces(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose each 16-byte square that the vectors hold side by side, by rounds of perfect shuffles."""
    n, size = vectors[0].type.count, len(vectors)
    low = [lane // size * size + lane % size // 2 + n * (lane % 2) for lane in range(n)]
    high = [index + size // 2 for index in low]
    for _ in range(size.bit_length() - 1):
        pairs = zip(vectors[: size // 2], vectors[size // 2 :], strict=True)
        vectors = [_shuffle(builder, a, b, indexes) for a, b in pairs for indexes in (low, high)]
    return vectors


@primitive(lambda *_: types.none)
def transpose_square(
    builder: Any, target: Any, source: Any, height: Any, width: Any, before: Any, after: Any
) -> None:
    """target[j, i] = source[i, j] - before[j] - after[i], for a square one register wide.

    `before` and `after` are vectors or None. Only `height` rows and `width` columns of the source
    are read; the whole square is written. Rows are loaded in 16-byte pieces, straight to their place
    in a register, since shuffles that cross a piece are the slow ones.
    """
    vector = vector_type(source, 1)
    n, size = vector.count, 16 // cell_bytes(source)

    def emit(piece_at: Callable[[int, int], Any]) -> None:
        for j in range(0, n, size):
            rows = [
                _joined(builder, [piece_at(i, j) for i in range(first, n, size)]) for first in range(size)
            ]
            if before.type == vector:
                shift = _shuffle(builder, before, before, [j + lane % size for lane in range(n)])
                rows = [builder.fsub(row, shift) for row in rows]
            for line, column in enumerate(_transposed_pieces(builder, rows), j):
                value = builder.fsub(column, after) if after.type == vector else column
                emit_store(builder, pointer(builder, target, INT(line), INT(0)), value)

    is_whole = builder.and_(*(builder.icmp_signed(">=", extent, INT(n)) for extent in (height, width)))
    with builder.if_else(is_whole, likely=True) as (whole, edge):
        with whole:
            piece = ir.VectorType(vector.element, size)
            emit(lambda i, j: emit_load(builder, pointer(builder, source, INT(i), INT(j)), piece))
        with edge:
            # Rows past the last are read as the first.
            indexes = [
                builder.select(builder.icmp_signed("<", INT(i), height), INT(i), INT(0)) for i in range(n)
            ]
            rows = [emit_load(builder, pointer(builder, source, i, INT(0)), vector, width) for i in indexes]
            emit(lambda i, j: _shuffle(builder, rows[i], rows[i], range(j, j + size)))
