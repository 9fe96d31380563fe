"""What every model file holds, whatever its estimator."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.search_results import SearchResults
from fastclf.gaussian.state import GaussianState
from fastclf.logistic.state import LogisticState
from fastclf.model_file import states
from fastclf.model_file.archive import damaged, read_archive, write_archive
from fastclf.model_file.contents import Contents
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
    # The name of the column that held the labels, if the model was fitted on files.
    label: str | None = None

    @property
    def search(self) -> SearchResults | None:
        return self.state.search if isinstance(self.state, GaussianState) else None


def write_model(path: str | os.PathLike[str], model: SavedModel) -> None:
    """Replace `path` in one step, and only with a file that can be read back."""
    state, contents = model.state, Contents()
    columns = state.columns
    contents.put(
        estimator=model.estimator,
        parameters=model.parameters,
        label=model.label,
        n_columns=int(columns.count),
        column_names=columns.names and list(map(str, columns.names)),
        levels={name: list(levels) for name, levels in columns.levels.items()},
        classes=state.classes,
    )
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
        return _model(contents)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise damaged(path, error) from error


def _model(contents: Contents) -> SavedModel:
    if (name := contents.value("estimator", str)) not in ESTIMATORS:
        raise ValueError(f"it names an unknown estimator, {name[:60]!r}")
    state = _READERS[ESTIMATORS[name].family](contents, name, _columns(contents), _classes(contents))
    parameters, label = contents.value("parameters", dict), contents.optional("label", str)
    return SavedModel(name, parameters, state, label)


def _columns(contents: Contents) -> Columns:
    count, names = contents.count("n_columns"), contents.optional("column_names", list)
    levels = contents.value("levels", dict)
    if not count:
        raise ValueError("it has no columns")
    if names is not None and not (_are_names(names) and len(names) == count):
        raise ValueError(f"its header does not name {count} different columns")
    if not (levels.keys() <= set(names or ()) and all(map(_are_names, levels.values()))):
        raise ValueError("its header's levels do not fit its columns")
    return Columns(
        count, tuple(names) if names else None, {name: tuple(each) for name, each in levels.items()}
    )


def _are_names(names: object) -> bool:
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return False
    return len(set(names)) == len(names) > 0


def _classes(contents: Contents) -> Array:
    classes: Array = contents.value("classes", np.ndarray)
    if classes.ndim != 1 or not len(classes) or not (classes[:-1] < classes[1:]).all():
        raise ValueError("its classes are not distinct and sorted")
    return classes
