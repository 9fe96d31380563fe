"""Moving cells between lanes: transposing a slab, and summing across vectors."""

from collections.abc import Iterable
from types import NoneType

from llvmlite import ir

from fastclf.machinery.compiling import primitive
from fastclf.machinery.llvm_ir import INT, INT32, Builder, Value
from fastclf.machinery.simd import emit_load, emit_store, vector_type
from fastclf.machinery.target import PIECE_BYTES, VECTOR_BYTES
from fastclf.machinery.views import View, cell_bytes, is_view


def _shuffle(builder: Builder, a: Value, b: Value, indexes: Iterable[int]) -> Value:
    lanes = list(indexes)
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))(lanes))


def _joined(builder: Builder, pieces: list[Value]) -> Value:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


def _transposed_pieces(builder: Builder, vectors: list[Value]) -> list[Value]:
    """Transpose each square of pieces that the vectors hold side by side, by rounds of perfect shuffles."""
    n, size = vectors[0].type.count, len(vectors)
    low = [lane // size * size + lane % size // 2 + n * (lane % 2) for lane in range(n)]
    high = [index + size // 2 for index in low]
    for _ in range(size.bit_length() - 1):
        pairs = zip(vectors[: size // 2], vectors[size // 2 :], strict=True)
        vectors = [_shuffle(builder, a, b, indexes) for a, b in pairs for indexes in (low, high)]
    return vectors


def emit_lane_sums(builder: Builder, vectors: list[Value]) -> Value:
    """One vector, whose lane i is the sum of vectors[i]. There are as many vectors as each has lanes."""
    n = len(vectors)
    size = n * PIECE_BYTES // VECTOR_BYTES
    # Add neighbouring lanes within each piece, and then neighbouring pieces. Each round halves the vectors.
    for unit, span in (1, size), (size, n):
        count = span // unit
        evens = [
            start + 2 * i % count * unit + lane + n * (2 * i >= count)
            for start in range(0, n, span)
            for i in range(count)
            for lane in range(unit)
        ]
        odds = [index + unit for index in evens]
        for _ in range(count.bit_length() - 1):
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [
                builder.fadd(*(_shuffle(builder, *pair, half) for half in (evens, odds))) for pair in pairs
            ]
    return vectors[0]


@primitive(NoneType)
def transpose_slab(
    builder: Builder, target: View, source: View, before: View | None, after: View | None
) -> None:
    """target[j, i] = source[i, j] - before[j] - after[i], for a register's worth of i and a piece's of j.

    `before` and `after` are views or None. Rows are loaded a piece at a time, straight to their place in a
    register, since shuffles that cross a piece are the slow ones.
    """
    vector = vector_type(source, 1)
    n, size = vector.count, PIECE_BYTES // cell_bytes(source)

    def piece_of(view: Value, row: int) -> Value:
        return emit_load(builder, view, INT(row), INT(0), ir.VectorType(vector.element, size))

    rows = [_joined(builder, [piece_of(source, i) for i in range(first, n, size)]) for first in range(size)]
    if is_view(before):
        shift = _joined(builder, [piece_of(before, 0)] * (n // size))
        rows = [builder.fsub(row, shift) for row in rows]
    columns = _transposed_pieces(builder, rows)
    if is_view(after):
        shift = emit_load(builder, after, INT(0), INT(0), vector)
        columns = [builder.fsub(column, shift) for column in columns]
    for j, column in enumerate(columns):
        emit_store(builder, target, INT(j), INT(0), column)
