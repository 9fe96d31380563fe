"""`Explainer`: the columns that do most to move each row's score."""

import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np

from fastclf.arrays import Array
from fastclf.errors import BadRowError, listed
from fastclf.rows.base import Rows
from fastclf.rows.errors import check_finite
from fastclf.rows.ranking import RankingPass
from fastclf.rows.unseen import unseen_counts
from fastclf.scorers import DiagonalScorer, LinearScorer
from fastclf.scoring.contributions import Training, contributions_of
from fastclf.scoring.predictor import Predictor

_MARGINALISED = "since LDA cannot explain a row that it scores without one of its columns"


@dataclass(frozen=True, eq=False)
class Explainer:
    """For a predictor whose scores are sums over the columns. `explain` has the estimators' signature."""

    predictor: Predictor
    training: Training

    def __post_init__(self) -> None:
        if np.count_nonzero(self.training.is_scored) < 2:
            raise ValueError("only one class has had any weight so far; fit on rows of another too")

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the cached pass, which is several times the model's size."""
        return type(self), (self.predictor, self.training)

    @property
    def classes(self) -> Array:
        return self.predictor.classes

    @cached_property
    def _is_correlated(self) -> bool:
        """Whether a column's absence changes what the others add."""
        return self.predictor.density is not None and isinstance(self.predictor.scorer, LinearScorer)

    @cached_property
    def _allows_holes(self) -> bool:
        return self.predictor.marginalize and not self._is_correlated

    @cached_property
    def _pass(self) -> RankingPass:
        scorer, columns = self.predictor.scorer, self.predictor.columns
        assert isinstance(scorer, LinearScorer | DiagonalScorer)
        return RankingPass(
            contributions_of(scorer, columns.places, self.training), columns, self._allows_holes
        )

    @cached_property
    def _names(self) -> Array | None:
        names = self.predictor.columns.names
        return None if names is None else np.array(names, object)

    def explain(
        self, X: object, k: int | None = None, towards: object = None, *, n_jobs: int | None = None
    ) -> tuple[Array, Array]:
        positions, contributions = self.explain_by_position(X, k, towards, n_jobs=n_jobs)
        return positions if self._names is None else self._names[positions], contributions

    def explain_by_position(
        self, X: object, k: int | None = None, towards: object = None, *, n_jobs: int | None = None
    ) -> tuple[Array, Array]:
        count = self.predictor.columns.count
        k = count if k is None else k
        if isinstance(k, bool) or not isinstance(k, numbers.Integral) or not 1 <= k <= count:
            raise ValueError(
                f"k is {k!r}; pass None, or a whole number from 1 to the model's {count} columns"
            )
        given = self._given_class(towards)
        rows = self.predictor.rows_of(X, n_jobs, reports_unseen=not self._is_correlated)
        if self._is_correlated and unseen_counts(rows):
            self._refuse_unseen(rows)
        classes = self.predictor.best_classes(rows, n_jobs) if given is None else given
        positions, contributions, failed = self._pass.run(rows, int(k), classes, n_jobs)
        if len(failed):
            self._refuse(rows, failed)
        return positions, contributions

    def _given_class(self, towards: object) -> Array | None:
        """The index of the one class for all rows, or None if each has its predicted one."""
        scored = np.flatnonzero(self.training.is_scored)
        if towards is None:
            return scored[1:] if len(scored) == 2 else None
        found = scored[self.classes[scored] == towards] if np.array(towards, object).ndim == 0 else scored[:0]
        if not len(found):
            raise ValueError(
                f"towards is {towards!r}, but the classes with rows are "
                f"{listed(self.classes[scored].tolist())}; pass one of them"
            )
        return np.asarray(found)

    def _refuse_unseen(self, rows: Rows) -> NoReturn:
        columns = self.predictor.columns
        pairs = zip(rows.levels(), columns.levels, strict=True)
        row, at = min((int((levels < 0).argmax()), at) for levels, at in pairs if (levels < 0).any())
        raise BadRowError(
            row,
            f", column {columns.key(at)!r} has a level not seen in training; drop or recode it, "
            f"{_MARGINALISED}",
        )

    def _refuse(self, rows: Rows, failed: Array) -> NoReturn:
        advice = f", {_MARGINALISED}" if self._is_correlated else self.predictor.nan_advice
        check_finite(rows, failed, allow_nan=self._allows_holes, nan_advice=advice)
        raise BadRowError(
            int(failed[0]),
            " is so far from the training data that its contributions overflow; drop or correct it",
        )
