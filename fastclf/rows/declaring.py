"""Which columns are categorical, before any of their levels are known."""

import numbers
from collections.abc import Iterable, Sequence

import numpy as np

from fastclf.errors import listed, shown
from fastclf.levels import Levels
from fastclf.schema import Columns

# What `categorical_features` adds: names, positions, or a truth value for each column.
Named = Sequence[object]


def positions_of(named: Named, count: int, names: tuple[str, ...] | None) -> list[int]:
    if len(named) and all(isinstance(each, bool | np.bool_) for each in named):
        if len(named) != count:
            raise ValueError(
                f"categorical_features has {len(named)} truth values, but X has {count} features; "
                "pass one for each"
            )
        return [at for at, is_named in enumerate(named) if is_named]
    return [_position_of(each, count, names) for each in named]


def _position_of(key: object, count: int, names: tuple[str, ...] | None) -> int:
    if isinstance(key, str):
        if names and key in names:
            return names.index(key)
        remedy = f"name some of {listed(names)}" if names else "X has no names, so give positions"
        raise ValueError(f"categorical_features names {shown(key)}, which is not a feature of X; {remedy}")
    if not (isinstance(key, numbers.Integral) and -count <= int(key) < count):
        raise ValueError(
            f"categorical_features holds {key!r}; pass names, or positions from 0 to {count - 1}"
        )
    return int(key) % count


def declared(count: int, names: tuple[str, ...] | None, named: Named, by_type: Iterable[int] = ()) -> Columns:
    return Columns(
        count, names, {at: Levels() for at in sorted({*by_type, *positions_of(named, count, names)})}
    )


def check_count(count: int, expected: Columns, model: str) -> None:
    if count != expected.count:
        raise ValueError(
            f"X has {count} features, but {model} is expecting {expected.count} features as input; "
            "pass the columns that it was fitted on"
        )
