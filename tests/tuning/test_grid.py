"""The grid that follows the data leaves no better penalty beyond either end."""

import numpy as np
import pytest

from fastclf import LogisticRegressionCV


def drawn(kind, n=1500):
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(n, 30)), rng.logistic(size=n)
    X, score = {
        "noise": (z, 0),
        "plain": (z, z[:, :5].sum(axis=1)),
        "separable": (z[:, :3], 1e3 * z[:, 0]),
        "loud noise, faint signal": (z * np.where(np.arange(30), 1e5, 1e-2), 2 * z[:, 0]),
        "a small difference": (np.column_stack([z[:, 1:], z[:, 1] + z[:, 0] / 1000]), 2 * z[:, 0]),
        "nanoseconds": (np.column_stack([z[:, 0] / 100, 1.7e18 + 1e16 * z[:, 1]]), 2 * z[:, 0]),
        "a code": (np.column_stack([np.where(z[:, 0] > 2.5, 9999, z[:, 0] / 100), z[:, 1:4]]), 2 * z[:, 0]),
        "no intercept": (z[:, :5] + 100, z[:, 0] - z[:, 1]),
        "wide": (z[:60].repeat(20, axis=1) + rng.normal(size=(60, 600)), 3 * z[:, 0]),
    }[kind]
    return X, (score + noise > 0)[: len(X)]


@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize(
    "kind",
    [
        "noise",
        "plain",
        "separable",
        "loud noise, faint signal",
        "a small difference",
        "nanoseconds",
        "a code",
        "no intercept",
        "wide",
    ],
)
def test_nothing_better_lies_beyond_or_between(kind, ratio):
    X, y = drawn(kind)
    settings = {"l1_ratios": [ratio], "cv": 3, "fit_intercept": kind != "no intercept"}
    auto = LogisticRegressionCV(**settings).fit(X, y)
    fine = LogisticRegressionCV(Cs=np.geomspace(1e-15, 1e7, 150), **settings).fit(X, y)
    assert -auto.scores_.mean(axis=0).max() <= -fine.scores_.mean(axis=0).max() * 1.01


def test_a_constant_table_gives_the_shares():
    model = LogisticRegressionCV(l1_ratios=[0, 1]).fit(np.ones((40, 2)), np.arange(40) % 4 == 0)
    assert model.predict_proba(np.ones((1, 2)))[0, 1] == pytest.approx(0.25)
