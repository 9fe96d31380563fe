"""`logistic_path`: the coefficients under a run of penalties."""

from collections import Counter

import numpy as np

from fastclf.arrays import Array
from fastclf.estimators.base import CategoricalFeatures
from fastclf.estimators.logistic import ClassWeight, LogisticRegression
from fastclf.estimators.penalties import AutoStrengths, grid_of, warn_of
from fastclf.tuning.search import Task, fit_path


def logistic_path(
    X: object,
    y: object,
    Cs: AutoStrengths = "auto",
    l1_ratio: float = 1.0,
    *,
    sample_weight: object = None,
    fit_intercept: bool = True,
    class_weight: ClassWeight = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    verbose: int = 0,
    missing: str = "error",
    standardize: bool = False,
    categorical_features: CategoricalFeatures = "from_dtype",
    n_jobs: int | None = None,
) -> tuple[Array, Array, Array]:
    """The Cs, and the `coef_` and `intercept_` that `LogisticRegression` has at each, stacked in that order.

    `Cs` is a list, or a count of values from 1e-4 to 1e4. "auto" is 100 values, from the strongest penalty
    that is of any use to one that holds no column back much. The rest are as in `LogisticRegression`.
    """
    model = LogisticRegression(
        l1_ratio=l1_ratio,
        fit_intercept=fit_intercept,
        class_weight=class_weight,
        tol=tol,
        max_iter=max_iter,
        verbose=verbose,
        missing=missing,
        standardize=standardize,
        categorical_features=categorical_features,
        n_jobs=n_jobs,
    )
    grid, data = grid_of(Cs), model._training_data(X, y, sample_weight)
    task = Task(
        "logistic_path", model._problem(), missing == "indicator", model._limits(), grid, [float(l1_ratio)]
    )
    grid, models = fit_path(data, task)
    warn_of(Counter(each.outcome for each in models))
    return grid, np.array([each.coef for each in models]), np.array([each.intercept for each in models])
