"""Estimators to and from model files."""

import os
import warnings
from typing import Any

import fastclf
from fastclf.estimators.base import Classifier
from fastclf.model_file import ESTIMATORS, SavedModel, read_model, write_model
from fastclf.model_file.archive import damaged
from fastclf.model_file.values import is_storable
from fastclf.schema import Columns


def save(model: Classifier, path: str | os.PathLike[str], label: str | None = None) -> None:
    """Write a fitted model. `label` names the column that `fastclf evaluate` takes the truth from."""
    state, name = model._fit, type(model).__name__
    if name not in ESTIMATORS:
        raise TypeError(
            f"a model file holds only fastclf's own estimators, not the subclass {name}; pickle it"
        )
    model._validate_params()
    label = label or _label_of(model, state.columns)
    write_model(path, SavedModel(name, _storable_parameters(model), state, label))


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` or `fastclf fit` wrote. No code from the file is run."""
    saved = read_model(path)
    try:
        model = getattr(fastclf, saved.estimator)(**saved.parameters)
        model._validate_params()
    except (TypeError, ValueError) as error:
        raise damaged(path, error) from error
    model._state = saved.state
    model._label = saved.label, saved.state.columns
    return model


def _label_of(model: Classifier, columns: Columns) -> str | None:
    """`partial_fit` and `with_priors` keep a loaded model's `Columns`, and so its label. `fit` does not."""
    label, loaded = getattr(model, "_label", (None, None))
    return label if loaded is columns else None


def _storable_parameters(model: Classifier) -> dict[str, Any]:
    parameters: dict[str, Any] = model.get_params(deep=False)
    for name in [name for name, value in parameters.items() if not is_storable(value)]:
        warnings.warn(
            f"{name} is a {type(parameters.pop(name)).__name__}, which a model file cannot hold. The loaded "
            f"model scores the same but has the default {name}; set it again before any further fit.",
            stacklevel=4,
        )
    return parameters
