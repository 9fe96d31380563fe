"""From the user's labels to sorted classes and a code for each row."""

import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from fastclf.arrays import Array
from fastclf.errors import BadRowError
from fastclf.kernels.labels import TASK_LABELS, UNKNOWN, LabelAreas, LabelSearch, find_labels
from fastclf.machinery.records import scratch
from fastclf.rows.base import holds_numbers, is_numpy_like

MAX_CLASSES = 2**16
# Sorting this many labels finds all common classes. The rest are then looked up, not sorted.
_SAMPLE = 2048
_CONTINUOUS = (
    "Unknown label type: continuous. y has fractional or infinite values, and a classifier needs "
    "a few discrete classes; bin y, or use a regression model"
)


def encode_labels(y: Any, n_jobs: int | None = None) -> tuple[Array, Array]:
    """Sorted `classes` and int32 `codes`, such that classes[codes] is y."""
    if not is_numpy_like(y) and (encoded := _encode_series(y, n_jobs)):
        return encoded
    if isinstance(y, np.ma.MaskedArray):
        _refuse_missing(np.ma.getmaskarray(y))
    labels = np.asarray(y)
    if (
        labels.dtype.kind == "U"
        and isinstance(y, list | tuple)
        and not all(isinstance(each, str) for each in y)
    ):
        # NumPy would turn a NaN or a number among strings into text.
        labels = np.asarray(y, object)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"y should be a 1d array with one label for each row, got shape {labels.shape} instead"
        )
    if labels.dtype.kind in "OT":
        return _encode_objects(labels.astype(object, copy=False))
    if labels.dtype.kind == "V" and holds_numbers(labels.dtype):
        labels = labels.astype(np.float64)
    return _encode(labels, n_jobs)


def _encode(labels: Array, n_jobs: int | None) -> tuple[Array, Array]:
    classes = np.unique(labels[:: len(labels) // _SAMPLE + 1])
    _check_classes(classes, labels)
    if len(labels) < _SAMPLE:
        return classes, classes.searchsorted(labels).astype(np.int32)
    codes, n_missed = _look_up(labels, classes, n_jobs)
    if n_missed:
        missed = labels[codes == UNKNOWN]
        classes = np.union1d(classes, missed)
        _check_classes(classes, labels)
        codes, n_missed = _look_up(labels, classes, n_jobs)
    if n_missed:
        # Equal labels with other bytes, such as 0.0 and -0.0.
        codes[codes == UNKNOWN] = classes.searchsorted(labels[codes == UNKNOWN])
    return classes, codes


def _look_up(labels: Array, classes: Array, n_jobs: int | None) -> tuple[Array, int]:
    word = next(size for size in (8, 4, 2, 1) if labels.itemsize % size == 0)
    keys = [
        np.ascontiguousarray(each, labels.dtype).view(f"u{word}").reshape(len(each), -1)
        for each in (labels, classes)
    ]
    bits, n_tasks = len(classes).bit_length() + 3, -(-len(labels) // TASK_LABELS)
    codes, misses = np.empty(len(labels), np.int32), np.empty(n_tasks, np.int64)
    given = LabelSearch(labels=keys[0], classes=keys[1], bits=bits, codes=codes, misses=misses)
    areas = scratch(np.int32, LabelAreas(slots=(1, 2**bits)))
    find_labels.run(areas, given, n_tasks=n_tasks, work=16 * labels.nbytes, n_jobs=n_jobs)
    return codes, int(misses.sum())


def _encode_objects(labels: Array) -> tuple[Array, Array]:
    items = labels.tolist()
    distinct = set(items)
    if any(map(is_missing_value, distinct)):
        _refuse_missing(np.array([is_missing_value(item) for item in items]))
    if all(isinstance(item, numbers.Real | np.bool_ | Decimal) for item in distinct):
        classes = _exact_array(sorted(distinct))
    elif all(isinstance(item, str) for item in distinct) or all(isinstance(item, bytes) for item in distinct):
        classes = np.array(sorted(distinct), object)
    else:
        kinds = " and ".join(sorted({type(item).__name__ for item in distinct}))
        raise ValueError(f"Unknown label type: y holds {kinds}; use all strings, or all whole numbers")
    _check_classes(classes, labels)
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    return classes, np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))


def _exact_array(labels: list[Any]) -> Array:
    """Whole decimals become integers. Those that no dtype of NumPy holds stay Python's."""
    if any(isinstance(label, Decimal) for label in labels):
        if not all(math.isfinite(label) and label == int(label) for label in labels):
            raise ValueError(_CONTINUOUS)
        labels = list(map(int, labels))
    array = np.array(labels)
    return array if array.tolist() == labels else np.array(labels, object)


def _encode_series(y: Any, n_jobs: int | None) -> tuple[Array, Array] | None:
    """None unless y is a column of a table. Its own library finds the distinct texts or categories."""
    import narwhals as nw

    from fastclf.rows.series import as_series, decoded

    if (series := as_series(y)) is None:
        table = nw.from_native(y, pass_through=True)
        is_one_column = isinstance(table, nw.DataFrame) and table.shape[1] == 1
        return encode_labels(table[:, 0].to_native(), n_jobs) if is_one_column else None
    series = decoded(series)
    if series.null_count():
        _refuse_missing(series.is_null().to_numpy())
    if (kind := type(series.dtype)) not in (nw.String, nw.Categorical, nw.Enum):
        # Polars would round its 128-bit integers on their way to NumPy.
        is_wide = kind in (nw.Int128, nw.UInt128)
        labels = np.array(series.to_list(), object) if is_wide else np.asarray(series.to_native())
        return encode_labels(labels, n_jobs)
    if series.implementation.is_pandas_like():
        positions, levels = series.to_native().factorize()
        classes, codes = encode_labels(np.asarray(levels))
    else:
        levels = series.unique().to_list()
        places = list(range(len(levels)))
        positions = series.cast(nw.String).replace_strict(levels, places, return_dtype=nw.Int32).to_numpy()
        classes, codes = encode_labels(np.array(levels, object))
    return classes, codes.take(positions)


def is_missing_value(label: Any) -> bool:
    # Comparing pandas.NA gives pandas.NA, which is neither true nor false.
    is_itself = label == label
    return label is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)


def _refuse_missing(is_missing: Array) -> None:
    if is_missing.any():
        raise BadRowError(
            int(is_missing.argmax()), " has a missing label (y is NaN or null); drop the row or label it"
        )


def _check_classes(classes: Array, labels: Array) -> None:
    if classes.dtype.kind in "fmM" and np.isnan(classes).any():
        _refuse_missing(np.isnan(labels))
    if classes.dtype.kind == "c" or (
        classes.dtype.kind == "f" and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise ValueError(_CONTINUOUS)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} distinct labels, and the limit is {MAX_CLASSES:,} classes; "
            "if it is a continuous target, bin it or use a regression model"
        )


def merged_classes(a: Array, b: Array) -> Array:
    """The sorted union, refusing to mix text with numbers as NumPy silently would."""
    if not len(a) or not len(b):
        return a if len(a) else b
    if isinstance(a[0], str | bytes) != isinstance(b[0], str | bytes):
        raise ValueError(
            f"labels such as {a[:1].tolist()[0]!r} and {b[:1].tolist()[0]!r} mix text with numbers; "
            "use one kind"
        )
    return np.union1d(a, b)


class OneClassError(ValueError):
    """All the weight is in one class, which is the only one of `classes`."""

    def __init__(self, classes: Array) -> None:
        super().__init__(classes)
        self.classes = classes

    def __str__(self) -> str:
        label = self.classes.tolist()[0]
        return f"y has only one class with any weight, {label!r}; a fit needs at least two classes"


def require_weight(classes: Array) -> None:
    """`classes` are those that have any weight."""
    if len(classes) == 0:
        raise ValueError("every sample_weight is zero; give some rows weight")


def require_two_classes(classes: Array) -> None:
    """`classes` are those that have any weight."""
    require_weight(classes)
    if len(classes) == 1:
        raise OneClassError(classes)
