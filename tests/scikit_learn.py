"""scikit-learn's own estimators, spelt as the installed release wants."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

LOGISTIC_DEFAULTS = LogisticRegression().get_params()


def logistic(C=1.0, l1_ratio=0.0, **params):
    if "alpha" in LOGISTIC_DEFAULTS:
        return LogisticRegression(alpha=1 / C, l1_ratio=l1_ratio, **params)
    if LOGISTIC_DEFAULTS.get("penalty") != "l2":
        return LogisticRegression(C=C, l1_ratio=l1_ratio, **params)
    if np.isinf(C):
        return LogisticRegression(penalty=None, **params)
    if l1_ratio in (0, 1):
        return LogisticRegression(C=C, penalty="l1" if l1_ratio else "l2", **params)
    return LogisticRegression(C=C, penalty="elasticnet", l1_ratio=l1_ratio, **params)


def with_params(estimator, **params):
    """Skips the test if this release lacks one of them."""
    if absent := params.keys() - estimator.get_params().keys():
        pytest.skip(f"this scikit-learn's {type(estimator).__name__} has no {' or '.join(sorted(absent))}")
    return estimator.set_params(**params)


def is_unbiased(discriminant):
    """Whether this LDA or QDA divides a scatter by its degrees of freedom, as older releases' `svd` does."""
    # A variance of 1 gives log-odds of 2 here, and the unbiased one of 2 gives 1.
    model = clone(discriminant).fit([[-1], [1], [1], [3]], [0, 0, 1, 1])
    return model.decision_function([[2]])[0] == pytest.approx(1)
