"""The micro-kernels that carry all the heavy arithmetic: register tiles of a b, and of a b'."""

from collections.abc import Callable

from fastclf.machinery.compiling import primitive
from fastclf.machinery.llvm_ir import INT, Builder, Value
from fastclf.machinery.numba_private import cgutils
from fastclf.machinery.shuffles import emit_lane_sums
from fastclf.machinery.simd import (
    converted,
    emit_add_to,
    emit_load,
    emit_store,
    keep_rolled,
    llvm,
    vector_type,
)
from fastclf.machinery.target import CACHE_LINE, DOT_ROWS, TILE_HEIGHTS, VECTOR_BYTES
from fastclf.machinery.views import View, accessed, emit_prefetch, is_view

# The cache lines that a tile of dot products reads for each register of depth.
DOT_PREFETCHES = DOT_ROWS * VECTOR_BYTES // CACHE_LINE


def _add_rows(builder: Builder, c: Value, tile: list[Value]) -> None:
    for i, row in enumerate(tile):
        emit_add_to(builder, c, INT(i), INT(0), row)


def _add_squares(builder: Builder, c: Value, tile: list[Value]) -> None:
    vector = tile[0].type
    total = vector([-float(len(tile))] * vector.count)
    for row in tile:
        total = llvm(builder, "fmuladd", vector, row, row, total)
    _add_rows(builder, c, [total])


def _product(
    registers: int, finish: Callable[[Builder, Value, list[Value]], None], transposed: bool = False
) -> Callable[[View, View, View, int, int, int, int], int]:
    """Make `f(c, a, b, height, depth, ahead, step)`, which holds one tile of a b in registers.

    The tile is `height` rows, from 1 to TILE_HEIGHTS[registers], by `registers` vectors:
    tile[i] = sum over k < depth of a[i, k] b[k], or of a[k, i] b[k] if transposed. `finish` then
    folds it into c. Each k also prefetches the byte address `ahead` and moves it on by `step`, so
    that the next rows arrive during the arithmetic. `f` returns the address that it got to.
    """

    def emit_tile(
        builder: Builder, c: Value, a: Value, b: Value, height: int, depth: Value, ahead: Value, step: Value
    ) -> None:
        vector = vector_type(b, registers)
        tile = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(height)]
        with cgutils.for_range(builder, depth) as loop:
            k = loop.index
            emit_prefetch(builder, builder.add(ahead, builder.mul(k, step)))
            across = emit_load(builder, b, k, INT(0), vector)
            for i, row in enumerate(tile):
                a_row, a_column = (k, INT(i)) if transposed else (INT(i), k)
                cell = builder.load(accessed(builder, a, a_row, a_column, INT(1)))
                factor = converted(builder, cell, vector)
                builder.store(llvm(builder, "fmuladd", vector, factor, across, builder.load(row)), row)
        finish(builder, c, [builder.load(row) for row in tile])

    @primitive(int)
    def emit(
        builder: Builder, c: View, a: View, b: View, height: int, depth: int, ahead: int, step: int
    ) -> Value:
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


def _dots(squared: bool) -> Callable[[View, View, View, int, int, View | None, View | None, int, int], int]:
    """Make `f(c, a, b, count, depth, centre, kept, ahead, step)`, for up to DOT_ROWS rows of b.

    With z = b[i] - centre, c[i] += sum over j < depth of a[j] z[j], or of a[j] z[j]^2, and kept[i] = z. Both
    `centre` and `kept` may be None. Only `count` rows and `depth` cells are read, but all DOT_ROWS are
    written. It prefetches as `_product` does, DOT_PREFETCHES times for each register of depth.
    """

    @primitive(int)
    def emit(
        builder: Builder,
        c: View,
        a: View,
        b: View,
        count: int,
        depth: int,
        centre: View | None,
        kept: View | None,
        ahead: int,
        step: int,
    ) -> Value:
        vector = vector_type(b, 1)
        n, stride = vector.count, builder.mul(step, INT(DOT_PREFETCHES))
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(DOT_ROWS)]
        rows = [
            builder.select(builder.icmp_signed("<", INT(i), count), INT(i), INT(0)) for i in range(DOT_ROWS)
        ]

        def add_terms(j: Value, n_cells: Value = None) -> None:
            def cells_of(view: Value, row: Value) -> Value:
                return emit_load(builder, view, row, j, vector, n_cells)

            factor = cells_of(a, INT(0))
            shift = cells_of(centre, INT(0)) if is_view(centre) else None
            for i, total in enumerate(totals):
                z = cells_of(b, rows[i])
                if shift is not None:
                    z = builder.fsub(z, shift)
                if is_view(kept):
                    emit_store(builder, kept, INT(i), j, z)
                term = builder.fmul(z, z) if squared else z
                builder.store(llvm(builder, "fmuladd", vector, factor, term, builder.load(total)), total)

        n_whole, rest = builder.udiv(depth, INT(n)), builder.urem(depth, INT(n))
        with cgutils.for_range(builder, n_whole) as loop:
            keep_rolled(builder)
            address = builder.add(ahead, builder.mul(loop.index, stride))
            for line in range(DOT_PREFETCHES):
                emit_prefetch(builder, builder.add(address, builder.mul(step, INT(line))))
            add_terms(builder.mul(loop.index, INT(n)))
        with builder.if_then(cgutils.is_not_null(builder, rest)):
            add_terms(builder.sub(depth, rest), rest)
        for i in range(0, DOT_ROWS, n):
            sums = emit_lane_sums(builder, [builder.load(total) for total in totals[i : i + n]])
            emit_add_to(builder, c, INT(0), INT(i), sums)
        return builder.add(ahead, builder.mul(n_whole, stride))

    return emit


add_dots_tile = _dots(squared=False)
add_squares_tile = _dots(squared=True)
