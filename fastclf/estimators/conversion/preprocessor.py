"""A model's `Columns`, as fitted scikit-learn transformers that make its features from the raw table."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from fastclf.arrays import Array
from fastclf.estimators.conversion.steps import Step
from fastclf.levels import Levels
from fastclf.schema import Columns


class _Part(NamedTuple):
    name: str
    transformer: BaseEstimator
    columns: list[int]
    # For each of its outputs, the model's feature.
    features: Array


def name_inputs(estimator: BaseEstimator, columns: Columns, positions: slice | list[int]) -> None:
    """Fitting on named columns would need a library of tables."""
    if columns.names:
        estimator.feature_names_in_ = np.array(columns.names, object)[positions]


def preprocessor_of(
    step: Step, columns: Columns, is_strict: bool, is_dense: bool
) -> tuple[BaseEstimator, Array]:
    """The transformer, and the model's feature for each of its outputs.

    An unseen level is an error if `is_strict`, and otherwise has no output.
    """
    # Two rows from which the transformers learn just what the model holds.
    rows = np.zeros((2, columns.count), object)
    parts = [*_numeric_parts(columns, rows), *_categorical_parts(step, columns, rows, is_strict, is_dense)]
    parts = [part for part in parts if part.columns]
    if len(parts) == 1:
        # A ColumnTransformer would make sparse input dense.
        whole = parts[0].transformer.fit(rows)
        fitted = [whole]
    else:
        whole = ColumnTransformer([part[:3] for part in parts], sparse_threshold=float(not is_dense)).fit(
            rows
        )
        fitted = [whole.named_transformers_[part.name] for part in parts]
    name_inputs(whole, columns, slice(None))
    for part, transformer in zip(parts, fitted, strict=True):
        name_inputs(transformer, columns, part.columns)
        if isinstance(transformer, OneHotEncoder):
            # The fit gave them the dtype of `rows`, and numbers are looked up only among numbers.
            transformer.categories_ = [each.copy() for each in transformer.categories]
    return whole, np.concatenate([part.features for part in parts])


def _numeric_parts(columns: Columns, rows: Array) -> list[_Part]:
    numeric, places = np.array(columns.numeric, np.intp), columns.places.numbers
    fills = np.array(columns.fills or [math.nan] * len(numeric))
    is_filled, numbers, marks = ~np.isnan(fills), places[: len(numeric)], places[len(numeric) :]
    rows[:, numeric[is_filled]] = fills[is_filled]
    rows[1, numeric[list(columns.marked)]] = math.nan
    imputer = SimpleImputer(add_indicator=bool(columns.marked))
    return [
        _Part("numbers", "passthrough", numeric[~is_filled].tolist(), numbers[~is_filled]),
        _Part("filled", imputer, numeric[is_filled].tolist(), np.append(numbers[is_filled], marks)),
    ]


def _categorical_parts(
    step: Step, columns: Columns, rows: Array, is_strict: bool, is_dense: bool
) -> list[_Part]:
    """One encoder for each dtype, since scikit-learn may read all of an encoder's columns as one array."""
    kinds: dict[str, list[tuple[int, Array, Array]]] = {}
    for (at, levels), start in zip(columns.levels.items(), columns.places.starts, strict=True):
        categories, positions = _categories(levels)
        if categories.dtype.kind == "f" and any(
            category != levels.values[level] and not math.isnan(category)
            for category, level in zip(categories.tolist(), positions, strict=True)
        ):
            raise step.refusal(
                f"OneHotEncoder would hold the levels of column {columns.key(at)!r} as floats, which "
                "round them; turn the column into text, and fit again"
            )
        rows[:, at] = categories[0]
        kinds.setdefault(f"{categories.dtype}_levels", []).append((at, categories, start + positions))
    parts = []
    for name, members in kinds.items():
        own_columns, all_categories, features = map(list, zip(*members, strict=True))
        # A cell that fastclf matches by another spelling is unknown there, which must not pass unsaid.
        encoder = OneHotEncoder(
            categories=all_categories,
            handle_unknown="error" if is_strict else "warn",
            sparse_output=not is_dense,
        )
        parts.append(_Part(name, encoder, own_columns, np.concatenate(features)))
    return parts


def _categories(levels: Levels) -> tuple[Array, Array]:
    """As `OneHotEncoder` wants them, with the level of each. A null has one for each of its spellings."""
    values = [value for value in levels.values if value is not None]
    has_null, types = len(values) < len(levels), set(map(type, values))
    order = sorted(range(len(values)), key=values.__getitem__)
    categories: list[object] = [values[at] for at in order]
    nulls: list[object]
    if types & {int, float}:
        nulls = [math.nan]
        is_whole = types == {int} and not has_null and levels.as_array().dtype == np.int64
        dtype: type = np.int64 if is_whole else np.float64
    else:
        nulls, dtype = [*[""] * (types == {str} and "" not in values), None, math.nan], object
    nulls *= has_null
    return np.array(categories + nulls, dtype), np.array(order + [len(values)] * len(nulls), np.intp)
