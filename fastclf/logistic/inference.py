"""Standard errors and tests for an unpenalised fit, from the Hessian at its optimum."""

from dataclasses import dataclass

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.linalg import inverse_cholesky
from fastclf.logistic.features import with_references
from fastclf.logistic.passes import Request
from fastclf.logistic.penalty import NO_PENALTY
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.problem import Problem
from fastclf.logistic.redundancy import MOST_COLUMNS, mapped, prepare
from fastclf.logistic.sandwich import gradient_scatter, has_whole_weights
from fastclf.logistic.solution import Limits, Outcome
from fastclf.logistic.solver import solve
from fastclf.logistic.state import LogisticState
from fastclf.rows.labelled import Batch, Dataset

MOST_COEFFICIENTS = 10_000
# The standard normal's 97.5th percentile.
_Z_95 = 1.959963984540054
_COV_NAMES = {"model": "from the model (inverse Hessian)", "robust": "robust (sandwich)"}


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The coefficients of an unpenalised fit, with their standard errors and tests.

    Arrays are (1 + d,), the intercept first. With K > 2 classes they are (K - 1, 1 + d): each against
    the first class.

    A column that is constant, or follows from earlier ones, is false in `identified`: its coefficient is 0
    and its statistics are NaN. `cov` says which standard errors these are, "model" or "robust".
    """

    names: tuple[str, ...]
    classes: Array
    coef: Array
    std_err: Array
    identified: Array
    deviance: float
    null_deviance: float
    aic: float
    cov: str

    @property
    def z(self) -> Array:
        return np.asarray(self.coef / self.std_err)

    @property
    def p_value(self) -> Array:
        from scipy.special import ndtr

        return np.asarray(2 * ndtr(-np.abs(self.z)))

    @property
    def conf_int(self) -> Array:
        """The 95% interval, with the low and the high end on the last axis."""
        return np.asarray(self.coef[..., None] + self.std_err[..., None] * [-_Z_95, _Z_95])

    def __repr__(self) -> str:
        width, first = max(map(len, self.names)), self.classes.tolist()[0]
        titles = "coef", "std err", "z", "p", "[2.5%", "97.5%]"
        header = " " * width + "".join(f"{title:>13}" for title in titles)
        columns = [self.coef, self.std_err, self.z, self.p_value, *np.moveaxis(self.conf_int, -1, 0)]
        blocks = np.stack(columns, axis=-1).reshape(-1, len(self.names), len(titles))
        lines = []
        for label, block in zip(self.classes.tolist()[1:], blocks, strict=True):
            lines += [f"Log-odds of {label!r} against {first!r}", header]
            for name, is_identified, row in zip(self.names, self.identified, block, strict=True):
                cells = (
                    "".join(f"{cell:>13.5g}" for cell in row) if is_identified else f"{'not identified':>26}"
                )
                lines.append(f"{name:<{width}}{cells}")
            lines.append("")
        lines.append(
            f"Deviance {self.deviance:.2f}, null deviance {self.null_deviance:.2f}, AIC {self.aic:.2f}"
        )
        return "\n".join([*lines, f"Standard errors: {_COV_NAMES[self.cov]}"])


def _has_unseen_levels(batch: Batch) -> bool:
    return any(
        weights[-1].any()
        for weights in batch.rows.level_weights(batch.weights, batch.codes, len(batch.classes), 1)
    )


def _has_optimum(data: Prepared, theta: Array) -> bool:
    return solve(data, NO_PENALTY, theta, Limits(1e-4, 1000)).outcome is Outcome.CONVERGED


@serial_blas
@np.errstate(all="ignore")
def summarise(state: LogisticState, rows: Dataset, problem: Problem, cov: str) -> Summary:
    if cov not in ("auto", *_COV_NAMES):
        raise ValueError(f'cov is {cov!r}; pass "auto", "model" or "robust"')
    n_logits, d = state.coef.shape
    if d > MOST_COLUMNS or n_logits * (1 + d) > MOST_COEFFICIENTS:
        raise ValueError(
            f"summary takes at most {MOST_COLUMNS:,} columns and {MOST_COEFFICIENTS:,} coefficients; "
            "fit fewer columns"
        )
    if len(state.columns.levels) and rows.total(_has_unseen_levels):
        raise ValueError(
            "X has levels that the fit never saw; pass summary the rows and weights that fit was given"
        )
    data, _, design = prepare(with_references(rows, problem.fit_intercept), problem)
    assert design is not None
    # Where the fit left its centre, rows with a far code cost the Hessian no digits.
    centre = np.linalg.solve(design.unrotating, state.centre) * problem.fit_intercept
    data = data.in_double().centred_at(centre)
    if not np.array_equal(data.layout.classes, state.classes):
        raise ValueError(
            "y has other classes than the model; pass summary the rows and weights that fit was given"
        )
    slopes, intercept = mapped(state.coef, state.intercept, design.to_solver)
    theta = np.column_stack([intercept + slopes @ data.layout.centre, slopes])
    point = data.evaluate(theta, NO_PENALTY, Request(data.layout.whole_kind))

    # Holding the first class's logit at zero makes the others its contrasts.
    is_fitted = np.tile(data.is_free, (n_logits, 1))
    is_fitted[0] &= n_logits == 1
    (fitted,) = np.nonzero(is_fitted.ravel())
    factor = inverse_cholesky(point.curvature.sums[0][np.ix_(fitted, fitted)] * data.unit)
    decrement = (
        np.inf if factor is None else data.unit * np.sum((factor @ point.gradient.ravel()[fitted]) ** 2)
    )
    if factor is None or decrement > 1e-4 * point.loss or not _has_optimum(data, theta):
        raise ValueError(
            "the model is not at a finite optimum of these rows; pass summary the rows and weights that "
            "fit was given, and if some are separable, drop the columns that separate them"
        )
    roots = np.zeros((len(fitted), n_logits, 1 + d))
    roots[:, is_fitted] = factor
    roots[:, :, 0] -= roots[:, :, 1:] @ data.layout.centre
    roots = roots @ design.to_user
    has_counts = cov != "robust" and has_whole_weights(rows)
    if cov == "auto":
        cov = "model" if has_counts and problem.class_weight is None else "robust"
    # The covariance is roots' middle roots, and for the model the middle is the identity.
    middle_roots = roots
    if cov == "robust":
        scaled = factor * data.unit
        middle = scaled @ gradient_scatter(data, theta, is_fitted, has_counts) @ scaled.T
        middle_roots = np.tensordot(middle, roots, 1)
    std_err = np.where(design.identified, np.sqrt(np.einsum("ikj,ikj->kj", roots, middle_roots)), np.nan)

    coef = np.column_stack([intercept, slopes]) @ design.to_user + 0.0
    coef, std_err = (coef[0], std_err[0]) if n_logits == 1 else (coef[1:] - coef[0], std_err[1:])
    deviance, null_deviance = (2 * data.unit * loss for loss in (point.loss, data.value_at_start()))
    names = ("(intercept)", *state.columns.feature_names())
    aic = deviance + 2 * len(fitted)
    return Summary(names, state.classes, coef, std_err, design.identified, deviance, null_deviance, aic, cov)
