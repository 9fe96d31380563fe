"""`Recoding`: the features that a pipeline gives its classifier, as an affine function of fastclf's."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from fastclf.arrays import Array
from fastclf.estimators.conversion.features import Feature
from fastclf.estimators.conversion.uses import Readings, Uses
from fastclf.schema import Columns


class Recoding(NamedTuple):
    """The classifier sees (x @ matrix - shift) / scale, where x holds the features of `columns`.

    An unseen level is 0 in all its column's features.
    """

    columns: Columns
    matrix: csr_array
    shift: Array
    scale: Array
    # A typical x, as far as the steps measured one, with 0 for levels and marks.
    centre: Array
    uses: list[Uses]
    # A row for each of those: what None adds to the readings of NaN.
    between_nulls: csr_array

    def folded(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """The parameters that give these linear scores from x."""
        weights = coef / self.scale
        for at in np.flatnonzero((np.abs(self.between_nulls @ weights.T) > 0).any(axis=1)):
            raise self.uses[at].nulls_refusal()
        return np.ascontiguousarray((self.matrix @ weights.T).T), intercept - weights @ self.shift

    def order(self) -> Array | None:
        """The classifier's feature for each of x's, if the steps only fill, reorder and scale numbers."""
        matrix, is_plain = self.matrix, not (self.columns.levels or self.between_nulls.nnz)
        is_one_each = (np.diff(matrix.indptr) == 1).all() and (matrix.data == 1).all()
        is_square = matrix.shape[0] == matrix.shape[1] == len(set(matrix.indices))
        return np.asarray(matrix.indices) if is_plain and is_one_each and is_square else None


def unchanged(columns: Columns) -> Recoding:
    """For a classifier alone, which may have millions of columns: tracing takes microseconds for each."""
    d = columns.count
    return Recoding(
        columns, eye_array(d, format="csr"), np.zeros(d), np.ones(d), np.zeros(d), [], _stacked([], d)
    )


def recoding_of(features: Sequence[Feature], raw: Columns) -> Recoding:
    """A column that is not read is left out if the others can be found by name, and otherwise counts 0."""
    names, by_column = raw.names, [Uses(raw.key(column)) for column in range(raw.count)]
    for at, feature in enumerate(features):
        by_column[feature.cell.column].add(at, feature)
    uses = [each for each in by_column if not names or each.numbers or each.marks or each.encodings]
    restated = [each.restated() for each in uses]
    numeric = [each for each in restated if each.levels is None]
    fills = tuple(each.fill for each in numeric)
    columns = Columns(
        len(uses),
        names and tuple(str(each.key) for each in uses),
        {at: each.levels for at, each in enumerate(restated) if each.levels is not None},
        None if all(map(math.isnan, fills)) else fills,
        tuple(at for at, each in enumerate(numeric) if each.mark),
        _refuses_unseen(uses),
    )
    rows = [row for each in restated for row in each.own] + [each.mark for each in numeric if each.mark]
    shift, scale = np.array([(each.shift, each.scale) for each in features]).T
    shift = shift - _stacked([each.base for each in restated], len(features)).sum(axis=0)
    centre = np.zeros(columns.n_features)
    centre[columns.places.numbers[: len(numeric)]] = [
        next((features[at].centre for at in uses[column].numbers), 0.0) for column in columns.numeric
    ]
    between_nulls = _stacked([each.between_nulls or {} for each in restated], len(features))
    return Recoding(columns, _stacked(rows, len(features)), shift, scale, centre, uses, between_nulls)


def _stacked(rows: Sequence[Readings], width: int) -> csr_array:
    values = np.array([value for row in rows for value in row.values()], np.float64)
    positions = np.array([at for row in rows for at in row], np.intp)
    return csr_array((values, positions, np.cumsum([0, *map(len, rows)])), (len(rows), width))


def _refuses_unseen(uses: Sequence[Uses]) -> bool:
    steps = defaultdict(list)
    for each in uses:
        for encoding in each.encodings:
            steps[encoding.refuses_unknown].append(encoding.step)
    if len(steps) > 1:
        raise steps[True][0].refusal(
            f'it has handle_unknown="error" and {steps[False][0]} does not, but a fastclf model has one rule '
            "for unseen levels; set the same on both fitted steps, which needs no new fit"
        )
    return True in steps
