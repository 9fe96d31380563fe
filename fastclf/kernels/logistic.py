"""One fused pass for the logistic loss, its gradient and, when asked, its Hessian.

A row adds weight h z z' to the Hessian, where z = (1, x - centre) and h = p (1 - p). That costs far more
than its gradient, and most rows add little. So a row is taken with a chance in proportion to weight h and
its leverage, and counts for that much more. The chances are summed and not drawn, which needs no seed.
"""

import math
from collections.abc import Callable
from functools import cache

from fastclf.kernels.centring import as_rows
from fastclf.kernels.gradients import (
    COLUMNS,
    FACTS,
    N_AREAS,
    RESIDUALS,
    ROWS,
    SCORES,
    SPARE,
    SQUARED_PRODUCT,
    STAGING,
    add_dense_gradient,
    add_slopes,
    add_sparse_gradient,
    tiles_made,
)
from fastclf.kernels.products import add_centred_squares, add_gram, fill
from fastclf.kernels.reading import WIDTH, call_address, fetch
from fastclf.kernels.residuals import CHANCE, LEVERAGE, SCALE, WEIGHT, read_labels
from fastclf.kernels.scores import measure_reach, moving_lines
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.simd import any_lane, broadcast, fma, lane_sum, lanes, load, minimum, select, store
from fastclf.machinery.views import View, as_integers, at, lines_of, reshaped

# Which matrices to sum. SHARED: one, with h summed over the classes. BLOCKS: one for each class.
# PAIRS: weight (p z)(p z)' for all classes side by side, whose blocks off the diagonal are the
# Hessian's, negated.
NONE, SHARED, BLOCKS, PAIRS = range(4)
PICKED, PICKS, CHANCES = range(N_AREAS, N_AREAS + 3)
# Lines of the chances, for each matrix: their sum less the rows taken, and the rows waiting in its tile.
OWED, FILLED = range(2)
# Smaller factors would make subnormal products, which are slow.
_NEGLIGIBLE = 1e-15


@inline
def _dense_leverage(
    source: View, functions: View, first: int, n_rows: int, gains: View, scratch: tuple[View, ...]
) -> None:
    leverage, (_, has_columns) = at(scratch[FACTS], LEVERAGE, 0), tiles_made(source, scratch)
    if has_columns:
        measure_reach(leverage, at(gains, 0, 1), scratch[COLUMNS], gains.stride - 1, n_rows)
    else:
        fill(leverage, 1, n_rows, 0.0)
        add_centred_squares(leverage, at(gains, 0, 1), scratch[ROWS], n_rows, gains.stride - 1, None, 0, 0)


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
        reshaped(gains, gains.stride, 1),
        leverage,
        scratch[SPARE],
    )


@inline
def _dense_row(source: View, first: int, i: int, centre: View, scratch: tuple[View, ...]) -> View:
    row, columns = at(scratch[ROWS], i, 0), scratch[COLUMNS]
    has_rows, _ = tiles_made(source, scratch)
    if not has_rows:
        for j in range(scratch[STAGING].stride):
            row[j] = columns[1 + j, i]
    return row


@inline
def _sparse_row(source: View, first: int, i: int, centre: View, scratch: tuple[View, ...]) -> View:
    fetched = fetch(source, first + i, 1, scratch[STAGING])
    as_rows(source, fetched, 1, source[WIDTH], centre, scratch[ROWS])
    return scratch[ROWS]


@routine
def _weigh_rows(p: View, n_rows: int, threshold: float, is_paired: bool, facts: View) -> float:
    """Note each row's CHANCE, and the SCALE of its line if it is taken. Gives the chances' sum."""
    total = broadcast(p, 0.0, 2)
    for i in range(0, n_rows, 2 * lanes(p)):
        h, weight = broadcast(p, 0.0, 2), load(facts, WEIGHT, i, 2)
        for k in range(p.rows):
            h = fma(load(p, k, i, 2), 1.0 - load(p, k, i, 2), h)
        chance = broadcast(p, 1.0, 2)
        if threshold:
            chance = minimum(weight * h * (0.5 + load(facts, LEVERAGE, i, 2)) * (1.0 / threshold), chance)
        chance = select(weight * h > 0.0, chance, 0.0)
        store(facts, CHANCE, i, chance)
        store(facts, SCALE, i, weight if is_paired else weight * h)
        total += chance
    return lane_sum(total)  # type: ignore[no-any-return]


@routine
def _pick(facts: View, n_rows: int, owed: float, picks: View) -> int:
    """List the rows at which the running sum of chances, which starts at `owed`, passes a half."""
    count, span = 0, 2 * lanes(facts)
    for start in range(0, n_rows, span):
        chances = load(facts, CHANCE, start, 2)
        after, before = owed + lane_sum(chances), count
        if not any_lane(chances != 1.0):
            for i in range(span):
                picks[count + i] = start + i
            count += span
        elif after > 0.5:
            for i in range(start, start + span):
                owed += facts[CHANCE, i]
                picks[count] = i
                count += (owed - 0.5 > count - before) & (facts[CHANCE, i] > 0.0)
        owed = after - (count - before)
    return count


@inline
def _write_scaled(line: View, row: View, n_columns: int, p: View, i: int, root: float) -> None:
    """line = root (p[0] z, p[1] z, ...), or root z if p has no lines. It may write two registers beyond."""
    for k in range(max(1, p.rows)):
        factor = root if not p.rows else root * p[k, i] if p[k, i] > _NEGLIGIBLE else 0.0
        part, j = at(line, 0, k * (1 + n_columns)), 0
        part[0] = factor
        while j < n_columns:
            store(part, 0, 1 + j, load(row, 0, j, 2) * factor)
            j += 2 * lanes(row)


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
        picks, n_columns = as_integers(scratch[PICKS]), scratch[STAGING].stride
        for m in range(n_matrices):
            lines = lines_of(p, m, m + 1) if kind == BLOCKS else p
            owed = chances[OWED, m] + _weigh_rows(lines, n_rows, threshold, kind == PAIRS, facts)
            count = _pick(facts, n_rows, chances[OWED, m], picks) if owed > 0.5 else 0
            tile, filled = at(picked, m * depth, 0), int(chances[FILLED, m])
            for pick in range(count):
                i = picks[pick]
                row = centred_row(source, first, i, centre, scratch)
                root = math.sqrt(facts[SCALE, i] / facts[CHANCE, i])
                _write_scaled(at(tile, filled, 0), row, n_columns, factors, i, root)
                filled += 1
                if filled == depth:
                    add_gram(at(matrices, m * size, 0), tile, size, depth, 0, 0)
                    filled = 0
            chances[OWED, m], chances[FILLED, m] = owed - count, filled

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
        tallies, gradient = part_of(tallies, task, n_parts), part_of(gradients, task, n_parts)
        matrices = part_of(matrices, task, n_parts)
        n_matrices = scratch[RESIDUALS].rows if kind == BLOCKS else int(kind != NONE)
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
            tile = part_of(picked, m, n_matrices)
            add_gram(at(matrices, m * size, 0), tile, size, int(chances[FILLED, m]), 0, 0)

    return add_logistic


@Kernel
def collect_parts(
    task: int,
    scratch: tuple[View],
    tallies: View,
    gradients: View,
    n_parts: int,
    centre: View,
    is_sparse: bool,
    tally: View,
    slopes: View,
) -> None:
    """Add the parts of `add_logistic` to tally (lines, N_TALLIES) and slopes (lines, 1 + d)."""
    for part in range(n_parts):
        own = part_of(tallies, part, n_parts)
        add_slopes(slopes, part_of(gradients, part, n_parts), own, centre, is_sparse, 1.0)
        for cell in range(tally.rows * tally.stride):
            tally[cell] += own[cell]
