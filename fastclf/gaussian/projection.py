"""Fisher's discriminant directions: the projection that spreads the class means most."""

from dataclasses import dataclass, field

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.gaussian.moments import ClassMoments
from fastclf.kernels.outputs import SCORES
from fastclf.linalg import last_columns
from fastclf.scorers import LinearScorer, PooledScorer
from fastclf.scoring.engine import Engine
from fastclf.scoring.passes import Results
from fastclf.scoring.predictor import Predictor

# Spreads or distances that differ by less than this share count as equal.
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Projection:
    """(x - origin) @ scalings has unit variance within classes, in order of the variance between them."""

    origin: Array
    scalings: Array
    variance_ratios: Array
    _engines: dict[int, Engine] = field(default_factory=dict)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the engines, which hold addresses in this process."""
        return type(self), (self.origin, self.scalings, self.variance_ratios)

    def engine(self, count: int) -> Engine:
        """The first `count` coordinates of a row are the scores of a linear scorer."""
        if count not in self._engines:
            # Two classes would have one logit, so two coordinates get a third, of zeros.
            scorer = LinearScorer.zeros(self.origin, 3 if count == 2 else max(1, count))
            scorer.coef[:count] = self.scalings[:, :count].T
            self._engines[count] = Engine(scorer)
        return self._engines[count]


@serial_blas
def discriminant_projection(moments: ClassMoments, density: PooledScorer, priors: Array) -> Projection:
    d, has_weight = len(density.centre), moments.counts > 0
    factor, centred, priors = (
        density.factors[0],
        moments.means[has_weight] - density.centre,
        priors[has_weight],
    )
    origin = priors @ centred
    _, spreads, directions = np.linalg.svd(
        np.sqrt(priors)[:, None] * (centred - origin) @ factor.T, full_matrices=False
    )
    count = min(d, len(priors) - 1)
    scalings = factor.T @ directions[:count].T
    scalings = scalings @ _canonical_turn((centred - origin) @ scalings, spreads[:count])
    variances = spreads[:count] ** 2
    return Projection(density.centre + origin, scalings, variances / (variances.sum() or 1))


def _canonical_turn(heights: Array, spreads: Array) -> Array:
    """A rotation that settles what the SVD leaves open, in a way that depends on neither LAPACK nor units.

    `heights` (K, count) holds the class means' coordinates. Directions of equal spread are aimed at the
    first classes in turn, and each then points towards the first of its farthest classes.
    """
    turn = np.eye(len(spreads))
    ends = np.flatnonzero(spreads[1:] < (1 - _TIE) * spreads[:-1]) + 1
    for tied in np.split(np.arange(len(spreads)), ends):
        if len(tied) > 1 and spreads[tied[0]] > _TIE * spreads[0]:
            means = heights[:, tied].T
            lengths = np.linalg.norm(means, axis=0)
            is_first = last_columns((means * (lengths > _TIE * lengths.max()))[:, ::-1])[::-1]
            turn[np.ix_(tied, tied)] = np.linalg.qr(means[:, is_first], mode="complete")[0]
    heights = heights @ turn
    farthest = (np.abs(heights) >= (1 - _TIE) * np.abs(heights).max(axis=0)).argmax(axis=0)
    return np.asarray(turn * np.where(heights[farthest, np.arange(len(spreads))] < 0, -1, 1))


def project(projection: Projection, count: int, predictor: Predictor, X: object, n_jobs: int | None) -> Array:
    rows = predictor.rows_of(X, n_jobs)
    values = np.empty((rows.n_rows, count), rows.real)
    projection.engine(count).run(rows, Results(SCORES, values, np.empty((rows.n_rows, 0), np.intp)), n_jobs)
    return values
