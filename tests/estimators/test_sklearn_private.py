"""What `estimators/sklearn_private.py` assumes of scikit-learn. A failure says which part has changed."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer

import fastclf
from fastclf.estimators.sklearn_private import fills_of, inputs_of
from fastclf.registry import ESTIMATORS


@pytest.mark.parametrize("method", ["_get_param_names", "_validate_params"])
def test_the_private_methods_exist(method):
    assert hasattr(BaseEstimator, method), f"scikit-learn has dropped {method}; mend sklearn_private.py"


def test_fitted_steps_keep_what_conversion_reads():
    X = np.array([[0, 1], [4, np.nan]], np.float32)
    imputer = SimpleImputer(strategy="constant", fill_value=0.1)
    columns = ColumnTransformer([("last", imputer, [-1])], remainder="passthrough").fit(X)
    assert (inputs_of(columns, "last"), inputs_of(columns, "remainder")) == ([1], [0])
    assert np.float32(*fills_of(columns.named_transformers_["last"])) == columns.transform(X)[-1, 0]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_validate_params_holds_every_parameter_to_its_constraints(name):
    estimator = getattr(fastclf, name)
    estimator()._check_parameters()
    for parameter in estimator().get_params():
        with pytest.raises(ValueError, match=f"'{parameter}' parameter of {name}"):
            estimator(**{parameter: object()})._check_parameters()
