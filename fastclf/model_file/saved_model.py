"""What every model file holds, whatever its estimator."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.state import GaussianState
from fastclf.logistic.state import LogisticState
from fastclf.logistic.tuned import TunedState
from fastclf.model_file import states
from fastclf.model_file.archive import damaged, read_archive, write_archive
from fastclf.model_file.columns import columns_of, put_columns
from fastclf.model_file.contents import Contents
from fastclf.model_file.migrations import migrate
from fastclf.registry import ESTIMATORS
from fastclf.schema import Columns

FittedState = GaussianState | LogisticState
_READERS: dict[str, Callable[[Contents, str, Columns, Array], FittedState]] = {
    "gaussian": states.gaussian_state,
    "logistic": states.logistic_state,
}


@dataclass(frozen=True)
class SavedModel:
    estimator: str
    parameters: dict[str, object]
    state: FittedState

    @property
    def label(self) -> str | None:
        """The name of the column that held the labels, if the model was fitted on files."""
        return self.state.columns.label

    @property
    def chosen(self) -> Mapping[str, object]:
        """The settings that a search chose, if there was one."""
        match self.state:
            case TunedState(tuned=tuned):
                return tuned.chosen()
            case GaussianState(search=search) if search:
                return search.params(search.best())
        return {}


def write_model(path: str | os.PathLike[str], model: SavedModel) -> None:
    """Replace `path` in one step, and only with a file that can be read back."""
    state, contents = model.state, Contents()
    contents.put(estimator=model.estimator, parameters=model.parameters, classes=state.classes)
    put_columns(contents, state.columns)
    match state:
        case GaussianState():
            states.put_gaussian(contents, state)
        case LogisticState():
            states.put_logistic(contents, state)
        case _:
            assert_never(state)
    try:
        _model(contents)
    except ValueError as error:
        raise ValueError(f"this {model.estimator} cannot be saved: {error}") from error
    write_archive(path, contents.header, contents.arrays)


def read_model(path: str | os.PathLike[str]) -> SavedModel:
    """Every array is checked against the header, since kernels trust their shapes."""
    contents = Contents(*read_archive(path))
    try:
        migrate(contents)
        return _model(contents)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise damaged(path, error) from error


def _model(contents: Contents) -> SavedModel:
    if (name := contents.value("estimator", str)) not in ESTIMATORS:
        raise ValueError(f"it names an unknown estimator, {name[:60]!r}")
    state = _READERS[ESTIMATORS[name].family](contents, name, columns_of(contents), _classes(contents))
    return SavedModel(name, contents.value("parameters", dict), state)


def _classes(contents: Contents) -> Array:
    classes: Array = contents.value("classes", np.ndarray)
    if classes.ndim != 1 or not len(classes) or not (classes[:-1] < classes[1:]).all():
        raise ValueError("its classes are not distinct and sorted")
    return classes
