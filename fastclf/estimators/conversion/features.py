"""`Feature`: a column that a pipeline has made, as a function of one column of the raw table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastclf.estimators.conversion.steps import Step

# The two spellings of a null, which scikit-learn tells apart. Containers find this NaN by its identity.
NULLS = (None, math.nan)
# A number above this was a hole that an imputer has filled. float32 holds twice as much.
BEYOND_ANY_CELL = 1e38


def plain(value: object) -> object:
    """Python's own value, with every NaN as the one in `NULLS`."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return math.nan if isinstance(value, float) and math.isnan(value) else value


class Replacement(NamedTuple):
    step: Step
    missing: tuple[object, ...]
    fill: object


class Cell(NamedTuple):
    """The raw cell, after any imputers."""

    column: int
    replacements: tuple[Replacement, ...] = ()

    def read(self, value: object) -> object:
        for _, missing, fill in self.replacements:
            value = fill if value in missing else value
        return value


class Mark(NamedTuple):
    """1 where an imputer finds the cell missing, and otherwise 0."""

    step: Step
    cell: Cell
    missing: tuple[object, ...]

    def is_set(self, value: object) -> bool:
        return self.cell.read(value) in self.missing


@dataclass(frozen=True, eq=False)
class Encoding:
    """What a `OneHotEncoder` makes of a cell. Infrequent categories share one group."""

    step: Step
    cell: Cell
    groups: Mapping[object, int]
    unknown_group: int | None
    refuses_unknown: bool

    def knows(self, value: object) -> bool:
        return self.cell.read(value) in self.groups

    def group_of(self, value: object) -> int | None:
        return self.groups.get(self.cell.read(value), self.unknown_group)


class Indicator(NamedTuple):
    """1 where the cell is in this group, and otherwise 0."""

    encoding: Encoding
    group: int


class Feature(NamedTuple):
    """(reading - shift) / scale"""

    reading: Cell | Mark | Indicator
    shift: float = 0.0
    scale: float = 1.0
    # A typical reading, if some step has measured one.
    centre: float = 0.0

    @property
    def cell(self) -> Cell:
        if isinstance(self.reading, Indicator):
            return self.reading.encoding.cell
        return self.reading.cell if isinstance(self.reading, Mark) else self.reading

    @property
    def is_scaled(self) -> bool:
        return (self.shift, self.scale) != (0, 1)

    def reading_at(self, value: float) -> float:
        return self.shift + self.scale * value

    def scaled(self, shift: float, scale: float, typical: float = math.nan) -> "Feature":
        """(self - shift) / scale, where self is near `typical` if that is known."""
        centre = self.centre if math.isnan(typical) else self.reading_at(typical)
        return Feature(self.reading, self.reading_at(shift), self.scale * scale, centre)
