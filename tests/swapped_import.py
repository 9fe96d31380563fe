"""A pytest plugin that runs scikit-learn's own tests on fastclf's estimators: `make test-sklearn`."""

import inspect
import re

import pytest
from sklearn import discriminant_analysis, linear_model, naive_bayes

import fastclf

SWAPPED = {
    "LinearDiscriminantAnalysis": discriminant_analysis,
    "QuadraticDiscriminantAnalysis": discriminant_analysis,
    "GaussianNB": naive_bayes,
    "LogisticRegression": linear_model,
    "LogisticRegressionCV": linear_model,
}
NAMES = re.compile(rf"\b({'|'.join(SWAPPED)})\b")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The test files are imported during collection, and scikit-learn is as it was afterwards."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in SWAPPED.items():
            patch.setattr(module, name, getattr(fastclf, name))
        return (yield)


def uses_fastclf(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    classes = [each.__name__ for each in parameters if isinstance(each, type)]
    return bool(NAMES.search(" ".join([*classes, inspect.getsource(item.function)])))


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not uses_fastclf(item)])
    items[:] = filter(uses_fastclf, items)
