"""`Predictor`: everything that a fitted model does with new rows."""

import numbers
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import outputs
from fastclf.kernels.single_row import DIAGONAL, LINEAR, QUADRATIC, PackedScorer, few_rows_scorer
from fastclf.rows.base import Rows
from fastclf.rows.columns import as_rows
from fastclf.rows.few_rows import few_rows
from fastclf.rows.labelled import Batch
from fastclf.rows.labels import merged_classes
from fastclf.rows.unseen import refuse_unseen, unseen_counts, warn_of_unseen
from fastclf.schema import Columns
from fastclf.scorers import CountedScorer, Density, DiagonalScorer, LinearScorer, QuadraticScorer, Scorer
from fastclf.scoring.engine import Engine
from fastclf.scoring.passes import Results
from fastclf.scoring.unseen import Marginals

# Below this many multiplications, setting up tiles costs more than it saves. A score's loop and its
# exponential count for some more.
_FEW_PRODUCTS = 100_000
_SCORE_PRODUCTS = 64
_PACKED_KINDS = {LinearScorer: LINEAR, DiagonalScorer: DIAGONAL, QuadraticScorer: QUADRATIC}


# How far a class of probability 0 is behind in `decision_function`. Its exponential is exactly 0, and unlike
# an infinity it can be averaged and calibrated.
_RULED_OUT = 1000.0


@dataclass(frozen=True, eq=False)
class Predictor:
    """Its methods have the estimators' signatures, and take `n_jobs` by keyword.

    `density` is a Gaussian model's scorer of log p(x, k), and may be `scorer` itself.
    """

    name: str
    columns: Columns
    classes: Array
    scorer: Scorer
    density: Density | None = None
    marginalize: bool = False
    # What `decision_function` adds to the scores.
    decision_level: float = 0.0

    def __post_init__(self) -> None:
        for scorer in filter(None, (self.scorer, self.density)):
            scorer.check()
            if (len(scorer.centre), len(scorer.offsets)) != (self.columns.n_features, len(self.classes)):
                raise ValueError("the model's weights do not fit its columns and classes")

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the cached passes, which hold addresses in this process."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def packed(self) -> PackedScorer:
        scorer = self.scorer
        if isinstance(scorer, CountedScorer):
            raise AttributeError(
                f"this {self.name} counts the levels of categorical columns, which score_row cannot; "
                "call predict_proba"
            )
        kind = _PACKED_KINDS[type(scorer)]
        return PackedScorer(kind, scorer.centre, scorer.weights, scorer.offsets, scorer.redundancies)

    @property
    def nan_advice(self) -> str:
        return f', or fit with missing="{"marginalize" if self.density else "indicator"}"'

    def _engine_for(self, scorer: Scorer) -> Engine:
        return Engine(scorer, self.density if self.marginalize else None, self.nan_advice)

    @cached_property
    def _engine(self) -> Engine:
        return self._engine_for(self.scorer)

    @cached_property
    def _density_engine(self) -> Engine:
        if self.density is None:
            raise ValueError(
                f"this {self.name} has no model of the rows' density; "
                "fit LDA, QDA or naive Bayes with fastclf"
            )
        return self._engine if self.density is self.scorer else self._engine_for(self.density)

    @cached_property
    def _few_rows(self) -> int:
        return max(1, _FEW_PRODUCTS // (self.scorer.weights.size + _SCORE_PRODUCTS * len(self.classes)))

    @cached_property
    def _classes_are_indexes(self) -> bool:
        return self.classes.dtype == np.intp and np.array_equal(self.classes, np.arange(len(self.classes)))

    @cached_property
    def _marginals(self) -> Marginals | None:
        return (
            Marginals(self.density, self.columns.places)
            if isinstance(self.density, QuadraticScorer)
            else None
        )

    def rows_of(self, X: object, n_jobs: int | None, reports_unseen: bool = True) -> Rows:
        """Whoever passes `Rows` has told of their unseen levels."""
        rows = few_rows(X, self.columns) or as_rows(X, self.columns, self.name, n_jobs=n_jobs)
        return rows if rows is X or not reports_unseen else self._reported(rows)

    def _reported(self, rows: Rows) -> Rows:
        (refuse_unseen if self.columns.refuses_unseen else warn_of_unseen)(rows)
        return rows

    def _fill(self, engine: Engine, rows: Rows, results: Results, n_jobs: int | None) -> None:
        engine.run(rows, results, n_jobs)
        if unseen_counts(rows) and self._marginals:
            self._marginals.rescore(engine, rows, results, n_jobs)

    @cached_property
    def _takes_arrays_as_they_are(self) -> bool:
        return not (self.columns.levels or self.columns.fills)

    def _array_or_rows(self, X: object, n_jobs: int | None) -> Array | Rows:
        return X if type(X) is np.ndarray and self._takes_arrays_as_they_are else self.rows_of(X, n_jobs)

    def _run(
        self,
        engine: Engine,
        X: object,
        n_jobs: int | None,
        output: int,
        n_values: int,
        n_labels: int = 0,
        level: float = 0.0,
    ) -> Results:
        rows = self.rows_of(X, n_jobs)
        values = np.empty((rows.n_rows, n_values), rows.real)
        labels = np.empty((rows.n_rows, n_labels), np.intp)
        self._fill(engine, rows, results := Results(output, values, labels, level), n_jobs)
        return results

    def _score_few(self, given: Array | Rows) -> tuple[Array, Array] | None:
        """The probabilities and best classes of a few plain rows; None if they need the full path."""
        X = given if isinstance(given, np.ndarray) else given.free_array()
        if type(X) is not np.ndarray or X.ndim != 2 or len(X) > self._few_rows or X.dtype.kind not in "biuf":
            return None
        real = np.float32 if X.dtype.char == "f" else np.float64
        kind, centre, weights, offsets, _ = self.packed
        results = np.empty((len(X), len(offsets)), real), np.empty(len(X), np.intp)
        rows = np.ascontiguousarray(X, real)
        is_sound = few_rows_scorer(real)(
            kind, centre, weights, offsets, rows, *results, np.empty(len(offsets))
        )
        return results if is_sound and len(X) else None

    def _labelled(self, indexes: Array) -> Array:
        return indexes if self._classes_are_indexes else self.classes.take(indexes)

    def best_classes(self, X: object, n_jobs: int | None) -> Array:
        """As indexes."""
        if few := self._score_few(X := self._array_or_rows(X, n_jobs)):
            return few[1]
        return self._run(self._engine, X, n_jobs, outputs.LABELS, 0, 1).labels[:, 0]

    def predict(self, X: object, *, n_jobs: int | None = None) -> Array:
        return self._labelled(self.best_classes(X, n_jobs))

    def predict_proba(self, X: object, out: Array | None = None, *, n_jobs: int | None = None) -> Array:
        if out is None:
            if few := self._score_few(X := self._array_or_rows(X, n_jobs)):
                return few[0]
            return self._run(self._engine, X, n_jobs, outputs.PROBABILITIES, len(self.classes)).values
        rows = self.rows_of(X, n_jobs)
        check_out(out, (rows.n_rows, len(self.classes)), rows.real, X)
        if few := self._score_few(rows):
            out[:] = few[0]
        else:
            self._fill(
                self._engine,
                rows,
                Results(outputs.PROBABILITIES, out, np.empty((rows.n_rows, 0), np.intp)),
                n_jobs,
            )
        return out

    def predict_with_proba(self, X: object, *, n_jobs: int | None = None) -> tuple[Array, Array]:
        """Each row's best class, as an index, and all its probabilities, from one pass."""
        results = self._run(self._engine, X, n_jobs, outputs.PROBABILITIES, len(self.classes), 1)
        return results.labels[:, 0], results.values

    def predict_log_proba(self, X: object, *, n_jobs: int | None = None) -> Array:
        return self._run(self._engine, X, n_jobs, outputs.LOG_PROBABILITIES, len(self.classes)).values

    def decision_function(self, X: object, *, n_jobs: int | None = None) -> Array:
        if len(self.classes) == 2:
            margins = self._run(self._engine, X, n_jobs, outputs.MARGINS, 1).values[:, 0]
            return margins.clip(-_RULED_OUT, _RULED_OUT) if self._rules_out else margins
        if isinstance(self.scorer, DiagonalScorer):
            # scikit-learn's calibration reads each class's score by itself, which the row's density would
            # swamp.
            scores = self.predict_log_proba(X, n_jobs=n_jobs)
        else:
            level = self.decision_level
            scores = self._run(self._engine, X, n_jobs, outputs.SCORES, len(self.classes), level=level).values
        if not self._rules_out:
            return scores
        lowest = scores.min(axis=1, keepdims=True, where=scores > -np.inf, initial=np.inf)
        return np.asarray(np.maximum(scores, lowest - _RULED_OUT))

    @cached_property
    def _rules_out(self) -> bool:
        """Whether some class has probability 0."""
        return bool(np.isinf(self.scorer.offsets).any())

    def predict_top_k(self, X: object, k: int, *, n_jobs: int | None = None) -> tuple[Array, Array]:
        k = checked_k(k, self.classes)
        results = self._run(self._engine, X, n_jobs, outputs.TOP_K, k, k)
        return self._labelled(results.labels), results.values

    def count_correct(self, batch: Batch, n_jobs: int | None = None) -> Array:
        """The weight of the rows whose class is predicted, and that of all rows."""
        classes = merged_classes(self.classes, batch.classes)
        best = self.best_classes(self._reported(batch.rows), n_jobs)
        predicted = (
            best if np.array_equal(classes, self.classes) else classes.searchsorted(self.classes)[best]
        )
        is_correct = predicted == batch.recoded(classes).codes
        if len(batch.weights):
            return np.array([np.einsum("i,i", batch.weights, is_correct), batch.weights.sum()])
        return np.array([np.count_nonzero(is_correct), len(best)], np.float64)

    def predict_joint_log_proba(self, X: object, *, n_jobs: int | None = None) -> Array:
        return self._run(self._density_engine, X, n_jobs, outputs.SCORES, len(self.classes)).values

    def score_samples(self, X: object, *, n_jobs: int | None = None) -> Array:
        return self._run(self._density_engine, X, n_jobs, outputs.DENSITIES, 1).values[:, 0]


def checked_k(k: object, classes: Array) -> int:
    if isinstance(k, bool) or not isinstance(k, numbers.Integral) or not 1 <= int(k) <= len(classes):
        raise ValueError(f"k is {k!r}; pass a whole number from 1 to the model's {len(classes)} classes")
    return int(k)


def check_out(out: object, shape: tuple[int, ...], real: Real, X: object) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}; pass a NumPy array")
    if out.shape != shape or out.dtype != real or not (out.flags.c_contiguous and out.flags.writeable):
        raise ValueError(
            f"out must be a writeable C-contiguous {real.__name__} array of shape {shape}; "
            f"this one is {out.dtype} of shape {out.shape}, with writeable={out.flags.writeable} and "
            f"C-contiguous={out.flags.c_contiguous}"
        )
    if isinstance(X, np.ndarray) and np.may_share_memory(X, out):
        raise ValueError("out overlaps X, whose rows may be read twice; pass a separate array")
