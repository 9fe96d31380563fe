"""Raw tables go through scikit-learn's tools as they would behind its encoders."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.categories.tables import build, customers
from tests.lineup import EXACT

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.UnseenLevelWarning")


def test_a_search_scores_as_with_encoders_in_front():
    table, y = customers()
    table.loc[::7, "age"], table.loc[3, "city"] = np.nan, "Bergen"
    encoders = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["city", "plan"]),
        remainder=SimpleImputer(add_indicator=True),
    )
    theirs = make_pipeline(encoders, linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10))
    ours, grid = (
        make_pipeline(build(EXACT, missing="indicator", tol=1e-10)),
        {"logisticregression__C": [0.1, 9]},
    )
    actual, expected = (
        GridSearchCV(each, grid, scoring="neg_log_loss", cv=3).fit(table, y).cv_results_["mean_test_score"]
        for each in (ours, theirs)
    )
    assert_allclose(actual, expected, rtol=1e-5)


def test_a_clone_or_a_new_fit_forgets_the_levels(name):
    table, y = customers()
    model = build(name, categorical_features=["plan"]).fit(table.assign(plan="old"), y)
    assert clone(model).get_params() == model.get_params()
    expected = clone(model).fit(table[200:], y[200:]).predict_proba(table[:200])
    folds = np.split(np.arange(600), 3)
    splits = [(np.setdiff1d(np.arange(600), fold), fold) for fold in folds]
    assert_allclose(cross_val_predict(model, table, y, cv=splits, method="predict_proba")[:200], expected)
    assert_allclose(model.fit(table[200:], y[200:]).predict_proba(table[:200]), expected)
