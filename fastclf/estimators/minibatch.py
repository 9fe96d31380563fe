"""Logistic regression, fitted by mini-batch gradient ascent."""

import numbers
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np

from fastclf.estimators.base import CategoricalFeatures, editable, fitted
from fastclf.estimators.logistic import ClassWeight, LogisticClassifier
from fastclf.estimators.sklearn_private import Constraints, Interval, StrOptions
from fastclf.logistic.minibatch import Settings, fit_by_ascent
from fastclf.logistic.problem import Problem
from fastclf.logistic.streaming import continue_on
from fastclf.rows.labels import encode_labels


class MiniBatchLogisticRegression(LogisticClassifier):
    """Binary or multinomial logistic regression with an L2 penalty, by mini-batch steps.

    Parameters
    ----------
    C, fit_intercept, class_weight, verbose, n_jobs : as in `LogisticRegression`.
    missing, standardize, categorical_features, unseen : likewise.
    batch_size : the rows in a batch, or "auto".
    learning_rate : "auto" preconditions, averages and tunes the steps, and needs no scaled columns.
        A number is the rate of the plain rule, on the columns as they are.
    max_iter : the most epochs. Each updates on every row once.
    tol : stop when (objective - optimum) / optimum is estimated to be below this.
    shuffle : take the rows in a new order in each epoch.
    random_state : the seed of that order.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **LogisticClassifier._parameter_constraints,
        "batch_size": [StrOptions({"auto"}), Interval(numbers.Integral, 1, None, closed="left")],
        "learning_rate": [StrOptions({"auto"}), Interval(numbers.Real, 0, None, closed="neither")],
        "shuffle": ["boolean"],
        "random_state": ["random_state", np.random.Generator],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        batch_size: int | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        max_iter: int = 200,
        tol: float = 1e-3,
        shuffle: bool = True,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        verbose: int = 0,
        missing: str = "error",
        standardize: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        unseen: str = "ignore",
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.verbose = verbose
        self.missing = missing
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.unseen = unseen
        self.n_jobs = n_jobs

    @editable
    def n_iter_(self) -> int:
        """The epochs run, with each call of `partial_fit` counted as one."""
        return int(self._fitted_state.n_iter)

    @fitted
    def loss_curve_(self) -> list[float]:
        """The objective over the total weight, for each epoch."""
        return list(self._fitted_state.loss_curve)

    def _problem(self) -> Problem:
        return Problem(
            float(self.C),
            0.0,
            bool(self.fit_intercept),
            self.class_weight,
            self.n_jobs,
            bool(self.standardize),
        )

    def _settings(self, n_epochs_before: int) -> Settings:
        seed: int | np.random.Generator | np.random.RandomState | np.random.BitGenerator | None = (
            self.random_state
        )
        if isinstance(seed, np.random.RandomState):
            # As NumPy itself does from 2.2. Before that it refuses one.
            seed = seed._bit_generator
        # A whole number gives each call of partial_fit an order of its own.
        random = np.random.default_rng(
            [int(seed), n_epochs_before] if isinstance(seed, numbers.Integral) else seed
        )
        step_rows = None if self.batch_size == "auto" else int(self.batch_size)
        rate = None if self.learning_rate == "auto" else float(self.learning_rate)
        return Settings(step_rows, rate, random if self.shuffle else None)

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        data = self._features(self._training_data(X, y, sample_weight), self._problem())
        solve = partial(fit_by_ascent, settings=self._settings(0), limits=self._limits())
        return self._finish(self._solved(solve, data, self._problem()))

    def partial_fit(self, X: object, y: object, classes: object = None, sample_weight: object = None) -> Self:
        """One epoch on these rows. Name the `classes` if the first chunk has only one."""
        earlier = self._state_to_go_on_from()
        if earlier:
            earlier.check_has_own_priors("partial_fit")
        data = self._features(
            self._training_data(X, y, sample_weight, earlier.columns if earlier else None),
            self._problem(),
            earlier,
        )
        if self.class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs all the labels at once; '
                "pass partial_fit a factor for each class"
            )
        declared = np.empty(0) if classes is None else encode_labels(classes)[0]
        settings = self._settings(earlier.n_iter if earlier else 0)
        return self._adopt(
            continue_on(type(self).__name__, earlier, data, declared, self._problem(), settings)
        )
