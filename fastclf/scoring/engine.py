"""Choosing the arithmetic for each row: the quickest that is right for it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.errors import BadRowError
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import COPY_BYTES, Rows
from fastclf.rows.errors import check_finite
from fastclf.scorers import CountedScorer, Density, LinearScorer, QuadraticScorer, Scorer
from fastclf.scoring.marginal_density import without_columns
from fastclf.scoring.passes import Results, ScoringPass

# A large input is probed with this many rows. If a good share of them need the careful pass, all get it.
_PROBE_ROWS = 256
_GOOD_SHARE = 0.25
# From here on, the probe is under half a percent of the rows.
_FEWEST_PROBED = 256 * _PROBE_ROWS


class Engine:
    """Runs a quick pass in the results' dtype, and a careful one on the rows that it finds unreliable.

    The careful pass is in float64, and integrates over NaN if `holes`, the model's density, is given.
    """

    def __init__(self, scorer: Scorer, holes: Density | None = None, nan_advice: str = "") -> None:
        scorer.check()
        self.scorer, self._holes, self._nan_advice = scorer, holes, nan_advice
        self._passes: dict[tuple[type, Real, bool], ScoringPass] = {}

    def _pass(self, rows: Rows, real: Real, holes: Density | None = None) -> ScoringPass:
        """Only linear scores and counted levels can be had without reading every cell."""
        is_linear = isinstance(self.scorer, LinearScorer) and not holes
        segment = rows.segment if is_linear or isinstance(self.scorer, CountedScorer) else None
        if (key := (type(segment), real, holes is None)) not in self._passes:
            real = segment.arithmetic_for(real) if segment else real
            self._passes[key] = ScoringPass(self.scorer, real, holes, segment)
        return self._passes[key]

    def _careful(self, rows: Rows, results: Results, n_jobs: int | None) -> Array:
        return self._pass(rows, np.float64, self._holes).run(rows, results, n_jobs)

    def run(self, rows: Rows, results: Results, n_jobs: int | None) -> None:
        quick = self._pass(rows, np.float32 if results.values.itemsize == 4 else np.float64)
        has_fallback = quick.real is np.float32 or self._holes is not None
        if has_fallback and rows.n_rows > _FEWEST_PROBED and self._probe_fails(quick, rows, results):
            quick, has_fallback = self._pass(rows, np.float64, self._holes), False
        failed = quick.run(rows, results, n_jobs)
        if len(failed) and has_fallback:
            failed = self._rescore(rows, failed, results, n_jobs)
        if len(failed):
            check_finite(rows, failed, allow_nan=self._holes is not None, nan_advice=self._nan_advice)
        if len(failed) and isinstance(self._holes, QuadraticScorer):
            failed = on_copies(
                partial(_by_pattern, self._holes, n_jobs), rows, failed, results, rows.n_columns
            )
        if len(failed):
            raise BadRowError(
                int(failed[0]),
                " is so far from the training data that its scores overflow; drop or correct it",
            )

    def _probe_fails(self, quick: ScoringPass, rows: Rows, results: Results) -> bool:
        probe = rows.take(np.arange(_PROBE_ROWS) * (rows.n_rows // _PROBE_ROWS))
        return len(quick.run(probe, results.blank(_PROBE_ROWS), 1)) > _GOOD_SHARE * _PROBE_ROWS

    def _rescore(self, rows: Rows, failed: Array, results: Results, n_jobs: int | None) -> Array:
        if len(failed) > _GOOD_SHARE * rows.n_rows:
            return self._careful(rows, results, n_jobs)
        return on_copies(
            partial(self._careful, n_jobs=n_jobs), rows, failed, results, rows.segment.cells_per_row
        )


def on_copies(
    run: Callable[[Rows, Results], Array], rows: Rows, indexes: Array, results: Results, width: int
) -> Array:
    """Score copies of some of the rows, of `width` cells each, and give those that are still unreliable."""
    step, failed = COPY_BYTES // (8 * (width + results.values.shape[1])) + 1, []
    for start in range(0, len(indexes), step):
        some = indexes[start : start + step]
        again = results.blank(len(some))
        failed.append(some[run(rows.take(some), again)])
        results.values[some], results.labels[some] = again.values, again.labels
    return np.concatenate(failed)


def _by_pattern(density: QuadraticScorer, n_jobs: int | None, rows: Rows, results: Results) -> Array:
    """Score the rows that have the same holes by a model of their other columns."""
    cells, failed = rows.dense(), []
    patterns, which = np.unique(np.isnan(cells), axis=0, return_inverse=True)
    filled = ArrayRows(np.where(np.isnan(cells), 0, cells))
    for number, is_hole in enumerate(patterns):
        run = partial(ScoringPass(without_columns(density, is_hole), np.float64).run, n_jobs=n_jobs)
        failed.append(
            on_copies(run, filled, np.flatnonzero(which.ravel() == number), results, rows.n_columns)
        )
    return np.sort(np.concatenate(failed))
