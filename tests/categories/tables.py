"""Seeded raw tables, and the oracles' fits of them on explicit 0/1 columns."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp

from tests import lineup, reference

CITIES = np.array(["Oslo", "Århus", "New York", "東京", None], object)
PLANS = np.array(["pro", "basic", "free"], object)


def customers(rows=600, classes=3, seed=0, dtype=np.float64):
    """Numbers between text columns, one of which has nulls. Every column tells of the class."""
    rng = np.random.default_rng(seed)
    city, plan, numbers = rng.integers(5, size=rows), rng.integers(3, size=rows), rng.normal(size=(rows, 2))
    cells = np.column_stack([numbers, np.eye(5)[city], np.eye(3)[plan]])
    scores = cells @ rng.normal(0, 0.4, (10, classes)) + rng.gumbel(size=(rows, classes))
    columns = {
        "income": (30 + 8 * numbers[:, 0]).astype(dtype),
        "city": pd.Series(CITIES[city], dtype=object),
        "age": (numbers[:, 1] / 4).astype(dtype),
        "plan": pd.Series(PLANS[plan], dtype=object),
    }
    return pd.DataFrame(columns), scores.argmax(axis=1)


def some_zero_weights(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(0.2, 3, rows) * (rng.random(rows) > 0.15)


def levels_of(table, weights=None):
    """Of the columns that are not floats."""
    table, levels = table if weights is None else table[weights > 0], {}
    for key in table:
        if table[key].dtype.kind != "f":
            levels[key] = sorted(set(table[key].dropna())) + [None] * bool(table[key].isna().any())
    return levels


def marks_of(column, levels):
    cells = column.to_numpy(object, na_value=None)
    return np.column_stack([cells == level for level in levels]).astype(float)


def expanded(table, levels, unseen=0.0):
    """Each categorical column as its 0/1 columns, which are all `unseen` where it has another level."""
    parts = []
    for key in table:
        part = marks_of(table[key], levels[key]) if key in levels else table[[key]].to_numpy(float)
        parts.append(np.where(part.any(axis=1, keepdims=True), part, unseen) if key in levels else part)
    return np.hstack(parts)


def counted_joint(table, y, weights, given):
    """Naive Bayes: Gaussians for the numbers, and smoothed counts for the levels."""
    levels, weights = levels_of(table, weights), reference.weights_of(y, weights)
    by_class = reference.one_hot(y) * weights[:, None]
    totals = by_class.sum(axis=0)
    joint = np.tile(np.log(totals / totals.sum()), (len(given), 1))
    if numeric := [key for key in table if key not in levels]:
        fit = reference.naive_bayes(table[numeric].to_numpy(float), y, weights)
        joint = fit.predict_joint_log_proba(given[numeric].to_numpy(float))
    for key, own in levels.items():
        counts = marks_of(table[key], own).T @ by_class
        joint += marks_of(given[key], own) @ np.log((counts + 1) / (totals + len(own)))
    return joint


def expected_log_proba(model, table, y, weights=None, given=None):
    """For a logistic model, by its own coefficients once they are shown to be optimal."""
    name, levels = type(model).__name__, levels_of(table, weights)
    X, given = expanded(table, levels), table if given is None else given
    if name in lineup.LOGISTIC:
        fit, settings = (model.coef_, model.intercept_), {"C": model.C, "fit_intercept": model.fit_intercept}
        assert reference.logistic_gap(*fit, X, y, weights, **settings) <= lineup.PROMISED_GAP[name]
        return reference.logistic_log_proba(*fit, expanded(given, levels))
    if name == lineup.NAIVE_BAYES:
        return log_softmax(counted_joint(table, y, weights, given), axis=1)
    kept = reference.independent_columns(X if weights is None else X[weights > 0])
    oracle = lineup.gaussian_oracle(model, X[:, kept], y, weights)
    joint = oracle.predict_joint_log_proba(expanded(given, levels, np.nan)[:, kept])
    return joint - logsumexp(joint, axis=1, keepdims=True)


def listed(model):
    return {key: levels.tolist() for key, levels in model.categories_.items()}


def assert_right_fit(model, table, y, weights=None, *, given=None, atol=1e-8):
    assert listed(model) == levels_of(table, weights)
    expected = np.exp(expected_log_proba(model, table, y, weights, given))
    assert_allclose(model.predict_proba(table if given is None else given), expected, rtol=0, atol=atol)


def build(name, **params):
    """A search's choice must be one that the oracle can fit without the redundant columns."""
    return lineup.build(name, **({"shrinkages": [0.0]} if name == lineup.CV else {}) | params)
