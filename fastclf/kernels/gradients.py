"""The logistic loss and gradient of a few consecutive rows, which the exact and mini-batch fits share.

`weights` are (lines, 1 + d) on centred rows and `gradient` is (lines, padded d). For sparse rows both are
stored a column to a line, and are not centred. `functions` are then the addresses of the matrix's functions.
"""

from fastclf.kernels.jit import inline, routine
from fastclf.kernels.products import add_product, fill
from fastclf.kernels.reading import as_columns, as_rows, call_address, fetch, upcoming
from fastclf.kernels.residuals import add_residuals
from fastclf.kernels.scores import linear_scores, moving_lines
from fastclf.kernels.views import View, at

# The areas that a logistic kernel's scratch starts with.
STAGING, COLUMNS, ROWS, SCORES, RESIDUALS, FACTS, SPARE = range(7)
N_AREAS = 7
PRODUCT, SUMS, SQUARED_PRODUCT = range(3)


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
    ahead, n_ahead = upcoming(source, following, n_rows)
    share = n_ahead // 3
    fill(columns, 1, n_rows, 1.0)
    as_columns(source, fetched, n_rows, n_columns, centre, at(columns, 1, 0), ahead, share)
    as_rows(source, fetched, n_rows, n_columns, centre, rows)
    linear_scores(scores, weights, columns, n_rows, ahead + share, share)
    add_residuals(scores, scratch[FACTS], n_rows, residuals, tallies, False)
    if anchor.rows:
        linear_scores(scores, anchor, columns, n_rows, 0, 0)
        add_residuals(scores, scratch[FACTS], n_rows, residuals, tallies, True)
    add_product(gradient, residuals, rows, residuals.rows, n_columns, n_rows, ahead + 2 * share, share)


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
