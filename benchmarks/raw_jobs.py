"""Tables with categorical columns, and the peers that take them: scikit-learn's pipeline, and glum."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastclf
from benchmarks import peers
from benchmarks.agreement import check_agreement
from benchmarks.ladder import climb
from benchmarks.lines import Line, Options
from benchmarks.logistic_jobs import EXACT_GAP, LOOSE_GAP
from benchmarks.logistic_peers import MAX_ITER, Solver
from benchmarks.stopwatch import measure_ours, race, repeat_if_cheap

CLICK_LEVELS = (3, 5, 8, 12, 20, 30, 50, 100, 200, 500, 1000, 2000, 5000, 20_000, 100_000)
PATIENCE = 20
# Beyond this many coefficients, a peer that forms the Hessian cannot win.
MOST_FOR_HESSIAN = 1000


def clicks(
    rows: int, levels: tuple[int, ...] = CLICK_LEVELS, seed: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """Ten columns of numbers, and one of categories for each count.

    Those are related, and have long tails.
    """
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(10, rows))
    columns, logits = (
        {f"x{j}": cells for j, cells in enumerate(numbers)},
        rng.normal(0, 0.3, 10) @ numbers - 2,
    )
    common = rng.random(rows)
    for j, count in enumerate(levels):
        quantiles = np.where(rng.random(rows) < 0.3, common, rng.random(rows))
        codes = ((count + 1) ** quantiles - 1).astype(np.int32).clip(max=count - 1)
        columns[f"c{j}"] = pd.Categorical.from_codes(codes, [f"v{level}" for level in range(count)])
        logits += rng.normal(0, 0.3, count)[codes]
    return pd.DataFrame(columns), (logits + rng.logistic(size=rows) > 0).astype(int)


@dataclass
class RawProblem:
    """Two classes, 0 and 1, at C=1."""

    X: pd.DataFrame
    y: np.ndarray
    options: Options

    @cached_property
    def categorical(self) -> list[str]:
        return [name for name, dtype in self.X.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]

    def ours(self, **parameters: Any) -> fastclf.LogisticRegression:
        return fastclf.LogisticRegression(n_jobs=self.options.threads, **parameters).fit(self.X, self.y)

    @cached_property
    def best(self) -> fastclf.LogisticRegression:
        return self.ours(tol=1e-11)

    def gap(self, model: Any, X: Any = None) -> float:
        return self._objective(model, self.X if X is None else X) / self._objective(self.best, self.X) - 1

    def _objective(self, model: Any, X: Any) -> float:
        own = model.predict_proba(X)[np.arange(len(self.y)), self.y]
        coef = (model[-1] if isinstance(model, Pipeline) else model).coef_
        return float((coef**2).sum() / 2 - np.log(own.clip(min=1e-300)).sum())

    def encoder(self) -> Any:
        one_hot = OneHotEncoder(handle_unknown="ignore")
        return make_column_transformer((one_hot, self.categorical), remainder="passthrough")

    def pipeline(self, solver: str, tol: float) -> Pipeline:
        model = LogisticRegression(solver=solver, tol=tol, max_iter=MAX_ITER)
        return make_pipeline(self.encoder(), model).fit(self.X, self.y)

    def solvers(self) -> dict[str, Solver]:
        found = {"glum": Solver(partial(Glum, self))} if peers.installed("glum") else {}
        names = ["newton-cholesky"] * (self.best.coef_.size < MOST_FOR_HESSIAN) + ["newton-cg", "lbfgs"]
        return found | {f"a pipeline with {name}": Solver(partial(self.pipeline, name)) for name in names}


class Glum:
    """A fitted model, with scikit-learn's names. It takes categories, so text is first turned into those."""

    def __init__(self, problem: RawProblem, tol: float) -> None:
        from glum import GeneralizedLinearRegressor

        X = problem.X.astype(dict.fromkeys(problem.categorical, "category"))
        self._dtypes = {
            name: X[name].dtype for name in problem.categorical if X[name].dtype != problem.X[name].dtype
        }
        solver = "auto" if problem.best.coef_.size < MOST_FOR_HESSIAN else "lbfgs"
        self._model = GeneralizedLinearRegressor(
            family="binomial",
            alpha=1 / len(X),
            l1_ratio=0,
            solver=solver,
            gradient_tol=tol,
            max_iter=MAX_ITER,
        ).fit(X, problem.y)
        self.coef_ = self._model.coef_

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        second = self._model.predict(X.astype(self._dtypes) if self._dtypes else X)
        return np.column_stack([1 - second, second])


def raw_fit(problem: RawProblem) -> Line:
    """The default fit against the fastest peer that reaches a gap of 1e-4."""
    ours = measure_ours(problem.ours, problem.options)
    line, gap = Line(ours.seconds), problem.gap(ours.answer)
    line.agrees, line.evidence = gap <= EXACT_GAP, f"gap {gap:.0e}"
    for name, solver in problem.solvers().items() if problem.options.peers else ():
        allowed = PATIENCE if line.other_seconds is None else 1.1 * line.other_seconds + 0.05
        last = climb(solver, lambda model: problem.gap(model) / LOOSE_GAP, allowed, problem.options)
        if last.reached and last.result:
            seconds = repeat_if_cheap(partial(solver.fit, last.setting), last.result, problem.options).seconds
            if line.other_seconds is None or seconds < line.other_seconds:
                line.peer, line.other_seconds = name, seconds
            line.agrees &= last.excess * LOOSE_GAP > -EXACT_GAP
    return line


def raw_scoring(
    problem: RawProblem, X: Any, with_glum: bool = True, convert: Callable[[Any], Any] = lambda X: X
) -> Line:
    """The peers are given fastclf's coefficients, since their own would agree only to their tolerance."""
    rows, best = convert(X), problem.best
    ours = measure_ours(partial(best.predict_proba, rows), problem.options)
    line = Line(ours.seconds)
    if not problem.options.peers:
        return line
    coef = dict(zip(best.coef_names_, best.coef_[0], strict=True))
    pipeline = problem.pipeline("lbfgs", 1.0)
    one_hot = zip(problem.categorical, pipeline[0].transformers_[0][1].categories_, strict=True)
    numeric = [name for name in problem.X if name not in problem.categorical]
    names = [f"{name}={level}" for name, levels in one_hot for level in levels] + numeric
    pipeline[-1].coef_, pipeline[-1].intercept_ = np.array([[coef[name] for name in names]]), best.intercept_
    models = {"a pipeline": pipeline}
    if with_glum and peers.installed("glum"):
        models["glum"] = glum = Glum(problem, 1.0)
        names = [name.replace("[", "=").removesuffix("]") for name in glum._model.feature_names_]
        glum._model.coef_, glum._model.intercept_ = (
            np.array([coef.get(name, 0) for name in names]),
            best.intercept_[0],
        )
    theirs = race(
        line, {name: partial(model.predict_proba, rows) for name, model in models.items()}, problem.options
    )
    check_agreement(line, "predict_proba", ours.answer, theirs, np.dtype(np.float64))
    return line


def converted_scoring(problem: RawProblem, with_glum: bool = True) -> Line:
    """What `from_sklearn` makes of a pipeline that imputes, scales and encodes, against that pipeline.

    Its fit stops after a few steps, which changes no time. glum, the faster peer on categories, has the same
    columns but other coefficients, so only its time counts.
    """
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = problem.encoder().set_params(onehotencoder__drop="first", remainder=numbers)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pipeline = make_pipeline(columns, LogisticRegression(max_iter=3)).fit(problem.X, problem.y)
    model = fastclf.from_sklearn(pipeline).set_params(n_jobs=problem.options.threads)
    ours = measure_ours(partial(model.predict_proba, problem.X), problem.options)
    line = Line(ours.seconds)
    if not problem.options.peers:
        return line
    theirs = race(line, {"its pipeline": partial(pipeline.predict_proba, problem.X)}, problem.options)
    check_agreement(line, "predict_proba", ours.answer, theirs, np.dtype(np.float64))
    if with_glum and peers.installed("glum"):
        race(line, {"glum": partial(Glum(problem, 1.0).predict_proba, problem.X)}, problem.options)
    return line
