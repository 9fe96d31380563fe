"""scikit-learn's logistic models, as the state of a `LogisticRegression`."""

import math

import numpy as np
from sklearn.base import BaseEstimator

from fastclf.estimators.conversion.source import Source
from fastclf.estimators.logistic import LogisticRegression
from fastclf.logistic.state import LogisticState


def from_logistic(source: Source) -> LogisticRegression:
    """A search for the penalty gives the model that it chose."""
    model = source.model
    # Releases before 1.8 also fit one class against the rest, and a softmax of two classes.
    scheme = getattr(model, "multi_class", None)
    if scheme == "ovr" or model.solver == "liblinear":
        _require_softmax(source, 'fit it with another solver and no multi_class="ovr"')
    # Those two scores are -s and s, so the log-odds are 2 s.
    factor = 2 if scheme == "multinomial" and len(source.classes) == 2 else 1
    C, l1_ratio = _penalty_of(model)
    parameters = source.parameters("fit_intercept", "class_weight")
    estimator = LogisticRegression(C=C, l1_ratio=l1_ratio, **parameters)
    return as_logistic(source, estimator, math.isfinite(C), factor)


def _penalty_of(model: BaseEstimator) -> tuple[float, float]:
    """`C` and `l1_ratio`. `alpha` stands for 1 / `C` from 1.10, and until 1.9 `penalty` overrides both."""
    if hasattr(model, "l1_ratio_"):
        # A search may repeat its choice for each class.
        C = 1 / np.ravel(model.alpha_)[0] if hasattr(model, "alpha_") else np.ravel(model.C_)[0]
        l1_ratio = np.ravel(model.l1_ratio_)[0]
    else:
        C, l1_ratio = getattr(model, "C", "deprecated"), model.l1_ratio
        C = (1 / model.alpha if model.alpha else np.inf) if isinstance(C, str) else C
    if (penalty := getattr(model, "penalty", "deprecated")) is None or math.isinf(C):
        return np.inf, 0.0
    return float(C), {"l1": 1.0, "l2": 0.0}.get(penalty, float(l1_ratio or 0.0))


def _require_softmax(source: Source, remedy: str) -> None:
    """For a model that fits each class against the rest, which is a softmax only if there are two."""
    if len(source.classes) > 2:
        raise source.step.refusal(
            f"its {len(source.classes)} classes are fitted one against the rest, which is not a softmax; "
            f"{remedy}"
        )


def from_sgd(source: Source) -> LogisticRegression:
    if (loss := source.model.loss) != "log_loss":
        raise source.step.refusal(f'its loss is {loss!r}; only loss="log_loss" is a logistic model')
    _require_softmax(source, "fit fastclf.MiniBatchLogisticRegression instead")
    estimator = LogisticRegression(**source.parameters("fit_intercept", "class_weight"))
    return as_logistic(source, estimator, source.model.penalty is not None)


def as_logistic(
    source: Source, estimator: LogisticRegression, is_penalised: bool, factor: float = 1
) -> LogisticRegression:
    """Any model whose probabilities are the softmax of `factor` times its linear scores."""
    columns, (coef, intercept) = source.recoding.columns, source.linear_parameters()
    # LDA takes no steps.
    n_iter = int(np.max(getattr(source.model, "n_iter_", 0)))
    estimator.missing = "indicator" if columns.fills else "error"
    estimator.unseen = "error" if columns.refuses_unseen else "ignore"
    estimator.categorical_features = list(map(columns.key, columns.levels)) or "from_dtype"
    estimator._state = LogisticState(
        type(estimator).__name__,
        columns,
        source.classes,
        factor * coef,
        factor * intercept,
        source.recoding.centre,
        n_iter,
        n_iter < getattr(source.model, "max_iter", math.inf),
        is_penalised,
    )
    return estimator
