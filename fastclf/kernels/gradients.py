"""The logistic loss and gradient of a few consecutive rows, which the exact and mini-batch fits share.

`weights` are (lines, 1 + d) on centred rows and `gradient` is (lines, padded d). For sparse rows both are
stored a column to a line, and are not centred. `functions` are then the addresses of the matrix's functions.
"""

from fastclf.kernels.centring import as_columns, as_rows
from fastclf.kernels.products import add_centred_dots, add_dots, add_product, dots_pay, fill
from fastclf.kernels.reading import BY_COLUMNS, call_address, fetch, upcoming
from fastclf.kernels.residuals import INTERCEPT_GRADIENT, add_residuals
from fastclf.kernels.scores import linear_scores, moving_lines, start_at_intercepts
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.simd import lanes
from fastclf.machinery.views import View, at

# The areas that a logistic kernel's scratch starts with.
STAGING, COLUMNS, ROWS, SCORES, RESIDUALS, FACTS, SPARE = range(7)
N_AREAS = 7
PRODUCT, SUMS, SQUARED_PRODUCT = range(3)


@inline
def tiles_made(source: View, scratch: tuple[View, ...]) -> tuple[bool, bool]:
    """Whether a dense pass fills ROWS, and COLUMNS. With few lines or columns, one serves both products."""
    n_lines, n_columns, columns = scratch[RESIDUALS].rows, scratch[STAGING].stride, scratch[COLUMNS]
    if n_columns <= lanes(columns) or (source[BY_COLUMNS] and dots_pay(n_lines, columns.stride, columns)):
        return False, True
    return True, source[BY_COLUMNS] != 0 or not dots_pay(n_lines, n_columns, columns)


@routine
def add_dense_gradient(
    source: View,
    functions: View,
    first: int,
    n_rows: int,
    following: int,
    centre: View,
    weights: View,
    anchor: View,
    scratch: tuple[View, ...],
    gradient: View,
    tallies: View,
) -> None:
    """Add the rows' gradient at `weights`, less that at `anchor` if there is one.

    Row `following` is read soon.
    """
    columns, rows, scores, residuals = scratch[COLUMNS], scratch[ROWS], scratch[SCORES], scratch[RESIDUALS]
    n_columns, fetched = weights.stride - 1, fetch(source, first, n_rows, scratch[STAGING])
    has_rows, has_columns = tiles_made(source, scratch)
    ahead, n_ahead = upcoming(source, following, n_rows)
    share = n_ahead // 3
    if has_columns:
        fill(columns, 1, n_rows, 1.0)
        as_columns(source, fetched, n_rows, n_columns, centre, at(columns, 1, 0), ahead, share)
        if has_rows:
            as_rows(source, fetched, n_rows, n_columns, centre, rows)
    for is_anchor in range(2 if anchor.rows else 1):
        model = anchor if is_anchor else weights
        if has_columns:
            linear_scores(scores, model, columns, n_rows, ahead + share, share)
        else:
            # The first line's product also centres the rows, for the other lines and for the gradient.
            lines, slopes = start_at_intercepts(scores, model, n_rows), at(model, 0, 1)
            early = 2 * share // model.rows
            add_centred_dots(lines, slopes, fetched, n_rows, n_columns, centre, rows, ahead, early)
            lines, slopes = at(lines, 1, 0), at(slopes, 1, 0)
            add_dots(lines, slopes, rows, lines.rows, n_rows, n_columns, ahead + early, 2 * share - early)
        add_residuals(scores, scratch[FACTS], n_rows, residuals, tallies, is_anchor == 1)
    ahead += 2 * share
    if has_rows:
        add_product(gradient, residuals, rows, residuals.rows, n_columns, n_rows, ahead, share)
    else:
        add_dots(gradient, residuals, at(columns, 1, 0), residuals.rows, n_columns, n_rows, ahead, share)


@routine
def add_slopes(
    slopes: View, gradient: View, tallies: View, centre: View, is_sparse: bool, scale: float
) -> None:
    """slopes (lines, 1 + d) += scale times the gradient on centred rows, from what the rows added up."""
    for k in range(slopes.rows):
        line, at_intercept = at(slopes, k, 0), tallies[k, INTERCEPT_GRADIENT]
        line[0] += scale * at_intercept
        for j in range(slopes.stride - 1):
            line[1 + j] += scale * (
                gradient[j, k] - at_intercept * centre[j] if is_sparse else gradient[k, j]
            )


@inline
def _sparse_scores(
    source: View, functions: View, first: int, n_rows: int, weights: View, scratch: tuple[View, ...]
) -> None:
    scores = scratch[SCORES]
    fill(scores, scores.rows, n_rows, 0.0)
    call_address(functions[PRODUCT], source, first, n_rows, weights, moving_lines(scores), scratch[SPARE])


@routine
def add_sparse_gradient(
    source: View,
    functions: View,
    first: int,
    n_rows: int,
    following: int,
    centre: View,
    weights: View,
    anchor: View,
    scratch: tuple[View, ...],
    gradient: View,
    tallies: View,
) -> None:
    scores, residuals = scratch[SCORES], scratch[RESIDUALS]
    _sparse_scores(source, functions, first, n_rows, weights, scratch)
    add_residuals(scores, scratch[FACTS], n_rows, residuals, tallies, False)
    if anchor.rows:
        _sparse_scores(source, functions, first, n_rows, anchor, scratch)
        add_residuals(scores, scratch[FACTS], n_rows, residuals, tallies, True)
    call_address(functions[SUMS], source, first, n_rows, residuals, gradient, scratch[SPARE])
