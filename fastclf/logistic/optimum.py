"""`Optimum`: an unpenalised model on the rows that it was fitted on, checked, with its Hessian's factor."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.dependence import arithmetic_share
from fastclf.linalg import inverse_cholesky
from fastclf.logistic.limit import Separation, near_limit, separation_of
from fastclf.logistic.passes import Request
from fastclf.logistic.penalty import NO_PENALTY
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.problem import Problem
from fastclf.logistic.redundancy import Design, mapped, prepare
from fastclf.logistic.references import References
from fastclf.logistic.separation import FULL_PRECISION
from fastclf.logistic.state import LogisticState
from fastclf.rows.labelled import Dataset

# A model with more than this share of its loss left to gain was fitted on other rows.
_MOST_GAP = 5e-5
# A separable row that `separation_of` overlooked would leave more than this.
_MOST_LIMIT_GAP = 10 * FULL_PRECISION
# Well under 1, since the bound is on rows of average weight.
_SURE_CHANGE = 0.1
SAME_ROWS = "pass summary the rows and weights that fit was given"
ALL_SEPARATED = (
    "the first class is separable from the others, so there is no finite optimum and no coefficient has an "
    "estimate; drop the columns that separate it or, with three or more classes, its rows"
)


class Optimum(NamedTuple):
    """On the solver's columns. If some rows are separable, theta is close to its limit."""

    references: References
    design: Design
    data: Prepared
    point: Point
    separation: Separation | None
    # The entries of theta that the data determine, and W with W H W' = I for the Hessian H of those.
    is_fitted: Array
    factor: Array

    @property
    def decrement(self) -> float:
        """Twice the loss that a step of Newton's expects to gain."""
        return float(np.sum((self.factor @ self.point.gradient[self.is_fitted]) ** 2))

    @property
    def is_surely_finite(self) -> bool:
        """Whether the Hessian alone shows that no rows are separable, which saves a pass over every cell.

        If some are, Newton's step changes a score by 1 or more, or their curvature is lost in rounding.
        By Cauchy-Schwarz, no score's squared change exceeds `inflation` times the entries and the decrement.
        """
        data = self.data
        squares = data.n_rows * np.broadcast_to(data.spread, data.shape)[self.is_fitted]
        inflation = np.einsum("ij,ij,j", self.factor, self.factor, squares)
        rounding = arithmetic_share(data.n_rows) * data.n_rows
        return bool(inflation * (len(squares) * self.decrement + rounding) < _SURE_CHANGE**2)

    def contrasts(self, thetas: Array) -> Array:
        """From (..., logits, 1 + d) to the user's coefficients of each class against the first."""
        thetas = thetas.copy() if thetas.shape[-2] == 1 else thetas[..., 1:, :] - thetas[..., :1, :]
        thetas[..., 0] -= thetas[..., 1:] @ self.data.layout.centre
        return np.asarray(thetas @ self.design.to_user + 0.0)


def optimum_of(state: LogisticState, rows: Dataset, problem: Problem, references: References) -> Optimum:
    data, design, theta = _on_design(state, rows, problem, references)
    # Holding the first class's logit at zero makes the others its contrasts.
    is_free = np.tile(data.is_free, (len(theta), 1))
    is_free[0] &= len(theta) == 1
    request = Request(data.layout.whole_kind)
    model = data.evaluate(theta, NO_PENALTY, request)
    if model.separates:
        raise ValueError(ALL_SEPARATED)

    def checked(point: Point, separation: Separation | None, most_gap: float) -> Optimum | None:
        is_fitted = is_free & ~separation.is_held if separation else is_free
        factor = inverse_cholesky(point.curvature.sums[0][np.ix_(is_fitted.ravel(), is_fitted.ravel())])
        if factor is None:
            return None
        found = Optimum(references, design, data, point, separation, is_fitted, factor)
        return found if found.decrement <= 2 * most_gap * point.loss else None

    # With nothing separated, the table has the model's own coefficients.
    as_fitted = checked(model, None, _MOST_GAP)
    if as_fitted and as_fitted.is_surely_finite:
        return as_fitted

    def limit_from(start: Point, rounding: float) -> Optimum | None:
        point = near_limit(data, start, is_free)
        if point is None or abs(model.loss - point.loss) > _MOST_GAP * point.loss + rounding:
            return None
        whole = checked(point, None, _MOST_LIMIT_GAP)
        if whole and whole.is_surely_finite:
            return as_fitted
        if separation := separation_of(data, point, is_free):
            return checked(point, separation, _MOST_LIMIT_GAP)
        return as_fitted if whole and state.converged else None

    # A fit can follow separable rows so far that rounding spoils its other coefficients, and its loss.
    rounding = arithmetic_share(data.n_rows) * data.n_rows * data.size_of(theta) ** 0.5
    optimum = limit_from(model, 0.0) or limit_from(data.evaluate(data.start(), NO_PENALTY, request), rounding)
    if optimum is None:
        raise ValueError(
            f"the model is not at an optimum of these rows; {SAME_ROWS}. If that fit warned, raise max_iter, "
            "or drop the columns that it named"
        )
    return optimum


def _on_design(
    state: LogisticState, rows: Dataset, problem: Problem, references: References
) -> tuple[Prepared, Design, Array]:
    """The rows on the solver's columns, and the model's theta for them."""
    data, _, design = prepare(references.dropped_from(rows), problem)
    assert design is not None
    # Where the fit left its centre, rows with a far code cost the Hessian no digits.
    centre = np.linalg.solve(design.unrotating, state.centre * ~references.mask[1:]) * problem.fit_intercept
    data = data.in_double().centred_at(centre)
    if not np.array_equal(data.layout.classes, state.classes):
        raise ValueError(f"y has other classes than the model; {SAME_ROWS}")
    parameters = references.rebased(np.column_stack([state.intercept, state.coef]))
    slopes, intercept = mapped(parameters[:, 1:], parameters[:, 0], design.to_solver)
    return data, design, np.column_stack([intercept + slopes @ data.layout.centre, slopes])
