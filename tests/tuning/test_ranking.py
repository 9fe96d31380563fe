import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fastclf.tuning.ranking import Ranking

SHAPES = {
    "smooth": lambda z: z,
    "large ties": lambda z: np.where(abs(z) < 1, z.round(), z),
    "far clusters": lambda z: np.sign(z) * 1e6 + z * 1e-3,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_bounded_ranking_keeps_the_area(shape):
    rng = np.random.default_rng(0)
    z, weights = rng.normal(size=300_000), rng.exponential(size=300_000)
    y, scores = z + rng.logistic(size=len(z)) > 4, SHAPES[shape](z)
    parts = [
        Ranking.of(scores[rows], np.array([~y[rows], y[rows]]) * weights[rows]).bounded()
        for rows in np.array_split(np.arange(len(z)), 12)
    ]
    total = sum(parts[1:], parts[0])
    assert len(total.scores) < 33_000
    assert total.area() == pytest.approx(roc_auc_score(y, scores, sample_weight=weights), abs=2e-5)
