"""The fused scoring pass: read a tile, score it, check it, and write the results."""

from collections.abc import Callable
from functools import cache

from fastclf.kernels.centring import as_columns
from fastclf.kernels.marginals import fill_holes
from fastclf.kernels.outputs import (
    DENSITIES,
    DOUBT,
    REACH,
    SCORES,
    add_offsets,
    has_doubts,
    rank,
    write_results,
)
from fastclf.kernels.products import add_centred_dots, add_centred_squares, fill
from fastclf.kernels.reading import BY_COLUMNS, CONVERTER, call_address, fetch, upcoming
from fastclf.kernels.scores import linear_scores, measure_reach, moving_lines, start_at_intercepts
from fastclf.machinery.compiling import inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.simd import lanes
from fastclf.machinery.views import View, at, itemsize

# The areas of the scratch. A stage fills SCORE_LINES for the given rows.
STAGING, TILE, SCORE_LINES, NOTES, LEADERS, PACKED, WORK = range(7)
Stage = Callable[[View, int, int, View, View, View, tuple[View, ...]], None]


@inline
def read_tile(
    source: View,
    first: int,
    n_rows: int,
    n_columns: int,
    n_lines: int,
    centre: View,
    staging: View,
    tile: View,
) -> tuple[int, int]:
    """Fill a scorer's tile, and start to prefetch the next rows. Gives the part that is left to prefetch.

    That is left to the `n_lines` products that follow, since memory should never stand idle.
    """
    ahead, n_ahead = upcoming(source, first + n_rows, n_rows)
    share = n_ahead >> (1 if n_lines < 4 else 2 if n_lines < 16 else 6)
    fill(tile, 1, n_rows, 1.0)
    as_columns(
        source, fetch(source, first, n_rows, staging), n_rows, n_columns, centre, at(tile, 1, 0), ahead, share
    )
    return ahead + share, n_ahead - share


@cache
def from_dense(compute_scores: Callable[..., None]) -> Stage:
    @inline
    def dense_stage(
        source: View, first: int, n_rows: int, centring: View, weights: View, _: View, scratch: View
    ) -> None:
        n_columns, tile = weights.stride - 1, scratch[TILE]
        ahead, n_ahead = read_tile(
            source, first, n_rows, n_columns, weights.rows, centring, scratch[STAGING], tile
        )
        compute_scores(scratch[SCORE_LINES], weights, tile, n_rows, ahead, n_ahead)
        if itemsize(tile) == 4:
            measure_reach(at(scratch[NOTES], REACH, 0), at(centring, 1, 0), tile, n_columns, n_rows)

    return dense_stage


_from_columns = from_dense(linear_scores)


@inline
def from_linear(
    source: View, first: int, n_rows: int, centring: View, weights: View, terms: View, scratch: View
) -> None:
    """A single line of weights is multiplied by the rows as they lie, which spares transposing those."""
    n_columns, reach = weights.stride - 1, at(scratch[NOTES], REACH, 0)
    if source[BY_COLUMNS] or weights.rows > 1 or n_columns < lanes(reach):
        _from_columns(source, first, n_rows, centring, weights, terms, scratch)
        return
    ahead, n_ahead = upcoming(source, first + n_rows, n_rows)
    share = n_ahead // 2 if itemsize(reach) == 4 else n_ahead
    rows = fetch(source, first, n_rows, scratch[STAGING])
    line = start_at_intercepts(scratch[SCORE_LINES], weights, n_rows)
    add_centred_dots(line, at(weights, 0, 1), rows, n_rows, n_columns, centring, None, ahead, share)
    if itemsize(reach) == 4:
        fill(reach, 1, n_rows, 0.0)
        add_centred_squares(
            reach, at(centring, 1, 0), rows, n_rows, n_columns, centring, ahead + share, share
        )


@cache
def from_incomplete(compute_scores: Callable[..., None], marginalise: Callable[..., None]) -> Stage:
    """Score with the centre in each hole, and then correct for the holes."""

    @inline
    def incomplete_stage(
        source: View, first: int, n_rows: int, centring: View, weights: View, terms: View, scratch: View
    ) -> None:
        tile, filled, scores = scratch[TILE], scratch[STAGING], scratch[SCORE_LINES]
        read_tile(source, first, n_rows, weights.stride - 1, 1, centring, filled, tile)
        fill_holes(tile, weights.stride, n_rows, filled)
        compute_scores(scores, weights, filled, n_rows, 0, 0)
        marginalise(scores, terms, tile, n_rows, scratch[WORK])

    return incomplete_stage


@inline
def from_sparse(
    source: View, first: int, n_rows: int, centring: View, weights: View, _: View, scratch: View
) -> None:
    """Linear scores, with `sparse_product` in place of the source's converter, and the weights transposed."""
    scores = scratch[SCORE_LINES]
    fill(scores, scores.rows, n_rows, 0.0)
    call_address(source[CONVERTER], source, first, n_rows, weights, moving_lines(scores), scratch[PACKED])


@cache
def scoring_kernel(stage: Stage) -> Kernel:
    @Kernel
    def score_rows(
        task: int,
        scratch: tuple[View, ...],
        source: View,
        task_rows: int,
        centring: View,
        weights: View,
        terms: View,
        offsets: View,
        output: int,
        level: float,
        limit: float,
        out: View,
        labels: View,
        doubts: View,
    ) -> None:
        """Write `output` for one task's rows into out (n, width) and labels (n, width).

        centring (2, padded d) holds the centre and the gains of `measure_reach`, and `terms` what
        `fastclf.kernels.marginals` needs, if anything. A row whose results cannot be trusted gets a 1 in
        doubts (n + 1), and so does the last cell.
        """
        scores = scratch[SCORE_LINES]
        notes = scratch[NOTES]
        leaders = scratch[LEADERS]
        packed = scratch[PACKED]
        stop = min((task + 1) * task_rows, out.rows)
        fill(at(notes, REACH, 0), 1, notes.stride, 0.0)
        for first in range(task * task_rows, stop, notes.stride):
            n_rows = min(notes.stride, stop - first)
            stage(source, first, n_rows, centring, weights, terms, scratch)
            written = at(out, first, 0)
            if output < SCORES or output == DENSITIES:
                rank(scores, offsets, n_rows, notes, written)
            else:
                add_offsets(scores, offsets, level if output == SCORES else 0.0, n_rows, notes, written)
            if has_doubts(n_rows, notes, limit, output >= SCORES):
                for i in range(n_rows):
                    if notes[DOUBT, i]:
                        doubts[first + i] = doubts[out.rows] = 1
            write_results(
                output, scores, n_rows, notes, level, leaders, packed, written, at(labels, first, 0)
            )

    return score_rows
