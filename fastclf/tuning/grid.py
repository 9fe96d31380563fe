"""`Cs="auto"`: from the strongest penalty that is of any use, until the held-out scores show no more gain.

A column with the curvature h is half let in by a ridge of h, and at the level of noise by an L1 penalty of
sqrt(h). Columns in small units come in last, perhaps long after the scores have levelled off for the others.
So does what is left of a column that others nearly repeat, or whose spread a few far cells make up.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.penalty import NO_PENALTY
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.statistics import statistics_of
from fastclf.rows.labelled import Batch, thinned
from fastclf.schema import Columns

# Beyond the C by which every column has had its chance. Only separable rows go on gaining so long.
_MOST_DECADES = 12
# Some step is then within a factor of 1.5 of the best C, where a log loss is flat to about 1%. An L1 penalty
# acts as the square root of a ridge, so it takes twice as many.
_RIDGE_STEPS_PER_DECADE = 3
# A ridge of this many times all the curvature leaves a hundredth of any coefficient.
_STIFLING = 100
# A gain of less than this share of a score, over a decade of a ridge, is none.
_NO_GAIN = 1e-3
_PATH_STEPS = 100
# Correlations cost little beside a search with this many columns, and are steady with this many rows for
# each.
_MOST_CORRELATED, _ROWS_PER_CORRELATED = 1000, 10
# For each column, the eigenvalue of a correlation matrix that may be no more than rounding.
_REDUNDANT = 1e-14
# A sample of this many rows or cells shows typical cells. It is heeded only if they are this much smaller
# than the spread, so that its noise does not move the grid.
_SAMPLE_ROWS, _SAMPLE_CELLS, _ATYPICAL = 256, 2**20, 1e-2


class Range(NamedTuple):
    """The C below which the model is as good as empty, and that by which every column has had its chance."""

    first: float
    opening: float
    l1_ratio: float

    def beyond(self, decades: float) -> float:
        """The C that is this many decades of a ridge past both."""
        return float(max(self.first, self.opening) * 10 ** (decades / (2 if self.l1_ratio else 1)))

    def for_a_path(self) -> Array:
        return np.geomspace(self.first, self.beyond(2), _PATH_STEPS)


def ranges_of(data: Prepared, scales: Array | float, l1_ratios: Sequence[float]) -> list[Range]:
    """It takes a pass for the correlations, one for a sample, and with any L1 penalty one for the slopes."""
    curvatures = data.curvature_at_start().totals.mean() * data.spread[1:] / scales**2
    if not curvatures.any():
        return [Range(1.0, 1.0, ratio) for ratio in l1_ratios]
    steepest = 0.0
    if any(l1_ratios):
        steepest = float(np.abs(data.evaluate(data.start(), NO_PENALTY).gradient[:, 1:] / scales).max())
    by_column = curvatures * _unexplained(data) * _typical(data)
    for span in data.layout.segment.level_spans:
        # That of the level of a typical row.
        by_column[span] = curvatures[span] @ curvatures[span] / (curvatures[span].sum() or 1)
    total, faintest = float(curvatures.sum()), float(by_column[by_column > 0].min())
    steepest = steepest or math.sqrt(total)
    return [
        Range(
            max((1 - ratio) / (_STIFLING * total), ratio / steepest) / data.unit,
            max((1 - ratio) / faintest, ratio / math.sqrt(faintest)) / data.unit,
            ratio,
        )
        for ratio in l1_ratios
    ]


def _unexplained(data: Prepared) -> Array:
    """The share of each number's variance that other columns leave, where that is cheap to find."""
    rows, shares, segment = data.rows, np.ones(data.shape[1] - 1), data.layout.segment
    most, features = min(_MOST_CORRELATED, data.n_rows / _ROWS_PER_CORRELATED), np.arange(len(shares))
    if len(features) > most and segment.level_spans:
        features = segment.number_places
        rows = rows.changed(_numbers_of, Columns(len(features)), rows.real)
    if not (segment.tile_columns and len(features) <= most):
        return shares
    moments = statistics_of(rows, data.layout.n_jobs, with_covariance=True).moments.as_one_class()
    scatter, deviations = moments.scatter, np.sqrt(moments.scatter.diagonal())
    deviations = np.where(deviations > 0, deviations, np.inf)
    values, vectors = np.linalg.eigh(scatter / deviations / deviations[:, None])
    is_real = values > _REDUNDANT * len(values)
    shares[features] = 1 / np.maximum(vectors[:, is_real] ** 2 @ (1 / values[is_real]), 1)
    return shares


def _typical(data: Prepared) -> Array:
    """The share of each number's spread that is typical of its cells, about their median.

    The rest comes from a few far cells, which lose their curvature as the fit grows sure of them, or with no
    intercept from a mean, which other columns can offset.
    """
    shares, segment = np.ones(data.shape[1] - 1), data.layout.segment
    if not segment.tile_columns:
        return shares
    n_rows = min(_SAMPLE_ROWS, max(16, _SAMPLE_CELLS // segment.tile_columns))
    rows = thinned(data.rows, max(1, data.n_rows // n_rows)).rows
    features = segment.number_places if segment.level_spans else slice(None)
    cells = rows.numbers.dense().astype(np.float64)
    squares = np.sort((cells - np.median(cells, axis=0)) ** 2, axis=0)
    n_off = np.count_nonzero(squares, axis=0)
    typical = squares[-1 - n_off // 2, np.arange(len(n_off))] * n_off / len(cells) / data.spread[1:][features]
    shares[features] = np.where((typical > 0) & (typical < _ATYPICAL), typical, 1)
    return shares


def _numbers_of(batch: Batch) -> Batch:
    return replace(batch, columns=Columns(batch.rows.numbers.n_columns), rows=batch.rows.numbers)


class AutoGrid:
    """Its Cs are whole steps from 1, so that rounding in the statistics cannot move them."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self._ranges = ranges
        self._per_decade = _RIDGE_STEPS_PER_DECADE * (2 if any(each.l1_ratio for each in ranges) else 1)
        first = math.floor(self._per_decade * math.log10(min(each.first for each in ranges)) + 1e-6)
        opening = self._per_decade * math.log10(max(each.beyond(0) for each in ranges))
        self.Cs = 10.0 ** (
            np.arange(first, opening + _MOST_DECADES * self._per_decade + 1) / self._per_decade
        )

    @property
    def n_likely(self) -> int:
        """The count by which a search of tall data has ended."""
        return 1 + int(self.Cs.searchsorted(max(each.beyond(3) for each in self._ranges)))

    def has_ended(self, scores: Array) -> bool:
        """Given the mean scores (measures, ratios, Cs so far), of which higher is better."""
        C = self.Cs[scores.shape[2] - 1]
        return all(
            own.opening <= C
            and _has_stopped(each, _RIDGE_STEPS_PER_DECADE if own.l1_ratio else self._per_decade)
            for by_ratio in scores
            for own, each in zip(self._ranges, by_ratio, strict=True)
        )


def _has_stopped(scores: Array, window: int) -> bool:
    """The latest `window` are no better than the best before, and are not on their way up."""
    if len(scores) <= window:
        return False
    best = scores[:-window].max()
    margin = _NO_GAIN * abs(best) + 1e-6
    return not (scores[-window:].max() > best + margin or scores[-1] > scores[-2] + margin / window)
