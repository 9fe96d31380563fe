"""`References`: the level of each categorical column that its others are measured against."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fastclf.arrays import Array
from fastclf.rows.labelled import Batch, Dataset
from fastclf.schema import Places


class References(NamedTuple):
    """Features are counted from 1 here, after the intercept, as in a logit's parameters."""

    # For each column that has a reference: its features, and the one that is the reference.
    spans: tuple[range, ...]
    levels: tuple[int, ...]
    # The features that add up to 1 on every row: the intercept, or else the first categorical column.
    constant: range
    size: int

    @classmethod
    def of_fit(cls, places: Places, fit_intercept: bool) -> Self:
        """The first levels, which a fit uses."""
        spans = [range(1 + span.start, 1 + span.stop) for span in places.spans() if span.stop > span.start]
        constant = spans.pop(0) if spans and not fit_intercept else range(1)
        return cls(tuple(spans), tuple(span[0] for span in spans), constant, 1 + places.n_features)

    @property
    def mask(self) -> Array:
        return np.isin(np.arange(self.size), self.levels)

    def dropped_from(self, data: Dataset) -> Dataset:
        return data.changed(self._dropped_from_batch, data.columns, data.real) if self.levels else data

    def _dropped_from_batch(self, batch: Batch) -> Batch:
        return replace(batch, rows=batch.rows.without_levels(self.mask[1:]))

    def among(self, n_rows: int, sums: Array) -> Self:
        """Each column's first level among some rows, from their features' sums with these ones dropped."""
        counts = np.append(n_rows, sums).round()
        for span, level in zip(self.spans, self.levels, strict=True):
            counts[level] = n_rows - counts[span].sum()
        return self._replace(levels=tuple(span[int(np.argmax(counts[span] > 0))] for span in self.spans))

    def rebased(self, parameters: Array) -> Array:
        """Parameters (logits, 1 + d) that give the same scores, and are 0 at these references."""
        parameters = parameters.copy()
        for span, level in zip(self.spans, self.levels, strict=True):
            effect = parameters[:, [level]]
            parameters[:, span] -= effect
            parameters[:, self.constant] += effect
        return parameters
