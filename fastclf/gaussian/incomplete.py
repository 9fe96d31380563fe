"""The passes of EM: setting the complete rows aside, and the moments that the others are expected to have.

Rows are measured from their class's origin, so that a column's offset costs the iteration no digits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.kernels.filling import Filling, fill_expected, filling_areas
from fastclf.machinery.parts import part_count, total_of, zeroed_parts
from fastclf.machinery.records import scratch
from fastclf.machinery.threads import CALL_WORK, CELL_WORK
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import COPY_BYTES
from fastclf.rows.derived import copied_cells, copied_spans
from fastclf.rows.labelled import UNWEIGHTED, Batch, joined


@dataclass(frozen=True)
class Sorted:
    """What the first pass finds among the rows that have weight."""

    complete: ClassMoments
    has_holes: Array
    # The incomplete rows, or None if they are too many to hold, and later passes must find them again.
    held: list[Batch] | None

    def __add__(self, other: "Sorted") -> "Sorted":
        held = None if self.held is None or other.held is None else self.held + other.held
        if held and 8 * len(self.has_holes) * sum(batch.rows.n_rows for batch in held) > COPY_BYTES:
            held = None
        return Sorted(self.complete + other.complete, self.has_holes | other.has_holes, held)

    def held_batch(self) -> Batch | None:
        return joined(self.held) if self.held else None


@dataclass(frozen=True)
class Passes:
    """Measures for `Dataset.total`. `empty` has no rows, but all the classes that `origins` (K, d) has."""

    empty: ClassMoments
    origins: Array
    n_jobs: int | None

    def sort(self, batch: Batch) -> Sorted:
        total = Sorted(self.empty, np.zeros(batch.rows.n_columns, bool), [])
        for part in self._parts(batch, _with_weight(batch)):
            is_hole = np.isnan(part.rows.dense())
            is_incomplete = is_hole.any(axis=1)
            complete, incomplete = (part.take(np.flatnonzero(it)) for it in (~is_incomplete, is_incomplete))
            moments = self._moments(self._centred(complete)) if complete.rows.n_rows else self.empty
            held = [incomplete] if incomplete.rows.n_rows else []
            total += Sorted(moments, np.asarray(is_hole.any(axis=0)), held)
        return total

    def seen_together(self, batch: Batch) -> Array:
        """For each of the scatter's cells, whether some row has both of its columns."""
        d = batch.rows.n_columns
        is_seen = np.zeros(self.empty.scatter.shape, bool).reshape(-1, d, d)
        for part in self._parts(batch, _with_weight(batch)):
            observed, groups = np.isfinite(part.rows.dense()).astype(np.float32), part.codes % len(is_seen)
            for group in np.unique(groups):
                with serial_blas:
                    is_seen[group] |= (own := observed[groups == group]).T @ own > 0
        return is_seen

    def expecting(self, batch: Batch) -> Callable[[Array, Array], ClassMoments]:
        """From the means (K, d) and precisions (G, d, d), to the expected moments of the incomplete rows."""
        rows, indexes = batch.rows, _with_weight(batch)
        spans = copied_spans(len(indexes), rows.n_columns)
        found = [np.isnan(rows.take(indexes[span]).dense()).any(axis=1) for span in spans]
        return partial(self._expected, batch, indexes[np.concatenate(found)] if found else indexes)

    def _expected(self, batch: Batch, indexes: Array, means: Array, precisions: Array) -> ClassMoments:
        total = self.empty
        for part in map(self._centred, self._parts(batch, indexes)):
            of_holes = _fill(part, means, precisions, self.n_jobs).reshape(total.scatter.shape)
            total = replace(total, scatter=total.scatter + of_holes) + self._moments(part)
        return total

    def _parts(self, batch: Batch, indexes: Array) -> Iterator[Batch]:
        """float64 copies of these rows, a few at a time, coded by all the classes."""
        for chosen in (indexes[span] for span in copied_spans(len(indexes), batch.rows.n_columns)):
            rows = ArrayRows(np.ascontiguousarray(copied_cells(batch.rows, chosen)))
            weights = batch.weights[chosen] if len(batch.weights) else UNWEIGHTED
            part = replace(batch, rows=rows, codes=batch.codes[chosen], weights=weights)
            yield part.recoded(self.empty.classes)

    def _centred(self, part: Batch) -> Batch:
        return replace(part, rows=ArrayRows(part.rows.dense() - self.origins[part.codes]))

    def _moments(self, part: Batch) -> ClassMoments:
        return moments_of(part, self.empty.covariance, self.n_jobs)


def _with_weight(batch: Batch) -> Array:
    return np.flatnonzero(batch.weights) if len(batch.weights) else np.arange(batch.rows.n_rows)


def _fill(part: Batch, means: Array, precisions: Array, n_jobs: int | None) -> Array:
    """Fill the holes in place, and give the scatter (G, d, d) that they have about those values."""
    cells, (n_groups, d, _) = part.rows.dense(), precisions.shape
    n_holes = np.isnan(cells).sum(axis=1).astype(np.float64)
    row_work = int(CELL_WORK * (d + np.mean(n_holes * d + n_holes**3)))
    n_parts = part_count(len(cells) * row_work, precisions.nbytes, cells.nbytes)
    scatter, step = zeroed_parts(n_parts, n_groups * d, d), CALL_WORK // row_work + 1
    areas = scratch(np.float64, filling_areas(d, int(n_holes.max())))
    for span in (slice(start, start + step) for start in range(0, len(cells), step)):
        given = Filling(
            cells=cells[span],
            codes=part.codes[span],
            weights=part.weights[span],
            means=means,
            precisions=precisions,
            n_parts=n_parts,
            scatter=scatter,
        )
        fill_expected.run(areas, given, n_tasks=n_parts, work=len(cells[span]) * row_work, n_jobs=n_jobs)
    total = total_of(scatter, n_groups * d).reshape(precisions.shape)
    return np.asarray((total + total.mT) / 2)
