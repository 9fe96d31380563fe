"""One fused pass for the logistic loss, its gradient and, when asked, its Hessian.

A row adds weight h z z' to the Hessian, where z = (1, x - centre) and h = p (1 - p). That costs far more
than its gradient, and most rows add little. So a row is taken with a chance in proportion to weight h and
its leverage, and counts for that much more. The chances are summed and not drawn, which needs no seed.
"""

import math
from collections.abc import Callable
from functools import cache

from fastclf.kernels.gradients import (
    COLUMNS,
    FACTS,
    N_AREAS,
    ROWS,
    SCORES,
    SPARE,
    SQUARED_PRODUCT,
    STAGING,
    add_dense_gradient,
    add_sparse_gradient,
)
from fastclf.kernels.jit import inline, routine
from fastclf.kernels.launch import Kernel
from fastclf.kernels.products import add_gram, fill
from fastclf.kernels.reading import WIDTH, as_rows, call_address, fetch
from fastclf.kernels.residuals import CHANCE, LEVERAGE, SCALE, WEIGHT, read_labels
from fastclf.kernels.scores import measure_reach, moving_lines
from fastclf.kernels.simd import broadcast, fma, lane_sum, lanes, load, minimum, select, store
from fastclf.kernels.target import PANEL
from fastclf.kernels.views import View, address_of, at, lines_of, view_at

# Which matrices to sum. SHARED: one, with h summed over the classes. BLOCKS: one for each class.
# PAIRS: weight (p z)(p z)' for all classes side by side, whose blocks off the diagonal are the
# Hessian's, negated.
NONE, SHARED, BLOCKS, PAIRS = range(4)
PICKED, CHANCES = N_AREAS, N_AREAS + 1
# Smaller factors would make subnormal products, which are slow.
_NEGLIGIBLE = 1e-15


@inline
def _dense_leverage(
    source: View, functions: View, first: int, n_rows: int, gains: View, scratch: tuple[View, ...]
) -> None:
    measure_reach(
        at(scratch[FACTS], LEVERAGE, 0), at(gains, 0, 1), scratch[COLUMNS], gains.stride - 1, n_rows
    )


@inline
def _sparse_leverage(
    source: View, functions: View, first: int, n_rows: int, gains: View, scratch: tuple[View, ...]
) -> None:
    leverage = lines_of(scratch[FACTS], LEVERAGE, LEVERAGE + 1)
    call_address(
        functions[SQUARED_PRODUCT],
        source,
        first,
        n_rows,
        view_at(gains, address_of(gains), 1),
        leverage,
        scratch[SPARE],
    )


@inline
def _dense_row(source: View, first: int, i: int, centre: View, scratch: tuple[View, ...]) -> View:
    return at(scratch[ROWS], i, 0)


@inline
def _sparse_row(source: View, first: int, i: int, centre: View, scratch: tuple[View, ...]) -> View:
    as_rows(source, fetch(source, first + i, 1, scratch[STAGING]), 1, source[WIDTH], centre, scratch[ROWS])
    return scratch[ROWS]


@routine
def _weigh_rows(p: View, n_rows: int, threshold: float, is_paired: bool, facts: View) -> float:
    """Note each row's CHANCE, and the SCALE of its share of the product. Gives the chances' sum."""
    total = broadcast(p, 0.0, PANEL)
    for i in range(0, n_rows, PANEL * lanes(p)):
        h, weight = broadcast(p, 0.0, PANEL), load(facts, WEIGHT, i, PANEL)
        for k in range(p.rows):
            h = fma(load(p, k, i, PANEL), 1.0 - load(p, k, i, PANEL), h)
        chance = broadcast(p, 1.0, PANEL)
        if threshold:
            chance = minimum(weight * h * (0.5 + load(facts, LEVERAGE, i, PANEL)) * (1.0 / threshold), chance)
        chance = select(weight * h > 0.0, chance, 0.0)
        store(facts, CHANCE, i, chance)
        store(facts, SCALE, i, weight if is_paired else weight * h)
        total += chance
    return lane_sum(total)  # type: ignore[no-any-return]


@inline
def _next_pick(chances: View, start: int, stop: int, owed: View) -> int:
    """The next row at which the running sum of chances, kept in `owed`, passes a whole number."""
    total = owed[0]
    for i in range(start, stop):
        total += chances[i]
        if total > 0.5 and chances[i]:
            owed[0] = total - 1.0
            return i
    owed[0] = total
    return stop


@routine
def _write_scaled(line: View, row: View, n_columns: int, p: View, i: int, root: float) -> None:
    """line = root (p[0] z, p[1] z, ...), or root z if p has no lines. It may write two registers beyond."""
    for k in range(max(1, p.rows)):
        factor = root if not p.rows else root * p[k, i] if p[k, i] > _NEGLIGIBLE else 0.0
        part = at(line, 0, k * (1 + n_columns))
        part[0] = factor
        for j in range(0, n_columns, 2 * lanes(row)):
            store(part, 0, 1 + j, load(row, 0, j, 2) * factor)


@cache
def logistic_kernel(is_sparse: bool) -> Kernel:
    add_gradient: Callable[..., None] = add_sparse_gradient if is_sparse else add_dense_gradient
    measure_leverage = _sparse_leverage if is_sparse else _dense_leverage
    centred_row = _sparse_row if is_sparse else _dense_row

    @inline
    def add_curvature(
        source: View,
        first: int,
        n_rows: int,
        centre: View,
        kind: int,
        threshold: float,
        size: int,
        scratch: tuple[View, ...],
        matrices: View,
    ) -> None:
        p = moving_lines(scratch[SCORES])
        facts = scratch[FACTS]
        picked = scratch[PICKED]
        chances = scratch[CHANCES]
        n_matrices = p.rows if kind == BLOCKS else 1
        depth, factors = picked.rows // n_matrices, lines_of(p, 0, p.rows if kind == PAIRS else 0)
        for m in range(n_matrices):
            lines = lines_of(p, m, m + 1) if kind == BLOCKS else p
            owed = chances[0, m] + _weigh_rows(lines, n_rows, threshold, kind == PAIRS, facts)
            if owed <= 0.5:
                chances[0, m] = owed
                continue
            i = -1
            while True:
                i = _next_pick(at(facts, CHANCE, 0), i + 1, n_rows, at(chances, 0, m))
                if i == n_rows:
                    break
                root, filled = math.sqrt(facts[SCALE, i] / facts[CHANCE, i]), int(chances[1, m])
                row = centred_row(source, first, i, centre, scratch)
                _write_scaled(
                    at(picked, m * depth + filled, 0), row, size // max(1, factors.rows) - 1, factors, i, root
                )
                chances[1, m] = (filled + 1) % depth
                if filled + 1 == depth:
                    add_gram(at(matrices, m * size, 0), at(picked, m * depth, 0), size, depth)

    @Kernel
    def add_logistic(
        task: int,
        scratch: tuple[View, ...],
        source: View,
        functions: View,
        codes: View,
        row_weights: View,
        lookup: View,
        centre: View,
        weights: View,
        n_parts: int,
        kind: int,
        threshold: float,
        size: int,
        gains: View,
        tallies: View,
        gradients: View,
        matrices: View,
    ) -> None:
        """Add one part of the rows to that part's tallies, gradient and matrices.

        matrices is (parts, count, size, padded size).
        A row's leverage is the sum of gains[1 + j] x_j^2. A `threshold` of 0 takes every row.
        """
        tallies = at(tallies, task * tallies.rows // n_parts, 0)
        gradient = at(gradients, task * gradients.rows // n_parts, 0)
        n_matrices = matrices.rows // (n_parts * size)
        matrices = at(matrices, task * n_matrices * size, 0)
        chances = scratch[CHANCES]
        picked = scratch[PICKED]
        fill(chances, 2, chances.stride, 0.0)
        stop, tile_rows = (task + 1) * codes.stride // n_parts, scratch[FACTS].stride
        for first in range(task * codes.stride // n_parts, stop, tile_rows):
            n_rows, anchor = min(tile_rows, stop - first), lines_of(weights, 0, 0)
            read_labels(codes, row_weights, lookup, first, n_rows, scratch[FACTS])
            add_gradient(
                source,
                functions,
                first,
                n_rows,
                first + 2 * n_rows,
                centre,
                weights,
                anchor,
                scratch[:N_AREAS],
                gradient,
                tallies,
            )
            if kind != NONE:
                if threshold:
                    measure_leverage(source, functions, first, n_rows, gains, scratch)
                add_curvature(source, first, n_rows, centre, kind, threshold, size, scratch, matrices)
        for m in range(n_matrices):
            add_gram(
                at(matrices, m * size, 0),
                at(picked, m * picked.rows // n_matrices, 0),
                size,
                int(chances[1, m]),
            )

    return add_logistic
