"""`Levels`: the values of one categorical column that a model knows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, cast

import numpy as np

from fastclf.arrays import Array
from fastclf.spelling import (
    UNKNOWN,
    Spellings,
    appearance,
    as_typed,
    has_two_spellings,
    is_null,
    tidy_type,
    without_point,
)

# What a model file can hold. None is the level of a null.
Level = str | int | float | bool | None
MOST_LEVELS = 10_000_000
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,37}")


@dataclass(frozen=True, repr=False)
class Levels:
    """All text or all numbers: sorted unless `is_ordered`, and with None last."""

    values: tuple[Level, ...] = ()
    is_ordered: bool = field(default=False, compare=False)
    # The latest dictionary that was matched with these, and the result. `fastclf.rows.dictionary` keeps it.
    matched: list[tuple[object, Array]] = field(default_factory=list, compare=False, init=False)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.values, self.is_ordered)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{len(self):,} levels>"

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.values)

    def as_array(self) -> Array:
        """Of numbers if NumPy holds them exactly, and otherwise of objects."""
        if {type(value) for value in self.values} in ({int}, {float}, {bool}):
            array = np.array(self.values)
            if array.tolist() == list(self.values):
                return array
        return np.array(self.values, object)

    def as_integers(self) -> "Levels":
        """Texts as integers, if that changes the spelling of none but for a point."""
        texts = [without_point(value) if isinstance(value, str) else value for value in self.values]
        if not all(text is None or (isinstance(text, str) and _INTEGER.fullmatch(text)) for text in texts):
            return self
        return Levels().including([text and int(text) for text in texts])

    def including(self, values: Sequence[object], order: Sequence[object] | None = None) -> "Levels":
        """With those of `values` that match none of these. `order` is that of an ordered type."""
        if self.values:
            values = [
                values[at] for at in np.flatnonzero(self.spellings.positions(values) == UNKNOWN).tolist()
            ]
        if not values:
            return self
        is_ordered = self.is_ordered if self.values else order is not None
        new = values[:-1] if values[-1] is None else values
        new = new if tidy_type(new) else _respelt(new)
        has_null = None in self.values[-1:] or len(new) < len(values)
        old = [value for value in self.values if value is not None]
        merged: list[Any] = [*old, *new]
        if old and new and isinstance(old[0], str) != isinstance(new[0], str):
            merged = list(map(str, merged))
        if not is_ordered:
            merged.sort()
        elif order is not None and UNKNOWN not in (ranks := Spellings(order).positions(merged)):
            merged = [merged[at] for at in ranks.argsort(kind="stable")]
        levels = Levels((*merged, *[None] * has_null), is_ordered)
        if len(levels.spellings.exact) == len(levels):
            return levels
        return Levels(tuple(dict.fromkeys(levels.values)), is_ordered)

    def positions_in(self, wider: "Levels") -> Array:
        return wider.spellings.positions(self.values)


def _respelt(values: Sequence[object]) -> list[object]:
    """One spelling for each level, whatever the order of the values. Nulls are left out."""
    plain = [_plain(value) for value in values if not is_null(value)]
    if not any(isinstance(value, str) for value in plain):
        return cast(list[object], plain)
    texts = list(map(str, plain))
    return [*map(without_point, texts)] if has_two_spellings(set(texts)) else [*texts]


def _plain(value: object) -> Level:
    """A whole number is an integer whatever its dtype, since a null turns pandas' integers into floats."""
    if isinstance(value, np.integer | np.floating | np.bool_):
        value = value.item()
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return int(value) if value == int(value) else as_typed(float(value))
    return value if isinstance(value, int) and type(value) in (int, bool) else appearance(value)
