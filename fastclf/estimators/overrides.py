"""Letting a subclass's override of one scoring method reach those that scikit-learn derives from it.

Without an override each method is one pass of a kernel, and calls no other.
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from fastclf.arrays import Array

# For each derived method, the one that it is derived from.
Sources: TypeAlias = Mapping[str, str]
GENERATIVE: Sources = {"predict_proba": "predict_log_proba", "predict_top_k": "predict_proba"}
LINEAR: Sources = {
    "predict": "decision_function",
    "predict_proba": "decision_function",
    "predict_log_proba": "predict_proba",
    "predict_top_k": "predict_proba",
}


def following_overrides(subclass: type, base: type, sources: Sources) -> frozenset[str]:
    """The methods that derive, directly or not, from one that `subclass` does not inherit from `base`."""

    def follows(method: str) -> bool:
        source = sources.get(method)
        return source is not None and (
            getattr(subclass, source) is not getattr(base, source) or follows(source)
        )

    return frozenset(filter(follows, sources))


def best_of(decisions: ArrayLike) -> Array:
    """As indexes of the classes."""
    scores = np.asarray(decisions)
    return np.asarray(scores.argmax(axis=1) if scores.ndim == 2 else scores > 0, np.intp)


def probabilities_of(decisions: ArrayLike) -> Array:
    scores = np.asarray(decisions)
    return np.asarray(
        softmax(scores, axis=1) if scores.ndim == 2 else expit(np.column_stack([-scores, scores]))
    )


def leaders_of(probabilities: ArrayLike, k: int) -> tuple[Array, Array]:
    """The indexes and probabilities of each row's k best classes. A tie goes to the first."""
    values = np.asarray(probabilities)
    order = np.argsort(-values, axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(values, order, axis=1)
