"""Following the raw columns through scikit-learn's fitted transformers."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils.validation import check_is_fitted

from fastclf.estimators.conversion.features import (
    BEYOND_ANY_CELL,
    NULLS,
    Cell,
    Encoding,
    Feature,
    Indicator,
    Mark,
    Replacement,
    plain,
)
from fastclf.estimators.conversion.steps import Step
from fastclf.estimators.sklearn_private import fills_of, inputs_of


def check_steps(transformers: Sequence[Step], *last: Step) -> None:
    """Raise unless these transformers can be traced, and each step takes what the one before gives."""
    for step in transformers:
        if type(step.estimator) not in _TRACERS:
            raise step.unknown_type()
    for step in (*transformers, *last):
        check_is_fitted(step.estimator)
    for earlier, step in pairwise((*transformers, *last)):
        names = list(getattr(step.estimator, "feature_names_in_", ()))
        if names and hasattr(earlier.estimator, "get_feature_names_out"):
            given = list(earlier.estimator.get_feature_names_out())
            if given != names and set(given) == set(names):
                raise step.refusal(f"{earlier} gives its columns in another order; fit them together")


def check_width(step: Step, features: Sequence[Feature]) -> None:
    if (expected := step.estimator.n_features_in_) != len(features):
        raise step.refusal(
            f"it was fitted on {expected} columns and is given {len(features)}; fit the steps together"
        )


def traced(transformers: Sequence[Step], features: list[Feature]) -> list[Feature]:
    """What steps that have passed `check_steps` make of these features."""
    for step in transformers:
        check_width(step, features)
        features = list(_TRACERS[type(step.estimator)](step, features))
    return features


def _column_transformer(step: Step, features: list[Feature]) -> Iterator[Feature]:
    weights = step.estimator.transformer_weights or {}
    for name, transformer, _ in step.estimator.transformers_:
        if transformer == "drop" or not (inputs := inputs_of(step.estimator, name)):
            continue
        check_steps(steps := step.inner(name, transformer).flattened())
        outputs = traced(steps, [features[at] for at in inputs])
        if (weight := weights.get(name)) is not None and not np.all(weight):
            raise step.refusal(f"transformer_weights is 0 for {name!r}; drop those columns instead")
        yield from (
            outputs if weight is None else _scaled(step, outputs, 0, 1 / np.asarray(weight, np.float64))
        )


def _passthrough(step: Step, features: list[Feature]) -> Iterator[Feature]:
    """A fitted `ColumnTransformer` holds "passthrough" as a `FunctionTransformer` of no function."""
    if step.estimator.func is not None:
        raise step.refusal("it runs a function; apply that to the table, and convert the steps after it")
    return iter(features)


def _scaled(
    step: Step, features: list[Feature], shift: ArrayLike, scale: ArrayLike, typical: ArrayLike | None = None
) -> Iterator[Feature]:
    if not (np.isfinite(shift).all() and np.isfinite(scale).all()):
        raise step.refusal(
            "one of its columns had no values, so it turns every number there into NaN; drop that column, "
            "or impute first, and fit again"
        )
    # NumPy reads None as NaN.
    values = (np.broadcast_to(np.array(each, np.float64), len(features)) for each in (shift, scale, typical))
    return map(Feature.scaled, features, *(each.tolist() for each in values))


def _standard_scaler(step: Step, features: list[Feature]) -> Iterator[Feature]:
    scaler = step.estimator
    shift, scale = scaler.mean_ if scaler.with_mean else 0, scaler.scale_ if scaler.with_std else 1
    return _scaled(step, features, shift, scale, scaler.mean_)


def _robust_scaler(step: Step, features: list[Feature]) -> Iterator[Feature]:
    scaler = step.estimator
    shift, scale = scaler.center_ if scaler.with_centering else 0, scaler.scale_ if scaler.with_scaling else 1
    return _scaled(step, features, shift, scale, scaler.center_)


def _min_max_scaler(step: Step, features: list[Feature]) -> Iterator[Feature]:
    scaler = step.estimator
    if scaler.clip:
        raise step.refusal(
            "clip=True is not linear; set clip=False on the fitted step, and clip the table to its "
            "data_min_ and data_max_"
        )
    scale = 1 / scaler.scale_.astype(np.float64)
    return _scaled(step, features, -scaler.min_ * scale, scale, scaler.data_min_ + scaler.data_range_ / 2)


def _imputer(step: Step, features: list[Feature]) -> Iterator[Feature]:
    imputer, pandas = step.estimator, sys.modules.get("pandas")
    is_any_null = pandas and imputer.missing_values is pandas.NA
    missing = NULLS if is_any_null else (plain(imputer.missing_values),)
    if missing[0] not in NULLS and any(map(_is_derived, features)):
        raise step.refusal(
            f"it looks for missing_values={missing[0]!r} in columns that are already scaled or encoded; "
            "put it first"
        )
    for feature, fill in zip(features, map(plain, fills_of(imputer)), strict=True):
        # NaN stands for a column that had no values.
        if fill is not math.nan or imputer.keep_empty_features:
            yield _filled(feature, Replacement(step, missing, fill))
    for at in imputer.indicator_.features_ if imputer.add_indicator else ():
        yield Feature(Mark(step, features[at].cell, missing))


def _is_derived(feature: Feature) -> bool:
    return feature.is_scaled or not isinstance(feature.reading, Cell)


def _filled(feature: Feature, replacement: Replacement) -> Feature:
    if not isinstance(cell := feature.reading, Cell):
        # Marks and indicators have no holes.
        return feature
    if isinstance(fill := replacement.fill, int | float) and feature.is_scaled:
        replacement = replacement._replace(fill=plain(feature.reading_at(fill)))
    return feature._replace(reading=Cell(cell.column, (*cell.replacements, replacement)))


def _binarizer(step: Step, features: list[Feature]) -> Iterator[Feature]:
    """Only as `to_sklearn` uses it, to mark holes."""
    threshold = step.estimator.threshold
    for feature in features:
        match feature.reading:
            case Cell(column, [*earlier, Replacement(_, missing, float(fill))]) if (
                (fill - feature.shift) / feature.scale > threshold >= BEYOND_ANY_CELL
            ):
                yield Feature(Mark(step, Cell(column, tuple(earlier)), missing))
            case _:
                raise step.unknown_type()


def _one_hot_encoder(step: Step, features: list[Feature]) -> Iterator[Feature]:
    for at, feature in enumerate(features):
        encoding, groups = _encoding(step, at, feature.cell)
        if not _is_derived(feature):
            yield from (Feature(Indicator(encoding, group)) for group in groups)
            continue
        of_unset, of_set = map(encoding.groups.get, (0, 1))
        is_mark = isinstance(feature.reading, Mark) and not feature.is_scaled
        if not (is_mark and encoding.groups.keys() == {0, 1} and of_unset != of_set):
            raise step.refusal("it encodes columns that are already scaled or encoded; give it the raw ones")
        # An imputer's mark becomes itself and its complement.
        yield from (feature if group == of_set else feature.scaled(1, -1) for group in groups)


def _encoding(step: Step, at: int, cell: Cell) -> tuple[Encoding, list[int]]:
    """Of the encoder's column `at`, with the groups that are not dropped."""
    encoder = step.estimator
    if (categories := encoder.categories_[at]).dtype.kind not in "biufUO":
        raise step.refusal(f"it has categories of dtype {categories.dtype}; turn them into text")
    # The attribute is absent unless min_frequency or max_categories is set.
    infrequent = encoder.infrequent_categories_[at] if hasattr(encoder, "infrequent_categories_") else None
    values, rare = list(map(plain, categories)), set(map(plain, () if infrequent is None else infrequent))
    frequent = [value for value in values if value not in rare]
    groups = {value: group for group, value in enumerate(frequent)} | dict.fromkeys(rare, len(frequent))
    unknown_group = len(frequent) if rare and _is_unknown_infrequent(encoder.handle_unknown) else None
    drop = None if encoder.drop_idx_ is None else encoder.drop_idx_[at]
    dropped = None if drop is None else groups[values[drop]]
    return Encoding(step, cell, groups, unknown_group, encoder.handle_unknown == "error"), [
        group for group in range(len(frequent) + bool(rare)) if group != dropped
    ]


@cache
def _is_unknown_infrequent(handle_unknown: str) -> bool:
    """Under "warn" that depends on the release, whatever its documentation says, so it is tried."""
    if handle_unknown != "warn":
        return handle_unknown == "infrequent_if_exist"
    with warnings.catch_warnings(action="ignore"), config_context(transform_output="default"):
        return bool(OneHotEncoder(handle_unknown="warn", max_categories=1).fit([[0]]).transform([[1]]).sum())


_TRACERS: dict[type, Callable[[Step, list[Feature]], Iterator[Feature]]] = {
    Binarizer: _binarizer,
    ColumnTransformer: _column_transformer,
    FunctionTransformer: _passthrough,
    MinMaxScaler: _min_max_scaler,
    OneHotEncoder: _one_hot_encoder,
    RobustScaler: _robust_scaler,
    SimpleImputer: _imputer,
    StandardScaler: _standard_scaler,
}
