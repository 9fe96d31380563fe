"""`SharedRows`: one table as the training sets of many fits, whose passes are made together.

A training set is all the rows, with no weight on those that it lacks. Whatever its fits measure goes into
one reading of each batch. Their gradients also go into one product.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.folds import Splits
from fastclf.logistic.passes import BatchPass, Layout, Request, Sums
from fastclf.rows.labelled import Batch, Dataset, Total
from fastclf.schema import Columns
from fastclf.tuning.coordinates import Coordinates
from fastclf.tuning.lockstep import Lockstep
from fastclf.tuning.stacks import MOST_LOGITS, Stacked, gradients


class _Measure(NamedTuple):
    training_set: int
    columns: Columns
    measure: Callable[[Batch], object]


@dataclass(frozen=True)
class _Totals:
    each: list[object]

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(list(map(operator.add, self.each, other.each)))


class _Reading:
    """Answers questions about one batch, whose holes are not filled."""

    def __init__(self, splits: Splits, columns: Columns, n_jobs: int | None, batch: Batch) -> None:
        self._batch, self._n_jobs, self._filled = batch, n_jobs, filled(batch, columns, n_jobs)
        self._weights = np.empty((len(splits), batch.rows.n_rows))
        for own, repeats in zip(self._weights, splits.repeats(batch), strict=True):
            np.multiply(repeats, batch.weights if len(batch.weights) else 1.0, out=own)

    def training_set(self, index: int, columns: Columns) -> Batch:
        return replace(filled(self._batch, columns, self._n_jobs), weights=self._weights[index])

    def __call__(self, shared: Layout | None, questions: Sequence[_Measure | Stacked]) -> _Totals:
        totals, alike = dict[int, object](), dict[tuple[int, Real], dict[int, Stacked]]()
        for at, each in enumerate(questions):
            if isinstance(each, _Measure):
                totals[at] = each.measure(self.training_set(each.training_set, each.columns))
            else:
                alike.setdefault((len(each.theta), each.layout.real), {})[at] = each
        for (n_logits, _), models in alike.items():
            assert shared
            for places in np.array_split(
                list(models), min(len(models), -(-len(models) * n_logits // MOST_LOGITS))
            ):
                totals.update(
                    zip(places, self._gradients(shared, [models[at] for at in places]), strict=True)
                )
        return _Totals([totals[at] for at in range(len(questions))])

    def _gradients(self, shared: Layout, models: list[Stacked]) -> list[Sums]:
        if len(models) > 1:
            return gradients(shared, models, self._filled, self._weights)
        ((index, layout, theta),) = models
        batch = replace(self._filled, weights=self._weights[index])
        return [
            BatchPass(replace(layout, centre=shared.centre, segment=shared.segment), batch)(theta, Request())
        ]


def filled(batch: Batch, columns: Columns, n_jobs: int | None) -> Batch:
    return batch.read_as(columns, n_jobs) if columns.fills else batch


class SharedRows:
    """`data` has no fills, and `columns` has those of all rows, if any."""

    def __init__(self, data: Dataset, columns: Columns, splits: Splits, n_jobs: int | None) -> None:
        self.data, self.columns, self.splits = data, columns, splits
        reading = partial(_Reading, splits, columns, n_jobs)
        self._held = None if data.reading_work else data.total(reading)
        self._read = self._held or data.repeatable(reading)
        self.lockstep = Lockstep[_Measure | Stacked, object](
            lambda asked: self._read(self.layout, asked).each
        )
        # Of all rows. Stacks need it, and it is known once they have been measured.
        self.layout: Layout | None = None
        self.n_fits = 1

    def training_set(self, index: int, columns: Columns) -> Dataset:
        return self._held.training_set(index, columns) if self._held else _TrainingSet(self, index, columns)

    def coordinates(self, columns: Columns, centre: Array) -> Coordinates:
        """Of a training set with those fills and that centre."""
        assert self.layout
        return Coordinates.between(columns, centre, self.columns, self.layout.centre)

    def gradient(self, model: Stacked) -> Sums:
        return cast(Sums, self.lockstep.ask(model))


class _TrainingSet(Dataset):
    """Of rows that are not in memory."""

    def __init__(self, shared: SharedRows, index: int, columns: Columns) -> None:
        self._shared, self._index, self.columns = shared, index, columns

    @property
    def n_sharing(self) -> int:
        return self._shared.n_fits

    @property
    def real(self) -> Real:
        return self._shared.data.real

    def total(self, measure: Callable[[Batch], Total]) -> Total:
        return cast(Total, self._shared.lockstep.ask(_Measure(self._index, self.columns, measure)))

    def mixed(self, random: np.random.Generator | None) -> Iterator[Batch]:
        raise NotImplementedError("exact fits measure such rows only by `total`")

    def read_as(self, columns: Columns, n_jobs: int | None) -> Dataset:
        return _TrainingSet(self._shared, self._index, columns)
