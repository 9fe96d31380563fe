"""What `estimators/sklearn_private.py` assumes of scikit-learn. A failure says which part has changed."""

import pytest
from sklearn.base import BaseEstimator

import fastclf
from fastclf.registry import ESTIMATORS


@pytest.mark.parametrize("method", ["_get_param_names", "_validate_params"])
def test_the_private_methods_exist(method):
    assert hasattr(BaseEstimator, method), f"scikit-learn has dropped {method}; mend sklearn_private.py"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_validate_params_holds_every_parameter_to_its_constraints(name):
    estimator = getattr(fastclf, name)
    estimator()._check_parameters()
    for parameter in estimator().get_params():
        with pytest.raises(ValueError, match=f"'{parameter}' parameter of {name}"):
            estimator(**{parameter: object()})._check_parameters()
