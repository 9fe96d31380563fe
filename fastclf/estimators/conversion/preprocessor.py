"""A model's `Columns`, as fitted scikit-learn transformers that make its features from the raw table."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Binarizer, OneHotEncoder, StandardScaler

from fastclf.arrays import Array
from fastclf.estimators.conversion.features import BEYOND_ANY_CELL
from fastclf.estimators.conversion.steps import Step
from fastclf.levels import Level, Levels
from fastclf.schema import Columns
from fastclf.spelling import as_typed

_ENCODER_NAMES = {"O": "levels", "i": "integer_levels", "f": "float_levels"}


class _Part(NamedTuple):
    name: str
    transformer: BaseEstimator
    columns: list[int]
    # One row, from which it learns just what the model holds.
    sample: Array
    # For each of its outputs, the model's feature.
    features: Array


def name_inputs(estimator: BaseEstimator, columns: Columns, positions: slice | list[int]) -> None:
    """Fitting on named columns would need a library of tables."""
    if columns.names:
        first = estimator[0] if isinstance(estimator, Pipeline) else estimator
        first.feature_names_in_ = np.array(columns.names, object)[positions]


def preprocessor_of(
    step: Step, columns: Columns, is_strict: bool, is_dense: bool
) -> tuple[BaseEstimator, Array]:
    """The transformer, and the model's feature for each of its outputs.

    An unseen level is an error if `is_strict`, and otherwise has no output.
    """
    parts = [*_numeric_parts(columns), *_categorical_parts(step, columns, is_strict, is_dense)]
    parts = [part for part in parts if part.columns]
    row = np.empty((1, columns.count), object)
    for part in parts:
        row[0, part.columns] = part.sample
    whole = ColumnTransformer([part[:3] for part in parts], sparse_threshold=float(not is_dense)).fit(row)
    name_inputs(whole, columns, slice(None))
    for part in parts:
        # They have seen objects, and must learn their own dtypes.
        name_inputs(whole.named_transformers_[part.name].fit(part.sample[None]), columns, part.columns)
    return whole, np.concatenate([part.features for part in parts])


def _numeric_parts(columns: Columns) -> list[_Part]:
    numeric, places = np.array(columns.numeric, np.intp), columns.places.numbers
    fills = np.array(columns.fills or [math.nan] * len(numeric))
    is_filled, numbers, marks = ~np.isnan(fills), places[: len(numeric)], places[len(numeric) :]
    bare, marked = numeric[~is_filled].tolist(), numeric[list(columns.marked)].tolist()
    # skl2onnx ignores an imputer's add_indicator, unsaid, and has no converter for MissingIndicator.
    marker = Pipeline(
        [
            ("as_floats", StandardScaler(with_mean=False, with_std=False)),
            ("fill", SimpleImputer(strategy="constant", fill_value=2 * BEYOND_ANY_CELL)),
            ("is_filled", Binarizer(threshold=BEYOND_ANY_CELL)),
        ]
    )
    return [
        _Part("numbers", "passthrough", bare, np.zeros(len(bare)), numbers[~is_filled]),
        _Part("filled", SimpleImputer(), numeric[is_filled].tolist(), fills[is_filled], numbers[is_filled]),
        _Part("is_missing", marker, marked, np.zeros(len(marked)), marks),
    ]


def _categorical_parts(step: Step, columns: Columns, is_strict: bool, is_dense: bool) -> Iterator[_Part]:
    """One encoder for each dtype, since scikit-learn may read all of an encoder's columns as one array."""
    categories, features = {}, {}
    for (at, levels), start in zip(columns.levels.items(), columns.places.starts, strict=True):
        categories[at], positions = _categories(levels)
        features[at] = start + positions
        if not {*levels.values} - {None} <= {*categories[at].tolist()}:
            raise step.refusal(
                f"OneHotEncoder would hold the levels of column {columns.key(at)!r} as floats, which "
                "round them; turn the column into text, and fit again"
            )
    for kind, name in _ENCODER_NAMES.items():
        if own := {at: each for at, each in categories.items() if each.dtype.kind == kind}:
            # A cell that fastclf matches by another spelling is unknown there, which must not pass unsaid.
            encoder = OneHotEncoder(
                categories=list(own.values()),
                handle_unknown="error" if is_strict else "warn",
                sparse_output=not is_dense,
            )
            sample = np.concatenate([each[:1] for each in own.values()])
            yield _Part(name, encoder, list(own), sample, np.concatenate([features[at] for at in own]))


def _as_single(level: Level) -> Level:
    """The float32 that a level such as 0.1 also stands for, if there is one."""
    with np.errstate(over="ignore"):
        single = float(np.float32(level)) if isinstance(level, float) else None
    return single if single and as_typed(single) == level else None


def _categories(levels: Levels) -> tuple[Array, Array]:
    """As `OneHotEncoder` wants them, with the level of each. A level has one for each of its spellings."""
    values = [value for value in levels.values if value is not None]
    has_null, types = len(values) < len(levels), set(map(type, values))
    places = {single: at for at, value in enumerate(values) if (single := _as_single(value)) is not None}
    places |= {value: at for at, value in enumerate(values)}
    categories: list[object] = [*sorted(places)]
    order = [places[value] for value in sorted(places)]
    nulls: list[object]
    # scikit-learn reads pandas' nullable and categorical booleans as numbers.
    if types & {int, float} or (types == {bool} and not has_null):
        nulls = [math.nan]
        is_whole = levels.as_array().dtype in (np.int64, np.bool_)
        dtype: type = np.int64 if is_whole else np.float64
    else:
        nulls, dtype = [*[""] * (types == {str} and "" not in values), None, math.nan], object
    nulls *= has_null
    return np.array(categories + nulls, dtype), np.array(order + [len(values)] * len(nulls), np.intp)
