"""`Uses`: all that a pipeline reads from one raw column, restated as one number or as levels."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from fastclf.estimators.conversion.features import (
    NULLS,
    Cell,
    Encoding,
    Feature,
    Indicator,
    Mark,
    Replacement,
)
from fastclf.estimators.conversion.steps import Step
from fastclf.levels import Level, Levels
from fastclf.spelling import as_typed

# By the position of a pipeline's feature. Those that are left out read 0.
Readings = dict[int, float]
# A value that no step has seen.
_UNSEEN = object()


def _minus(readings: Readings, others: Readings) -> Readings:
    changes = {at: readings.get(at, 0) - others.get(at, 0) for at in readings | others}
    return {at: change for at, change in changes.items() if change}


class Restated(NamedTuple):
    """The readings are `base`, plus each of fastclf's features of the column times its entry in `own`."""

    own: list[Readings]
    base: Readings
    levels: Levels | None = None
    # NaN if a hole is an error.
    fill: float = math.nan
    # What a hole adds to the readings of its fill.
    mark: Readings | None = None
    # What None adds to the readings of NaN, if the pipeline takes both.
    between_nulls: Readings | None = None


@dataclass
class Uses:
    # The column, as users call it.
    key: str | int
    numbers: dict[int, Cell] = field(default_factory=dict)
    marks: dict[int, Mark] = field(default_factory=dict)
    # For each group, the features that show it.
    encodings: dict[Encoding, dict[int | None, list[int]]] = field(default_factory=dict)

    def add(self, at: int, feature: Feature) -> None:
        match feature.reading:
            case Indicator(encoding, group):
                self.encodings.setdefault(encoding, defaultdict(list))[group].append(at)
            case Mark() as mark:
                self.marks[at] = mark
            case cell:
                self.numbers[at] = cell

    def _sought(self) -> list[tuple[Step, object]]:
        """Each imputer, with each value that it takes for missing."""
        cells = [*self.numbers.values(), *(mark.cell for mark in self.marks.values())]
        cells += [encoding.cell for encoding in self.encodings]
        seekers: list[Replacement | Mark] = [each for cell in cells for each in cell.replacements]
        seekers += self.marks.values()
        return [(each.step, value) for each in seekers for value in each.missing]

    def nulls_refusal(self) -> ValueError:
        steps = [*(each.step for each in self.encodings), *(step for step, _ in self._sought())]
        return steps[0].refusal(
            f"None and NaN score differently in column {self.key!r}, and fastclf reads both as missing; "
            "fit it with one spelling, which is also any imputer's missing_values"
        )

    def restated(self) -> Restated:
        return self._as_levels() if self.encodings else self._as_number()

    def _readings(self, value: object) -> Readings:
        readings: Readings = {at: 1 for at, mark in self.marks.items() if mark.is_set(value)}
        for encoding, shown in self.encodings.items():
            readings |= dict.fromkeys(shown.get(encoding.group_of(value), ()), 1)
        return readings | {at: float(cast(float, cell.read(value))) for at, cell in self.numbers.items()}

    def _between(self, nulls: list[object]) -> Readings | None:
        return _minus(*map(self._readings, nulls)) if len(nulls) == len(NULLS) else None

    def _as_number(self) -> Restated:
        sought = self._sought()
        for step, value in sought:
            if value not in NULLS:
                raise step.refusal(
                    f"missing_values={value!r} in the numbers of column {self.key!r}, where only NaN and "
                    "nulls are holes; put NaN in its place, and set missing_values=numpy.nan"
                )
        slopes: Readings = dict.fromkeys(self.numbers, 1)
        nulls: list[object] = [
            null
            for null in NULLS
            if any(value is null for _, value in sought)
            and all(cell.read(null) not in NULLS for cell in self.numbers.values())
        ]
        if not nulls:
            # A column that nothing reads may hold anything.
            return Restated([slopes], {}, fill=math.nan if self.numbers else 0.0)
        at_hole = self._readings(nulls[-1])
        # Where imputers disagree, the mark makes up the difference.
        fill = next((at_hole[at] for at in self.numbers), 0.0)
        mark = _minus(at_hole, dict.fromkeys(self.numbers, fill))
        return Restated([slopes], {}, fill=fill, mark=mark, between_nulls=self._between(nulls))

    def _is_level(self, value: object) -> bool:
        """Whether the pipeline scores it, and not as it does an unseen value."""
        if any(each.refuses_unknown and not each.knows(value) for each in self.encodings):
            return False
        return any(each.knows(value) for each in self.encodings) or any(
            mark.is_set(value) for mark in self.marks.values()
        )

    def _as_levels(self) -> Restated:
        step = next(iter(self.encodings)).step
        if self.numbers:
            raise step.refusal(
                f"column {self.key!r} is also used as a number, and a fastclf column is one or the other; "
                "copy it under another name, and fit again"
            )
        candidates = [value for each in self.encodings for value in each.groups]
        candidates += [value for _, value in self._sought()]
        values = [each for each in dict.fromkeys(candidates) if each not in NULLS and self._is_level(each)]
        if not (all(type(each) is str for each in values) or all(map(_is_finite_number, values))):
            raise step.refusal(
                f"the categories of column {self.key!r} are neither all text nor all finite numbers; "
                "turn them into text, and fit again"
            )
        nulls: list[object] = list(filter(self._is_level, NULLS))
        # Texts are not respelt, as a fit's would be, since scikit-learn tells "a" from "a ".
        spelt = {_plain_number(value): value for value in values}
        spelt = spelt if len(spelt) == len(values) else {cast(Level, value): value for value in values}
        if nulls and "" in spelt and self._readings("") == self._readings(nulls[-1]):
            del spelt[""]
        levels = sorted(spelt)  # type: ignore[type-var]
        base = self._readings(_UNSEEN)
        return Restated(
            [_minus(self._readings(value), base) for value in [*map(spelt.get, levels), *nulls[-1:]]],
            base,
            Levels((*levels, *[None] * bool(nulls))),
            between_nulls=self._between(nulls),
        )


def _is_finite_number(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _plain_number(value: object) -> Level:
    """As a fit would hold it: 1 for 1.0, and 0.1 for the float32 that stands for that."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else as_typed(value)
    return cast(Level, value)
