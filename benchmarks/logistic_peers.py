"""Other libraries' logistic solvers, set to scikit-learn's objective. One not installed is left out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.linear_model import LogisticRegression

from benchmarks import peers
from benchmarks.workloads import CONTAINERS, Workload, generate

if TYPE_CHECKING:
    from benchmarks.logistic_jobs import Problem

TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-9)
# saga's tolerance is on its step, which says little about the gap, so it is given epochs instead.
SAGA_EPOCHS = (2, 6, 20, 60, 200, 1000, 5000, 25_000)
MAX_ITER = 10_000


class Solver(NamedTuple):
    """`fit(setting)` returns a fitted model, and `ladder` holds its settings from loose to tight."""

    fit: Callable[[float], Any]
    ladder: Sequence[float] = TOLERANCES
    interruptible: bool = True


def solvers(problem: Problem) -> dict[str, Solver]:
    """Each suitable solver. The likeliest winner is first, since its time cuts the others short."""
    data, ridge = problem.data, problem.l1_ratio == 0
    rows, columns = data.values.shape
    classes = len(data.class_counts)
    binary, plain = classes == 2, data.weights is None
    unknowns = columns * (1 if binary else classes)

    found = {}
    if ridge:
        # Past this cost a single Hessian takes longer than the other solvers' whole fits.
        hessian_flops = rows * unknowns**2 + unknowns**3 / 3
        names = ["lbfgs", "newton-cg"] + ["newton-cholesky"] * (hessian_flops < 1e11)
        if peers.installed("sklearnex") and not data.sparse and plain:
            found["oneDAL"] = Solver(partial(_fit, partial(peers.onedal_logistic, problem.options), problem))
        found |= {name: Solver(partial(_fit, LogisticRegression, problem, solver=name)) for name in names}
        if columns > rows or classes > 10:
            found = {"newton-cg": found["newton-cg"]} | found
        elif hessian_flops < 2e10:
            found = {"newton-cholesky": found["newton-cholesky"]} | found
    # skglm takes no weights and has no multinomial loss. It compiles for longer than a whole tiny run.
    if not ridge and binary and plain and not problem.options.tiny and peers.installed("skglm"):
        found |= skglm_solvers(problem)
    if binary and (problem.l1_ratio == 1 or (ridge and data.sparse)):
        # liblinear penalises the intercept, which scaling makes negligible.
        settings = {"solver": "liblinear", "intercept_scaling": 10, "random_state": 0}
        liblinear = partial(_fit, LogisticRegression, problem, **settings)
        found["liblinear"] = Solver(liblinear, interruptible=False)
    if binary and columns <= 5000 and peers.installed("glum"):
        found["glum"] = _glum(problem)
    if not ridge:
        found["saga"] = Solver(partial(_saga, problem), SAGA_EPOCHS, interruptible=False)
    return found


def skglm_solvers(problem: Problem) -> dict[str, Solver]:
    """skglm's proximal Newton solver. It reads columns, so a copy in Fortran order may repay its time."""
    data = problem.data
    if data.sparse:
        layouts = {"skglm": scipy.sparse.csc_matrix}
    elif data.container == "C":
        layouts = {"skglm": np.ascontiguousarray, "skglm with a copy": CONTAINERS["Fortran"]}
    else:
        layouts = {"skglm": np.asfortranarray}
    # Its loss is a mean over the rows.
    alpha = 1 / (problem.C * problem.total_weight)

    def fit(layout: Callable[[Any], Any], tol: float) -> Any:
        return _skglm(alpha, problem.l1_ratio, tol).fit(layout(data.X), data.y)

    for layout in layouts.values():
        _compile_skglm(layout)
    # Numba turns an interrupt that strikes while it reads a call's arguments into other errors.
    return {name: Solver(partial(fit, layout), interruptible=False) for name, layout in layouts.items()}


def _skglm(alpha: float, l1_ratio: float, tol: float) -> Any:
    from skglm import SparseLogisticRegression

    return SparseLogisticRegression(alpha, l1_ratio, tol=tol, max_iter=MAX_ITER)


@cache
def _compile_skglm(layout: Callable[[Any], Any]) -> None:
    data = generate.__wrapped__(Workload(100, 3, 2))  # Uncached, so that the large workload stays.
    _skglm(1e-3, 0.5, 1e-4).fit(layout(data.values), data.y)


def _fit(make: Callable[..., Any], problem: Problem, tol: float, **settings: Any) -> Any:
    data, settings = problem.data, {"max_iter": MAX_ITER} | problem.penalty | settings
    return make(tol=tol, **settings).fit(data.X, data.y, data.weights)


def _saga(problem: Problem, epochs: float) -> Any:
    return _fit(LogisticRegression, problem, 0, solver="saga", max_iter=round(epochs), random_state=0)


def _glum(problem: Problem) -> Solver:
    from glum import GeneralizedLinearRegressor

    data, codes = problem.data, problem.codes
    # glum needs its rows and weights in one float type. It gets them so, as plain arrays, at no charge.
    X = data.values if data.values.dtype.kind == "f" else data.values.astype(np.float64)
    weights = None if data.weights is None else data.weights.astype(X.dtype)
    model = partial(
        GeneralizedLinearRegressor,
        family="binomial",
        alpha=1 / (problem.C * problem.total_weight),
        l1_ratio=problem.l1_ratio,
        # Its coordinate descent cannot be interrupted, nor its threads forked, so a step is held to seconds.
        max_inner_iter=min(100_000, 5 * 10**9 // X.shape[1] ** 2),
    )
    return Solver(lambda tol: model(gradient_tol=tol).fit(X, codes, sample_weight=weights))
