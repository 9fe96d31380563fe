"""Checking the class priors that a user gives."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastclf.arrays import Array

# One for each class, in order or by label. None stands for the classes' shares of the weight.
Priors: TypeAlias = ArrayLike | Mapping[Any, float] | None


def resolve_priors(priors: Priors, classes: Array, counts: Array) -> Array:
    """One for each class, summing to 1. A mapping or a labelled series is matched by label."""
    if priors is None:
        return np.asarray(counts / counts.sum())
    labels = classes.tolist()
    if hasattr(priors, "items"):
        by_label = dict(priors.items())
        if by_label.keys() != set(labels):
            raise ValueError(
                f"priors are given for {list(by_label)}, but the classes are {labels}; "
                "give one for each class"
            )
        priors = [by_label[label] for label in labels]
    try:
        values = np.array(priors, np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"priors is {priors!r}; pass a list of numbers, or a dict of them by label"
        ) from None
    if values.shape != classes.shape:
        raise ValueError(
            f"priors has shape {values.shape}, but there are {len(classes)} classes; give one for each class"
        )
    if not (values >= 0).all() or not 0 < values.sum() < np.inf:
        raise ValueError(f"priors are {values.tolist()}; they must be finite, non-negative and not all zero")
    # A class that partial_fit has been told of, but has not seen, has no density to weigh.
    if not (values * (counts > 0)).any():
        raise ValueError("priors are zero for every class that has rows; give some of those a positive prior")
    values *= counts > 0
    return np.asarray(values / values.sum())


@np.errstate(divide="ignore")
def log_priors_of(priors: Array) -> Array:
    return np.log(priors)
