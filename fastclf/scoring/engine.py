"""Choosing the arithmetic for each row: the quickest that is right for it."""

from functools import cached_property

import numpy as np

from fastclf.kernels.single_row import LINEAR
from fastclf.rows.base import COPY_BYTES, Array, Rows
from fastclf.rows.errors import BadRowError, check_finite
from fastclf.rows.sparse import SparseRows
from fastclf.scorers import Scorer
from fastclf.scoring.holes import marginal_terms
from fastclf.scoring.passes import Results, ScoringPass, SparseScoringPass

# A large input is probed with this many rows. If a good share of them need the careful pass, all get it.
_PROBE_ROWS = 256
_GOOD_SHARE = 0.25


class Engine:
    """Runs a quick pass in the input's own dtype, and a careful one on the rows that it doubts.

    The careful pass is in float64, and integrates over NaN if `holes`, the model's density, is given.
    """

    def __init__(self, scorer: Scorer, holes: Scorer | None = None, nan_advice: str = "") -> None:
        scorer.check()
        self.scorer, self._holes, self._nan_advice = scorer, holes, nan_advice

    @cached_property
    def _single(self) -> ScoringPass:
        return ScoringPass(self.scorer, np.float32)

    @cached_property
    def _double(self) -> ScoringPass:
        return ScoringPass(self.scorer, np.float64)

    @cached_property
    def _sparse(self) -> ScoringPass:
        return SparseScoringPass(self.scorer, np.float64)

    @cached_property
    def _careful(self) -> ScoringPass:
        if self._holes is None:
            return self._double
        return ScoringPass(self.scorer, np.float64, marginal_terms(self._holes))

    def run(self, rows: Rows, results: Results, n_jobs: int | None) -> None:
        if self.scorer.kind == LINEAR and type(rows) is SparseRows:
            quick, has_fallback = self._sparse, self._holes is not None
        else:
            quick = self._single if rows.real is np.float32 else self._double
            has_fallback = rows.real is np.float32 or self._holes is not None
        if has_fallback and rows.n_rows > 256 * _PROBE_ROWS and self._probe_fails(quick, rows, results):
            quick, has_fallback = self._careful, False
        doubted = quick.run(rows, results, n_jobs)
        if len(doubted) and has_fallback:
            doubted = self._rescore(rows, doubted, results, n_jobs)
        if len(doubted):
            check_finite(rows, doubted, allow_nan=self._holes is not None, nan_advice=self._nan_advice)
            raise BadRowError(
                int(doubted[0]),
                " is so far from the training data that its scores overflow; drop or correct it",
            )

    def _probe_fails(self, quick: ScoringPass, rows: Rows, results: Results) -> bool:
        probe = rows.take(np.arange(_PROBE_ROWS) * (rows.n_rows // _PROBE_ROWS))
        return len(quick.run(probe, results.blank(_PROBE_ROWS), 1)) > _GOOD_SHARE * _PROBE_ROWS

    def _rescore(self, rows: Rows, doubted: Array, results: Results, n_jobs: int | None) -> Array:
        if len(doubted) > _GOOD_SHARE * rows.n_rows:
            return self._careful.run(rows, results, n_jobs)
        step = COPY_BYTES // (8 * (rows.n_columns + results.values.shape[1])) + 1
        for start in range(0, len(doubted), step):
            indexes = doubted[start : start + step]
            again = results.blank(len(indexes))
            if len(failed := self._careful.run(rows.take(indexes), again, n_jobs)):
                return np.asarray(indexes[failed])
            results.values[indexes], results.labels[indexes] = again.values, again.labels
        return doubted[:0]
