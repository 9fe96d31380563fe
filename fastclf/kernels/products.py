"""Matrix products of operands that are in cache, built from register tiles.

Widths are rounded up to two registers: `b` and `c` must be padded that far, and the padding of `c`
receives whatever that of `b` leads to. `ahead` is the byte address of the rows that come next, and
`n_ahead` their size; the product spreads their prefetches over its own running time.
"""

from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.simd import broadcast, lanes, store
from fastclf.machinery.target import CACHE_LINE, DOT_ROWS, TILE_HEIGHTS
from fastclf.machinery.tiles import (
    DOT_PREFETCHES,
    add_dots_tile,
    add_excess_squares,
    add_gram_corner,
    add_gram_tile,
    add_squares_tile,
    add_tile,
    add_wide_tile,
)
from fastclf.machinery.views import View, at

CORNER_HEIGHT, HEIGHT, WIDE_HEIGHT = TILE_HEIGHTS[1], TILE_HEIGHTS[2], TILE_HEIGHTS[4]


@inline
def strip_height(remaining: int) -> int:
    """Share the last two strips evenly, since a very short one leaves the multipliers idle."""
    return HEIGHT if remaining >= 2 * HEIGHT else remaining if remaining <= HEIGHT else (remaining + 1) // 2


@inline
def prefetch_step(n_ahead: int, iterations: int) -> int:
    return min(CACHE_LINE, int(n_ahead / (iterations + 1) + 0.99))


@inline
def clear(view: View) -> None:
    for cell in range(view.rows * view.stride):
        view[cell] = 0.0


@routine
def fill(target: View, height: int, width: int, value: float) -> None:
    for i in range(height):
        for j in range(0, width, 2 * lanes(target)):
            store(target, i, j, broadcast(target, value, 2))


@routine
def add_product(
    c: View, a: View, b: View, height: int, width: int, depth: int, ahead: int, n_ahead: int
) -> None:
    """c[:height, :width] += a[:height, :depth] b[:depth, :width]"""
    span = 2 * lanes(b)
    step = prefetch_step(n_ahead, (height + HEIGHT - 1) // HEIGHT * (width // span) * depth)
    i = 0
    while i < height:
        rows, j = strip_height(height - i), 0
        while rows <= WIDE_HEIGHT and j + span < width:
            ahead = add_wide_tile(at(c, i, j), at(a, i, 0), at(b, 0, j), rows, depth, ahead, step)
            j += 2 * span
        while j < width:
            ahead = add_tile(at(c, i, j), at(a, i, 0), at(b, 0, j), rows, depth, ahead, step)
            j += span
        i += rows


@inline
def dots_pay(height: int, depth: int, like: View) -> bool:
    """Whether `add_dots`, which sums across lanes for each result, beats transposing for `add_product`.

    Its multiply-adds each need a load, so with many rows of `a` it falls behind however deep they are.
    """
    return height * lanes(like) <= min(depth, 16 * lanes(like))


@inline
def _dots_step(n_ahead: int, height: int, width: int, depth: int, b: View) -> int:
    return prefetch_step(n_ahead, DOT_PREFETCHES * height * (width // DOT_ROWS) * (depth // lanes(b)))


@routine
def add_dots(
    c: View, a: View, b: View, height: int, width: int, depth: int, ahead: int, n_ahead: int
) -> None:
    """c[:height, :width] += a[:height, :depth] b[:width, :depth]'. The width is rounded up to DOT_ROWS."""
    step = _dots_step(n_ahead, height, width, depth, b)
    for j in range(0, width, DOT_ROWS):
        for i in range(height):
            ahead = add_dots_tile(
                at(c, i, j), at(a, i, 0), at(b, j, 0), DOT_ROWS, depth, None, None, ahead, step
            )


@routine
def add_centred_dots(
    c: View,
    a: View,
    b: View,
    width: int,
    depth: int,
    centre: View,
    kept: View | None,
    ahead: int,
    n_ahead: int,
) -> None:
    """As `add_dots` for one row of `a`, on unpadded rows `b` less the centre, which are left in `kept`."""
    step = _dots_step(n_ahead, 1, width, depth, b)
    for j in range(0, width, DOT_ROWS):
        if kept is None:
            ahead = add_dots_tile(at(c, 0, j), a, at(b, j, 0), width - j, depth, centre, None, ahead, step)
        else:
            ahead = add_dots_tile(
                at(c, 0, j), a, at(b, j, 0), width - j, depth, centre, at(kept, j, 0), ahead, step
            )


@routine
def add_centred_squares(
    c: View, a: View, b: View, width: int, depth: int, centre: View | None, ahead: int, n_ahead: int
) -> None:
    """The same, with the centred cells squared."""
    step = _dots_step(n_ahead, 1, width, depth, b)
    for j in range(0, width, DOT_ROWS):
        ahead = add_squares_tile(at(c, 0, j), a, at(b, j, 0), width - j, depth, centre, None, ahead, step)


@routine
def add_gram(c: View, a: View, width: int, depth: int, ahead: int, n_ahead: int) -> int:
    """c[:width, :width] += a[:depth]' a[:depth], on and above the diagonal. Cells below it are junk.

    Gives the address that it prefetched to.
    """
    half = lanes(a)
    step = prefetch_step(n_ahead, (width * width // (4 * half * HEIGHT) + 1) * depth)
    for j in range(0, width, 2 * half):
        i, middle = 0, min(j + half, width)
        while i < middle:
            rows = strip_height(middle - i)
            ahead = add_gram_tile(at(c, i, j), at(a, 0, i), at(a, 0, j), rows, depth, ahead, step)
            i += rows
        end = min(j + 2 * half, width)
        for i in range(middle, end, CORNER_HEIGHT):
            rows = min(CORNER_HEIGHT, end - i)
            ahead = add_gram_corner(at(c, i, middle), at(a, 0, i), at(a, 0, middle), rows, depth, ahead, step)
    return ahead


@routine
def add_distances(c: View, factor: View, b: View, size: int, width: int, ahead: int, n_ahead: int) -> None:
    """c[0, j] += |factor b[:, j]|^2 - size, where row i of `factor` ends at column i + 1."""
    span = 2 * lanes(b)
    step = prefetch_step(n_ahead, (size * size // (2 * HEIGHT) + 1) * (width // span))
    # The odd strip goes first, where the rows are shortest.
    i, rows = 0, (size - 1) % HEIGHT + 1
    while i < size:
        for j in range(0, width, span):
            ahead = add_excess_squares(
                at(c, 0, j), at(factor, i, 0), at(b, 0, j), rows, i + rows + 1, ahead, step
            )
        i, rows = i + rows, HEIGHT
