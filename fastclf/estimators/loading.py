"""`load`: an estimator from a model file."""

import os

import fastclf
from fastclf.estimators.base import Classifier
from fastclf.model_file import read_model
from fastclf.model_file.archive import damaged
from fastclf.model_file.saved_model import FittedState


def load(path: str | os.PathLike[str]) -> Classifier[FittedState]:
    """Open a model that `save` or `fastclf fit` wrote. No code from the file is run."""
    saved = read_model(path)
    try:
        model: Classifier[FittedState] = getattr(fastclf, saved.estimator)(**saved.parameters)
        model._check_parameters()
    except (TypeError, ValueError) as error:
        raise damaged(path, error) from error
    model._state = saved.state
    return model
