"""Probabilistic classifiers on Numba kernels, with a scikit-learn API.

Names are imported on first use, so that a program pays for Numba and scikit-learn only if it needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# It must see the forks that come before the first fit.
from fastclf.machinery import forks as _forks  # noqa: F401
from fastclf.registry import ESTIMATORS as _ESTIMATORS

if TYPE_CHECKING:
    from fastclf.errors import UnseenLevelWarning as UnseenLevelWarning
    from fastclf.estimators.conversion.importing import from_sklearn as from_sklearn
    from fastclf.estimators.discriminant import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from fastclf.estimators.discriminant import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis
    from fastclf.estimators.discriminant_cv import DiscriminantAnalysisCV as DiscriminantAnalysisCV
    from fastclf.estimators.gaussian import SingularCovarianceWarning as SingularCovarianceWarning
    from fastclf.estimators.loading import load as load
    from fastclf.estimators.logistic import LogisticRegression as LogisticRegression
    from fastclf.estimators.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from fastclf.estimators.logistic_path import logistic_path as logistic_path
    from fastclf.estimators.minibatch import MiniBatchLogisticRegression as MiniBatchLogisticRegression
    from fastclf.estimators.naive_bayes import GaussianNB as GaussianNB
    from fastclf.estimators.warming import warm_up as warm_up
    from fastclf.gaussian.moments import ClassMoments as ClassMoments
    from fastclf.kernels.single_row import score_row as score_row

__version__ = "0.1.0"

_MODULES = {
    **{name: f"estimators.{entry.module}" for name, entry in _ESTIMATORS.items()},
    "ClassMoments": "gaussian.moments",
    "SingularCovarianceWarning": "estimators.gaussian",
    "UnseenLevelWarning": "errors",
    "from_sklearn": "estimators.conversion.importing",
    "load": "estimators.loading",
    "logistic_path": "estimators.logistic_path",
    "score_row": "kernels.single_row",
    "warm_up": "estimators.warming",
}
__all__ = [*_MODULES, "__version__"]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'fastclf' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fastclf.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
