"""Corrections that turn the score of a filled-in row into that of its observed columns alone.

Let x be the centred row with zeros in its m holes M, P a class's precision matrix, and
g = (P (x - mean))[M]. Integrating the Gaussian over the holes adds to its log-density

    [ g' P[M, M]^-1 g - log det P[M, M] + m log 2 pi ] / 2.

Where columns are redundant, the others determine some of the holes. Those are filled in, and the
integral is over the rest. A column that stands in for a hole has its own unit, so the density
gains a Jacobian, and is then that of the first observed columns that are independent.

The correction cancels what the zeros added. Where columns nearly determine one another, that loses too many
digits, and the row's scores are left as NaN.
"""

import math

from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.simd import lanes, load, select, store
from fastclf.machinery.views import View, as_integers, at

_LOG_2PI = math.log(2 * math.pi)
# A pivot this small beside the original entry is what rounding left of zero.
NEGLIGIBLE = 1e-7
# Cancelling by more than this factor leaves fewer than five digits.
_MOST_CANCELLED = 1e11


def marginal_shape(n_columns: int) -> tuple[int, int]:
    return 3 * n_columns + 4, n_columns + 1


@routine
def fill_holes(tile: View, height: int, n_rows: int, filled: View) -> None:
    for j in range(height):
        for i in range(0, n_rows, lanes(tile)):
            cells = load(tile, j, i, 1)
            store(filled, j, i, select(cells == cells, cells, 0.0))


@routine
def marginalise_diagonal(scores: View, terms: View, tile: View, n_rows: int, work: View) -> None:
    """terms (K, d) is what each class's score must gain for a hole in each column."""
    for k in range(scores.rows):
        for i in range(0, n_rows, 2 * lanes(tile)):
            score = load(scores, k, i, 2)
            for j in range(terms.stride):
                cells = load(tile, 1 + j, i, 2)
                score = select(cells == cells, score, score + terms[k, j])
            store(scores, k, i, score)


@inline
def gather_system(matrix: View, x: View, holes: View, m: int, system: View) -> None:
    """system[:m] = [matrix[M, M] | (matrix x)[M]]"""
    for a in range(m):
        row, total = at(matrix, holes[a], 0), 0.0
        for j in range(matrix.stride):
            total += row[j] * x[j]
        system[a, m] = total
        for b in range(m):
            system[a, b] = row[holes[b]]


@routine
def _solve_redundancies(
    redundancy: View, x: View, holes: View, m: int, system: View, is_free: View
) -> tuple[bool, float]:
    """Reduce the system until a determined hole a is -system[a, m] - sum of system[a, f] (free hole f).

    Gives whether any hole is determined, and the log determinant of those holes' part of the system.
    """
    gather_system(redundancy, x, holes, m, system)
    has_determined, log_det = False, 0.0
    for a in range(m):
        pivot = system[a, a]
        is_free[a] = not pivot > NEGLIGIBLE * redundancy[holes[a], holes[a]]
        if is_free[a]:
            continue
        has_determined, log_det = True, log_det + math.log(pivot)
        for b in range(m + 1):
            system[a, b] /= pivot
        for other in range(m):
            factor = system[other, a] if other != a else 0.0
            for b in range(m + 1):
                system[other, b] -= factor * system[a, b]
    return has_determined, log_det


@inline
def _with_spares(holes: View, m: int, spares: View, tile: View, row: int) -> int:
    """List the row's observed spare columns after its holes, last first. Gives the list's length."""
    for j in range(spares.stride - 1, -1, -1):
        if spares[j] and not math.isnan(tile[1 + j, row]):
            holes[m] = j
            m += 1
    return m


@routine
def _substitute(solved: View, is_free: View, m: int, system: View, g: View) -> float:
    """Put the determined holes into g, in terms of the free ones. Gives the change in squared distance."""
    change = 0.0
    for a in range(m):
        if not is_free[a]:
            value = -solved[a, m]
            change += value * (2.0 * g[a] + value * system[a, a])
            for b in range(m):
                g[b] += value * system[a, b]
    for a in range(m):
        for f in range(m):
            if is_free[f] and not is_free[a]:
                g[f] -= solved[a, f] * g[a]
    return change


@routine
def _factor(system: View, solved: View, is_free: View, m: int, has_determined: bool, lower: View) -> float:
    """lower = the free holes' precision as L D L', with 1 / D on the diagonal. Gives log det(D / 2 pi)."""
    for a in range(m):
        for b in range(m):
            lower[a, b] = system[a, b]
    for a in range(m if has_determined else 0):
        for f in range(m):
            if is_free[f] and not is_free[a]:
                for b in range(m):
                    lower[f, b] -= solved[a, f] * lower[a, b]
                for b in range(m):
                    lower[b, f] -= solved[a, f] * lower[b, a]
    log_det = 0.0
    for a in range(m):
        inverse = 1.0 / lower[a, a] if is_free[a] else 0.0
        inverse = math.nan if abs(inverse * system[a, a]) > _MOST_CANCELLED else inverse
        log_det -= math.log(inverse) + _LOG_2PI if is_free[a] else 0.0
        lower[a, a] = inverse
        for b in range(a + 1, m):
            lower[b, a] = lower[a, b] * inverse
            for c in range(b, m):
                lower[b, c] -= lower[b, a] * lower[a, c]
    return log_det


@routine
def marginalise_full(scores: View, terms: View, tile: View, n_rows: int, work: View) -> None:
    """Integrate each row's holes out of its scores, under full covariances.

    terms stacks P mean for each class (K, d), the redundancies' normal matrix (d, d), a row that marks
    the spare columns, a row that starts with the Jacobian's constant, and one P or K.
    """
    d, n_classes = terms.stride, scores.rows
    redundancy, spares = at(terms, n_classes, 0), at(terms, n_classes + d, 0)
    jacobian_level, precisions = spares[1, 0], at(spares, 2, 0)
    x = at(work, 0, 0)
    g = at(work, 1, 0)
    holes = as_integers(at(work, 2, 0))
    is_free = as_integers(at(work, 3, 0))
    solved, system, lower = at(work, 4, 0), at(work, 4 + d, 0), at(work, 4 + 2 * d, 0)
    for i in range(n_rows):
        m = 0
        for j in range(d):
            cell = tile[1 + j, i]
            x[j], holes[m] = cell if cell == cell else 0.0, j
            m += cell != cell
        if m == 0:
            continue
        has_determined, _ = _solve_redundancies(redundancy, x, holes, m, solved, is_free)
        log_jacobian = log_det = 0.0
        if has_determined:
            n_listed = _with_spares(holes, m, spares, tile, i)
            has_determined, log_pivots = _solve_redundancies(
                redundancy, x, holes, n_listed, lower, as_integers(g)
            )
            log_jacobian = jacobian_level - log_pivots / 2
        for k in range(n_classes):
            if k * d < precisions.rows:
                gather_system(at(precisions, k * d, 0), x, holes, m, system)
                log_det = _factor(system, solved, is_free, m, has_determined, lower)
            for a in range(m):
                g[a] = system[a, m] - terms[k, holes[a]]
            explained = -_substitute(solved, is_free, m, system, g) if has_determined else 0.0
            for a in range(m):
                for b in range(a):
                    g[a] -= lower[a, b] * g[b]
                explained += g[a] * g[a] * lower[a, a]
            is_sound = abs(explained) < _MOST_CANCELLED
            scores[k, i] += (explained - log_det) / 2 + log_jacobian if is_sound else math.nan
