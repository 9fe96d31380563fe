"""Public tables with text columns and holes reach the figures that scikit-learn's encoders gave."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss

from tests import datasets, reference
from tests.lineup import EXACT, MINIBATCH, NAIVE_BAYES, PROMISED_GAP, build

# The optimum at C=1, its test log loss, and naive Bayes' test error.
FIGURES = {
    "adult_raw": (10309.658607, 0.31758, 0.1688),
    "insteval": (32123.550279, 0.62795, 0.3576),
    "credit": (1425.396753, 0.43790, 0.2183),
}
pytestmark = [
    pytest.mark.parametrize("data", FIGURES),
    pytest.mark.filterwarnings("ignore::fastclf.UnseenLevelWarning"),
]


def split(data):
    table = pd.read_csv(datasets.path(data))
    is_training = table.pop("split") == "train"
    return table[is_training], table[~is_training], table.columns[-1]


def encoded(table, names):
    numbers = table.select_dtypes("number")
    imputer = SimpleImputer(add_indicator=True).fit(numbers)
    parts = [sparse.csr_array(imputer.transform(numbers))]
    own = [*numbers, *(f"{key} is missing" for key in numbers.columns[imputer.indicator_.features_])]
    for key in table.columns.difference(numbers.columns):
        codes, levels = pd.factorize(table[key], use_na_sentinel=False)
        parts.append(sparse.csr_array((np.ones(len(table)), (np.arange(len(table)), codes))))
        own += [f"{key} is missing" if pd.isna(level) else f"{key}={level}" for level in levels]
    assert sorted(own) == sorted(names)
    return sparse.hstack(parts, "csc")[:, pd.Index(own).get_indexer(names)]


@pytest.mark.parametrize("name", [EXACT, MINIBATCH])
def test_logistic_optimum_and_log_loss(name, data):
    (training, test, label), (optimum, loss, _) = split(data), FIGURES[data]
    model = build(name, missing="indicator").fit(training, label)
    X = encoded(training.drop(columns=label), list(model.coef_names_))
    objective = reference.logistic_objective(model.coef_, model.intercept_, X, training[label].to_numpy())
    assert -1e-9 < objective / optimum - 1 <= PROMISED_GAP[name]
    tolerance = 5e-5 if name == EXACT else 1e-2
    assert log_loss(test[label], model.predict_proba(test)) == pytest.approx(loss, abs=tolerance)


def test_naive_bayes_error(data):
    training, test, label = split(data)
    model = build(NAIVE_BAYES, missing="marginalize").fit(training, label)
    assert np.mean(model.predict(test) != test[label]) == pytest.approx(FIGURES[data][2], abs=5e-5)
