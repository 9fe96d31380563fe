"""The fused scoring pass: read a tile, score it, check it, and write the results."""

from collections.abc import Callable
from functools import cache

from fastclf.kernels import csr_segment
from fastclf.kernels.centring import as_columns
from fastclf.kernels.codes import NUMBERS, add_terms, read_slots
from fastclf.kernels.marginals import fill_holes, marginal_shape
from fastclf.kernels.outputs import (
    DENSITIES,
    N_PER_ROW,
    SCORES,
    TERM_SIZE,
    UNRELIABLE,
    add_offsets,
    any_unreliable,
    rank,
    write_results,
)
from fastclf.kernels.products import add_centred_dots, add_centred_squares, fill
from fastclf.kernels.reading import BY_COLUMNS, fetch, table_at, upcoming
from fastclf.kernels.scores import linear_scores, start_at_intercepts, weighted_squares
from fastclf.machinery import target
from fastclf.machinery.compiling import inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record
from fastclf.machinery.simd import lanes
from fastclf.machinery.threads import THREAD_WORK
from fastclf.machinery.views import View, as_integers, at, itemsize, rows_of

# So many tasks keep any number of threads evenly busy.
_MOST_TASKS = 128


@record
class Model:
    """A scorer, in the dtype of the arithmetic."""

    # Both are padded d long. The gains weigh each column's square in a row's TERM_SIZE.
    centre: View
    gains: View
    weights: View
    offsets: View
    # What `fastclf.kernels.marginals` needs, if anything.
    marginal_terms: View
    # What each slot of `fastclf.kernels.codes` adds to the last of the scores.
    level_terms: View
    n_level_scores: int


@record
class Scoring:
    source: View
    task_rows: int
    model: Model
    # One of those that `fastclf.kernels.outputs` names, and what to add to scores and densities.
    output: int
    level: float
    # In float32, a row is unreliable beyond this size of its terms.
    limit: float
    # Both have a row for each of the source's, and either may have no columns.
    values: View
    labels: View
    # (n + 1): a 1 for each row whose results cannot be trusted, and a last one if there are any.
    unreliable: View


@record
class ScoringAreas:
    # The rows as they are fetched, and then centred and transposed under a row of ones.
    staging: Area
    tile: Area
    scores: Area
    per_row: Area
    # The top k probabilities, and then their classes.
    leaders: Area
    # Results on their way from a tile's columns to the caller's rows.
    packed: Area
    marginal: Area
    slots: Area


def task_rows(n_rows: int, row_work: int, tile_rows: int) -> int:
    """The rows of each task: whole tiles, and enough of them to be worth a thread."""
    return target.round_up(max(THREAD_WORK // (2 * row_work), n_rows // _MOST_TASKS, 1), tile_rows)


def scoring_areas(
    tile_rows: int,
    tile_columns: int,
    n_categorical: int,
    n_classes: int,
    n_values: int,
    n_labels: int,
    has_holes: bool,
    itemsize: int,
) -> ScoringAreas:
    """`has_holes` is for integrating those out under a full covariance."""
    tile = 1 + target.padded(tile_columns, itemsize), tile_rows
    # Transposing reads and writes whole slabs, and a sparse product pads its classes.
    slab = target.VECTOR_BYTES // itemsize
    return ScoringAreas(
        staging=tile,
        tile=tile,
        scores=(n_classes + slab, tile_rows),
        per_row=(N_PER_ROW, tile_rows),
        leaders=(2 * n_labels + slab, tile_rows),
        packed=(max(n_values, n_labels, n_classes // tile_rows) + slab, tile_rows),
        marginal=marginal_shape(tile_columns if has_holes else 0),
        slots=(n_categorical, tile_rows),
    )


# (source, first, n_rows, model, scratch, scores): fills the scores of those rows.
Stage = Callable[[View, int, int, Model, ScoringAreas, View], None]
# (scores, weights, tile, n_rows, ahead, n_ahead), as in `fastclf.kernels.scores`.
TileScorer = Callable[[View, View, View, int, int, int], None]


@inline
def _read_tile(
    source: View, first: int, n_rows: int, model: Model, n_products: int, scratch: ScoringAreas
) -> tuple[int, int]:
    """Fill the tile, and start to prefetch the next rows. Gives the part that is left to prefetch.

    That is left to the products that follow, since memory should never stand idle.
    """
    ahead, n_ahead = upcoming(source, first + n_rows, n_rows)
    # The more products follow, the more is left to them.
    share = n_ahead // (2 if n_products < 4 else 4 if n_products < 16 else 64)
    fetched, columns = fetch(source, first, n_rows, scratch.staging), at(scratch.tile, 1, 0)
    fill(scratch.tile, 1, n_rows, 1.0)
    as_columns(source, fetched, n_rows, model.weights.stride - 1, model.centre, columns, ahead, share)
    return ahead + share, n_ahead - share


@cache
def from_dense(score_tile: TileScorer) -> Stage:
    @inline
    def dense_stage(
        source: View, first: int, n_rows: int, model: Model, scratch: ScoringAreas, scores: View
    ) -> None:
        weights, term_sizes = model.weights, at(scratch.per_row, TERM_SIZE, 0)
        ahead, n_ahead = _read_tile(source, first, n_rows, model, weights.rows, scratch)
        score_tile(scores, weights, scratch.tile, n_rows, ahead, n_ahead)
        if itemsize(scores) == 4:
            weighted_squares(term_sizes, model.gains, scratch.tile, weights.stride - 1, n_rows)

    return dense_stage


_from_columns = from_dense(linear_scores)


@inline
def from_linear(
    source: View, first: int, n_rows: int, model: Model, scratch: ScoringAreas, scores: View
) -> None:
    """A single logit's weights are multiplied by the rows as they lie, which spares transposing those."""
    weights, n_columns = model.weights, model.weights.stride - 1
    if source[BY_COLUMNS] or weights.rows > 1 or n_columns < lanes(scores):
        _from_columns(source, first, n_rows, model, scratch, scores)
        return
    ahead, n_ahead = upcoming(source, first + n_rows, n_rows)
    share = n_ahead // 2 if itemsize(scores) == 4 else n_ahead
    rows, logit = fetch(source, first, n_rows, scratch.staging), start_at_intercepts(scores, weights, n_rows)
    add_centred_dots(logit, at(weights, 0, 1), rows, n_rows, n_columns, model.centre, None, ahead, share)
    if itemsize(scores) == 4:
        term_sizes = at(scratch.per_row, TERM_SIZE, 0)
        fill(term_sizes, 1, n_rows, 0.0)
        add_centred_squares(
            term_sizes, model.gains, rows, n_rows, n_columns, model.centre, ahead + share, share
        )


@cache
def from_incomplete(
    score_tile: TileScorer, marginalise: Callable[[View, View, View, int, View], None]
) -> Stage:
    """Score with the centre in each hole, and then correct for the holes."""

    @inline
    def incomplete_stage(
        source: View, first: int, n_rows: int, model: Model, scratch: ScoringAreas, scores: View
    ) -> None:
        _read_tile(source, first, n_rows, model, 1, scratch)
        fill_holes(scratch.tile, model.weights.stride, n_rows, scratch.staging)
        score_tile(scores, model.weights, scratch.staging, n_rows, 0, 0)
        marginalise(scores, model.marginal_terms, scratch.tile, n_rows, scratch.marginal)

    return incomplete_stage


@inline
def from_csr(
    source: View, first: int, n_rows: int, model: Model, scratch: ScoringAreas, scores: View
) -> None:
    csr_segment.linear_scores(source, first, n_rows, model.weights, scores, scratch.packed)


@cache
def with_levels(score_numbers: Stage) -> Stage:
    @inline
    def coded_stage(
        source: View, first: int, n_rows: int, model: Model, scratch: ScoringAreas, scores: View
    ) -> None:
        score_numbers(table_at(source, NUMBERS), first, n_rows, model, scratch, scores)
        slots, last = as_integers(scratch.slots), at(scores, scores.rows - model.n_level_scores, 0)
        read_slots(source, first, n_rows, slots)
        add_terms(last, model.level_terms, slots, n_rows, scratch.packed)

    return coded_stage


@cache
def scoring_kernel(stage: Stage) -> Kernel[ScoringAreas, Scoring]:
    @Kernel
    def score_rows(task: int, scratch: ScoringAreas, given: Scoring) -> None:
        """Write the output for one task's rows, a tile at a time."""
        output, offsets, per_row = given.output, given.model.offsets, scratch.per_row
        scores, stop = (
            rows_of(scratch.scores, 0, offsets.stride),
            min((task + 1) * given.task_rows, given.values.rows),
        )
        leaders = rows_of(scratch.leaders, 0, 2 * given.labels.stride)
        fill(at(per_row, TERM_SIZE, 0), 1, per_row.stride, 0.0)
        for first in range(task * given.task_rows, stop, per_row.stride):
            n_rows = min(per_row.stride, stop - first)
            values, labels = at(given.values, first, 0), at(given.labels, first, 0)
            stage(given.source, first, n_rows, given.model, scratch, scores)
            if output < SCORES or output == DENSITIES:
                rank(scores, offsets, n_rows, per_row, values)
            else:
                add_offsets(
                    scores, offsets, given.level if output == SCORES else 0.0, n_rows, per_row, values
                )
            if any_unreliable(n_rows, per_row, given.limit, output >= SCORES):
                for i in range(n_rows):
                    if per_row[UNRELIABLE, i]:
                        given.unreliable[first + i] = given.unreliable[given.values.rows] = 1
            write_results(
                output, scores, n_rows, per_row, given.level, leaders, scratch.packed, values, labels
            )

    return score_rows
