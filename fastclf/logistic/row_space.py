"""With more columns than rows and a ridge penalty, the optimum is a combination of the rows.

So write the centred rows as Z = L Q', where Q has orthonormal columns, and fit the few columns of L. The
penalty is the same on their coefficients as on Q times those. Z's columns are in the penalty's scales.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dpstrf

from fastclf.arrays import Array
from fastclf.kernels.folding import folded
from fastclf.kernels.row_products import RowProductAreas, RowProducts, add_row_products
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import step_work
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.solution import Solution
from fastclf.machinery import target
from fastclf.machinery.parts import part_count, zeroed_parts
from fastclf.machinery.records import scratch
from fastclf.machinery.threads import CALL_WORK
from fastclf.rows.arrays import ArrayRows, source_of
from fastclf.rows.base import readable
from fastclf.rows.segments import Dense
from fastclf.schema import Columns

# The columns in each product, whose tile should stay in cache.
_STRETCH = 128
# A Gram matrix holds half the digits that the rows do. A direction that needs more is left to a QR.
_LEAST_PIVOT, _ROUNDING = 1e-8, 1e-14
# With fewer columns for each row, the smaller fit would save too little.
_LEAST_WIDTH = 1.5
# Sparse rows are written out, if they have no more cells than this.
_MOST_COPIED = 2**22
# In the flops of a pass: the Gram matrix for each cell and row, and its factor for each cubed row.
_GRAM_WORK, _PIVOTING_WORK = 3, 8
# Times the usual variance. More would cost the Gram matrix half of the digits that it may lose.
_FAR_SPREAD = _LEAST_PIVOT**-0.5

Expand = Callable[[Array], Array]


class RowSpace(NamedTuple):
    """`data` has the columns of L, and then those that are `kept` as they are. All are centred and scaled."""

    data: Prepared
    # Multiplies by Q'.
    expand: Expand
    kept: Array
    centre: Array
    scales: Array | float

    def lifted(self, solution: Solution, data: Prepared) -> Solution:
        """On the columns of the `data` that this is the row space of."""
        theta, centre = solution.theta, solution.data.layout.centre
        both, rank = np.vstack([theta[:, 1:], centre]), len(centre) - len(self.kept)
        expanded = self.expand(both[:, :rank])
        expanded[:, self.kept] = both[:, rank:]
        coef = expanded[:-1] / self.scales * data.is_free[1:]
        data = data.in_double().centred_at(self.centre + expanded[-1] * self.scales)
        return solution.on(data, np.column_stack([theta[:, 0], coef]))


def row_space_cost(data: Prepared) -> float:
    """In the steps that it takes to earn that back. The rows must be in memory, and are multiplied whole."""
    segment, n_rows = data.layout.segment, data.n_rows
    is_at_hand = segment.reads_every_cell or (
        not segment.level_spans and n_rows * segment.n_columns <= _MOST_COPIED
    )
    if data.rows.reading_work or not is_at_hand or segment.n_columns < _LEAST_WIDTH * n_rows:
        return math.inf
    square = replace(data.layout, real=np.float64, segment=Dense(n_rows))
    reduced = replace(data, layout=square, spread=data.spread[: 1 + n_rows])
    work, reduced_work = step_work(data, data.pass_work), step_work(reduced, reduced.pass_work)
    # Where steps would be no cheaper, a hard fit still gains a smaller Hessian.
    return (
        n_rows**2
        * (_GRAM_WORK * segment.n_columns + _PIVOTING_WORK * n_rows)
        / max(work - reduced_work, work / 100)
    )


def row_space(data: Prepared, penalty: Penalty) -> RowSpace:
    (batch,) = data.rows.mixed(None)
    # A few rows with no weight only widen the space, which costs less than a copy of the others.
    if 2 * np.count_nonzero(batch.weights) < len(batch.weights):
        batch = batch.take(np.flatnonzero(batch.weights))
    array = batch.rows.free_array()
    array = readable(array if type(array) is np.ndarray else batch.rows.dense(), np.float64)
    kept, rest = _far_columns(data, penalty), penalty
    if len(kept):
        rest = penalty._replace(
            scales=np.where(np.isin(np.arange(array.shape[1]), kept), np.inf, penalty.scales)
        )
    factor, expand, centre = _by_gram(array, data, rest) or _by_rotation(array, data.layout.centre, rest)
    factor = np.hstack([factor, (array[:, kept] - centre[kept]) / penalty.on_columns(kept).scales])
    rows = replace(batch, columns=Columns(factor.shape[1]), rows=ArrayRows(factor))
    segment, spread = Dense(factor.shape[1]), np.append(1, np.mean(factor * factor, axis=0))
    layout = replace(data.layout, centre=np.zeros(factor.shape[1]), real=np.float64, segment=segment)
    is_free = np.append(data.is_free[0], spread[1:] > 0)
    return RowSpace(
        Prepared(rows, layout, data.counts, data.unit, spread, is_free), expand, kept, centre, penalty.scales
    )


def _far_columns(data: Prepared, penalty: Penalty) -> Array:
    """Mixed with others, a column with a code such as 1e9 would cost them their digits."""
    spreads = data.spread[1:] / penalty.scales**2
    if not spreads.max() > _FAR_SPREAD * spreads.min(where=spreads > 0, initial=np.inf):
        return np.empty(0, np.intp)
    (far,) = np.nonzero(spreads > _FAR_SPREAD * np.median(spreads[spreads > 0]))
    return np.sort(far[np.argsort(-spreads[far], kind="stable")[: data.n_rows]])


def _by_gram(array: Array, data: Prepared, penalty: Penalty) -> tuple[Array, Expand, Array] | None:
    """L L' = Z Z'. Pivoting takes the farthest rows first, and so shows the rank."""
    gram, n_rows, is_centred = (
        row_products(array, data.layout.centre, penalty.scales, data.layout.n_jobs),
        len(array),
        data.is_free[0],
    )
    if is_centred:
        # About their exact mean, the rows span one direction fewer.
        means = gram.mean(axis=0)
        gram -= means
        gram -= (means - means.mean())[:, None]
    largest = gram.diagonal().max()
    packed, order, rank, _ = dpstrf(gram.T, tol=_ROUNDING * largest, lower=True, overwrite_a=True)
    lower, order = np.tril(packed[:, :rank]), order - 1
    # Repeated rows cannot be told from those that differ below the rounding. A penalty may make that moot.
    is_complete = rank >= n_rows - is_centred or _ROUNDING * largest < _LEAST_PIVOT * penalty.l2
    rank = min(rank, n_rows - is_centred)
    if not (rank and is_complete and lower[rank - 1, rank - 1] ** 2 > _LEAST_PIVOT * largest):
        return None

    def expand(coef: Array) -> Array:
        shares = np.zeros((len(coef), n_rows))
        shares[:, order[:rank]] = solve_triangular(
            lower[:rank, :rank], coef.T, trans="T", lower=True, check_finite=False
        ).T
        return _combined(shares - is_centred * shares.mean(axis=1, keepdims=True), array) / penalty.scales

    centre = _combined(np.full((1, n_rows), 1 / n_rows), array)[0] if is_centred else data.layout.centre
    return lower[np.argsort(order), :rank], expand, centre


def _by_rotation(array: Array, centre: Array, penalty: Penalty) -> tuple[Array, Expand, Array]:
    basis, upper = qr(
        ((array - centre) / penalty.scales).T, overwrite_a=True, mode="economic", check_finite=False
    )
    turn, upper, order = qr(upper, pivoting=True, check_finite=False)
    return np.ascontiguousarray(upper.T[np.argsort(order)]), lambda coef: coef @ turn.T @ basis.T, centre


def _combined(shares: Array, array: Array) -> Array:
    """shares @ array, a stretch at a time, since NumPy would convert an array of another dtype whole."""
    step = array.shape[1] if array.dtype == np.float64 else _STRETCH
    return np.hstack([shares @ array[:, start : start + step] for start in range(0, array.shape[1], step)])


def row_products(array: Array, centre: Array, scales: Array | float, n_jobs: int | None) -> Array:
    """Z Z', where Z is the array less the centre, over the scales."""
    factors = 1 / scales if isinstance(scales, np.ndarray) else np.empty(0)
    n_rows, starts = len(array), np.arange(0, array.shape[1], _STRETCH)
    sources = np.concatenate([source_of(array[:, start : start + _STRETCH], np.float64) for start in starts])
    stretch_work = 2 * n_rows * n_rows * _STRETCH
    n_parts = part_count(len(starts) * stretch_work, 8 * n_rows * n_rows, array.nbytes)
    sums = zeroed_parts(n_parts, n_rows, target.padded(n_rows, 8))
    areas = RowProductAreas(staging=(n_rows, _STRETCH), columns=(_STRETCH, target.staggered(n_rows, 8)))
    step = n_parts * (CALL_WORK // (n_parts * stretch_work) + 1)
    for first in range(0, len(starts), step):
        some = slice(first, first + step)
        given = RowProducts(
            sources=sources[some],
            starts=starts[some],
            centre=centre,
            factors=factors,
            n_rows=n_rows,
            n_parts=n_parts,
            sums=sums,
        )
        work = len(starts[some]) * stretch_work
        add_row_products.run(scratch(np.float64, areas), given, n_tasks=n_parts, work=work, n_jobs=n_jobs)
    return np.asarray(folded(sums, np.zeros((1, n_rows)), 1.0, n_jobs)[0])
