"""Densities, new priors and top-k, in the cases that the sweeps against the oracle do not reach."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid

from tests import datasets
from tests.lineup import GENERATIVE, LDA, NAIVE_BAYES, QDA, build

X, y = datasets.correlated()
generative = pytest.mark.parametrize("name", GENERATIVE)


@generative
def test_the_density_integrates_to_one(name):
    line = np.linspace(-20, 20, 2001)
    density = np.exp(build(name).fit(X[:, :1], y).score_samples(line[:, None]))
    assert trapezoid(density, line) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("name", [LDA, QDA])
def test_redundant_columns_leave_the_density_alone(name):
    wide = np.column_stack([X, np.ones(len(y)), 2.54 * X[:, 0]])
    assert_allclose(build(name).fit(wide, y).score_samples(wide), build(name).fit(X, y).score_samples(X))


@generative
def test_new_priors_reweigh_the_posterior_and_the_density(name):
    model, priors = build(name).fit(X, y), np.array([0.05, 0.15, 0.8])
    joint = np.exp(model.predict_joint_log_proba(X)) * priors / model.priors_
    shifted = model.with_priors(priors)
    assert_allclose(shifted.predict_proba(X), joint / joint.sum(axis=1, keepdims=True))
    assert_allclose(shifted.score_samples(X), np.log(joint.sum(axis=1)))
    assert_array_equal(shifted.with_priors(None).predict_proba(X), model.predict_proba(X))


def test_top_k_is_the_head_of_the_sorted_probabilities(name):
    X, y = datasets.correlated(900, 4, 9)
    model = build(name).fit(X, y + 10)
    proba, (labels, top) = model.predict_proba(X), model.predict_top_k(X, 4)
    assert_array_equal(labels, np.argsort(-proba)[:, :4] + 10)
    assert_allclose(top, -np.sort(-proba)[:, :4])


@generative
def test_top_k_lists_a_class_that_is_ruled_out_last(name):
    labels, top = build(name, priors=[0.5, 0, 0.5]).fit(X, y).predict_top_k(X, 3)
    assert (labels[:, 2] == 1).all()
    assert not top[:, 2].any()


@pytest.mark.parametrize("name", [LDA, NAIVE_BAYES])
def test_top_k_of_many_classes_holds_no_table_of_all_scores(name):
    X, y = datasets.plain(20_000, 4, 1000)
    model = build(name).fit(X, y)
    model.predict_top_k(X, 5)
    tracemalloc.start()
    _, top = model.predict_top_k(X, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(X) * 1000 / 20
    assert_allclose(top[:200], -np.sort(-model.predict_proba(X[:200]))[:, :5])
