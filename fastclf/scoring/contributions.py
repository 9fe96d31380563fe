"""What each column contributes to a score, as a function of its cell, in NumPy alone.

A contribution is what a column adds to one class's score, against the mean of the other classes' scores,
less the same averaged over the training rows.
"""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.schema import Places
from fastclf.scorers import Contributions, CountedScorer, DiagonalScorer, LinearScorer


class Training(NamedTuple):
    """What the average over the training rows takes. A linear score needs only the features' means."""

    # Whether each class has a score. The others are explained as if the rest were not there.
    is_scored: Array
    # Each feature's mean and variance where it was not a hole, and the share of the weight where it was not.
    mean: Array
    variance: Array | float = 0.0
    observed: Array | float = 1.0


def contributions_of(
    scorer: LinearScorer | DiagonalScorer, places: Places, training: Training
) -> Contributions:
    mean, observed = training.mean, training.observed
    squares, slopes, at_mean = (_contrasts(each, training.is_scored) for each in scorer.expansion(mean))
    spread = squares * training.variance
    # This form keeps a large `at_mean` from cancelling where there were no holes.
    constants, holes = (1 - observed) * at_mean - observed * spread, -observed * (at_mean + spread)

    # From a level's 0 to its 1.
    levels = slopes + squares * (1 - 2 * mean)
    if isinstance(scorer, CountedScorer):
        levels = _contrasts(scorer.level_terms(places.spans()), training.is_scored)
    unseen = np.empty((len(levels), len(places.sizes)))
    for column, span in enumerate(places.spans()):
        # An unseen level reads as the scorer's centre.
        unseen[:, column] = np.einsum("kj,j->k", levels[:, span], scorer.centre[span] - mean[span])
        levels[:, span] -= np.einsum("kj,j->k", levels[:, span], mean[span])[:, None]
    squares, slopes, constants, holes = (
        each[:, places.numbers] for each in (squares, slopes, constants, holes)
    )
    return Contributions(mean[places.numbers], squares, slopes, constants, holes, levels, unseen)


def _contrasts(terms: Array, is_scored: Array) -> Array:
    """Each class's terms, less the mean of the other classes'."""
    # Measuring from one class keeps a term that all have in common exactly zero.
    terms, count = terms - terms[is_scored.argmax()], np.count_nonzero(is_scored)
    return np.asarray((count * terms - terms[is_scored].sum(axis=0)) / (count - 1))
