"""Which coefficients the data can tell apart, which matters once no penalty does."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.whitening import Columnwise, Subspace
from fastclf.rows.base import Array

# Finding redundant columns takes an eigendecomposition. With more, damping the steps has to do.
MOST_COLUMNS = 2000


class Redundancy(NamedTuple):
    """Masks over the intercept and the columns. Fitting the `independent` ones alone reaches the optimum."""

    independent: Array
    identified: Array
    # Of the rows about the centre that the fit uses.
    covariance: Array


def redundancy_of(moments: ClassMoments, fit_intercept: bool) -> Redundancy:
    """`moments` are pooled."""
    mean = moments.overall()[0]
    scatter = moments.total_scatter(mean * fit_intercept)
    if not fit_intercept:
        moments = replace(moments, means=np.zeros_like(moments.means), scatter=scatter)
    columns, within = Columnwise(moments), moments.pooled_covariance()
    independent, redundancies = columns.varies.copy(), columns.constants()
    if columns.plain_whitening(within) is None:
        subspace = Subspace(columns, within)
        independent[columns.varies], redundancies = subspace.independent_columns, subspace.redundancies()
    # A redundancy takes in the intercept unless its columns sum to zero, rather than to some other constant.
    sizes = np.abs(redundancies) @ (np.abs(mean) + np.sqrt(scatter.diagonal() / moments.counts.sum()))
    has_intercept = fit_intercept and not (np.abs(redundancies @ mean) > 1e-6 * sizes).any()
    identified = np.append(has_intercept, ~redundancies.any(axis=0))
    return Redundancy(np.append(fit_intercept, independent), identified, scatter / moments.counts.sum())
