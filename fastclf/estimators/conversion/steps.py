"""`Step`: a part of a scikit-learn model, which a refusal can name."""

from typing import NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

_CONVERTIBLE = (
    "from_sklearn takes LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis, GaussianNB, "
    "LogisticRegression, LogisticRegressionCV, SGDClassifier or one of fastclf's estimators, after any "
    "Pipeline or ColumnTransformer of SimpleImputer, StandardScaler, MinMaxScaler, RobustScaler and "
    "OneHotEncoder, and no subclass of those"
)


class Step(NamedTuple):
    estimator: BaseEstimator
    # As `set_params` spells it. It is empty for the whole model.
    path: str = ""

    def __str__(self) -> str:
        kind = type(self.estimator).__name__
        return f"step {self.path!r} ({kind})" if self.path else f"this {kind}"

    def inner(self, name: str, estimator: BaseEstimator) -> "Step":
        return Step(estimator, f"{self.path}__{name}" if self.path else name)

    def flattened(self) -> list["Step"]:
        """The steps of a pipeline, however nested, without those that only pass their input on."""
        if type(self.estimator) is Pipeline:
            return [step for named in self.estimator.steps for step in self.inner(*named).flattened()]
        return [] if self.estimator is None or isinstance(self.estimator, str) else [self]

    def refusal(self, reason: str) -> ValueError:
        return ValueError(f"cannot convert {self}: {reason}")

    def unknown_type(self) -> TypeError:
        """Types must match exactly, since a subclass may compute its results in another way."""
        return TypeError(f"cannot convert {self}, from {type(self.estimator).__module__}; {_CONVERTIBLE}")
