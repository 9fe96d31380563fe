"""From fetched rows to a centred tile, with either the rows or the columns in the vector lanes.

No cell beyond the fetched ones is read, and a tile's padding may be left holding anything.
"""

from fastclf.kernels.products import prefetch_step
from fastclf.kernels.reading import BY_COLUMNS
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.shuffles import transpose_slab
from fastclf.machinery.simd import broadcast, lanes, load, load_up_to, piece_lanes, store
from fastclf.machinery.target import CACHE_LINE, PIECE_BYTES
from fastclf.machinery.views import View, address_of, at, prefetch


@inline
def _copy_rows(source: View, height: int, length: int, centre: View, by_row: bool, tile: View) -> None:
    """tile[i, j] = source[i, j] less centre[i] if `by_row`, when each row prefetches its next stretch.

    Otherwise it is less centre[j].
    """
    span = 2 * lanes(tile)
    whole = length // span * span
    for i in range(height):
        row, target, j = at(source, i, 0), at(tile, i, 0), 0
        own = broadcast(tile, centre[i] if by_row else 0.0, 2)
        while j < whole:
            if by_row:
                prefetch(address_of(at(row, 0, j + length)))
            store(target, 0, j, load(row, 0, j, 2) - (own if by_row else load(centre, 0, j, 2)))
            j += span
        if j < length:
            store(target, 0, j, load_up_to(row, 0, j, length, 2) - (own if by_row else load(centre, 0, j, 2)))


@routine
def as_columns(
    source: View,
    fetched: View,
    n_rows: int,
    n_columns: int,
    centre: View,
    tile: View,
    ahead: int,
    n_ahead: int,
) -> None:
    """tile[j, i] = row i, column j, less centre[j]."""
    size, piece = lanes(tile), piece_lanes(tile)
    if source[BY_COLUMNS]:
        _copy_rows(fetched, n_columns, n_rows, centre, True, tile)
    elif n_rows < size or n_columns < piece:
        for j in range(n_columns):
            row, shift = at(tile, j, 0), centre[j]
            for i in range(n_rows):
                row[i] = fetched[i, j] - shift
    else:
        step = prefetch_step(n_ahead, n_rows * n_columns // (size * piece))
        # The last slab each way is moved back, to overlap the one before.
        for first in range(0, n_rows, size):
            i, j = min(first, n_rows - size), 0
            while j < n_columns - piece:
                prefetch(ahead)
                transpose_slab(at(tile, j, i), at(fetched, i, j), at(centre, 0, j), None)
                j, ahead = j + piece, ahead + step
            j = n_columns - piece
            prefetch(ahead)
            transpose_slab(at(tile, j, i), at(fetched, i, j), at(centre, 0, j), None)
            ahead += step


@routine
def as_rows(source: View, fetched: View, n_rows: int, n_columns: int, centre: View, tile: View) -> None:
    """tile[i, j] = row i, column j, less centre[j]."""
    size, piece = lanes(tile), piece_lanes(tile)
    if not source[BY_COLUMNS]:
        _copy_rows(fetched, n_rows, n_columns, centre, False, tile)
    elif n_columns < size or n_rows < piece:
        for j in range(n_columns):
            row, shift = at(fetched, j, 0), centre[j]
            for i in range(n_rows):
                tile[i, j] = row[i] - shift
    else:
        per_line = CACHE_LINE // PIECE_BYTES
        for first in range(0, n_columns, size):
            j = min(first, n_columns - size)
            for slab in range((n_rows + piece - 1) // piece):
                i = min(slab * piece, n_rows - piece)
                # The slabs that share a cache line take turns to ask for each column's next stretch.
                for column in range(max(1, size // per_line)):
                    prefetch(address_of(at(fetched, j + column * per_line + slab % per_line, i + n_rows)))
                transpose_slab(at(tile, i, j), at(fetched, j, i), None, at(centre, 0, j))
