"""Finding each row's greatest contributions, with the kernel that suits how the rows are stored."""

from functools import cached_property

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels.contributions import Explaining, Reasons, Terms, explain_rows, explaining_areas
from fastclf.kernels.csr_contributions import CsrExplaining, CsrExplainingAreas, explain_csr_rows
from fastclf.kernels.scoring import task_rows
from fastclf.machinery import target
from fastclf.machinery.records import scratch
from fastclf.machinery.threads import CALL_WORK, CELL_WORK
from fastclf.rows.base import Rows
from fastclf.rows.segments import Use
from fastclf.rows.sparse import SparseRows
from fastclf.schema import Columns
from fastclf.scorers import Contributions

# The flops that it costs to try a column for one of the k places, in a vector's lane and by itself.
_LANE_WORK, _ENTRY_WORK = 8, 64


class _Ranking:
    """Holds each row's k greatest contributions, and their columns' positions."""

    def __init__(self, rows: Rows, k: int, towards: Array) -> None:
        self.columns, self._towards = np.empty((rows.n_rows, k), np.intp), towards
        self.contributions: Array = np.empty((rows.n_rows, k), rows.real)
        self._unreliable: list[tuple[int, Array]] = []

    def of_block(self, start: int, stop: int) -> Reasons:
        self._unreliable.append((start, flags := np.zeros(stop - start + 1, np.uint8)))
        return Reasons(
            towards=self._towards[start:stop] if len(self._towards) > 1 else self._towards,
            columns=self.columns[start:stop],
            contributions=self.contributions[start:stop],
            limit=float(np.finfo(self.contributions.dtype).max),
            unreliable=flags,
        )

    def failed(self) -> Array:
        found = [start + np.flatnonzero(flags[:-1]) for start, flags in self._unreliable if flags[-1]]
        return np.concatenate([np.empty(0, np.intp), *found])


class RankingPass:
    """Finds rows' greatest contributions. Unless it `allows_holes`, a NaN makes its row unreliable."""

    def __init__(self, contributions: Contributions, columns: Columns, allows_holes: bool) -> None:
        self._contributions, self._columns, self._allows_holes = contributions, columns, allows_holes
        self._n_numbers = len(contributions.centre)

    def _terms(self, real: Real) -> Terms:
        columns, n_numbers = self._columns, self._n_numbers
        centre = np.zeros(target.padded(n_numbers, np.dtype(real).itemsize), real)
        centre[:n_numbers] = self._contributions.centre
        own = self._contributions.about(centre[:n_numbers].astype(np.float64))
        holes = own.holes if self._allows_holes else np.full_like(own.holes, np.nan)
        of_numbers = np.stack([own.squares, own.slopes, own.constants, holes], axis=1, dtype=real)
        entries = np.empty(columns.count, np.int64)
        entries[columns.numeric] = np.arange(len(columns.numeric))
        entries[list(columns.levels)] = n_numbers + np.arange(len(columns.levels))
        return Terms(
            n_numbers=n_numbers,
            centre=centre,
            of_numbers=np.ascontiguousarray(
                np.pad(of_numbers, [(0, 0), (0, 0), (0, len(centre) - n_numbers)])
            ),
            of_levels=np.ascontiguousarray(np.hstack([own.levels, own.unseen]), real),
            marked=np.array(columns.marked, np.int64),
            entries=entries,
        )

    @cached_property
    def _double(self) -> Terms:
        return self._terms(np.float64)

    @cached_property
    def _single(self) -> "Terms | None":
        """None if a term is beyond float32's range, as a column in extreme units makes it."""
        held = np.finfo(np.float32)
        for sizes in map(np.abs, self._contributions):
            if ((sizes > held.max) | ((sizes > 0) & (sizes < held.smallest_normal))).any():
                return None
        return self._terms(np.float32)

    @cached_property
    def _of_zeros(self) -> tuple[Array, Array, Array]:
        """`marks`, `at_zero` and `ranked`, as in `CsrExplaining`."""
        count, marked = self._columns.count, list(self._columns.marked)
        of_features = self._contributions.about(np.zeros(self._n_numbers)).constants
        at_zero, marks = of_features[:, :count].copy(), np.zeros(count, np.int64)
        at_zero[:, marked] += of_features[:, count:]
        marks[marked] = np.arange(count, self._n_numbers)
        ranked = np.argsort(-at_zero, axis=1, kind="stable")
        return marks, np.take_along_axis(at_zero, ranked, axis=1), ranked

    def run(self, rows: Rows, k: int, towards: Array, n_jobs: int | None) -> tuple[Array, Array, Array]:
        """The columns, their contributions, and the indexes of the rows for which those cannot be trusted.

        `towards` has each row's class, or one for all.
        """
        ranking = _Ranking(rows, k, towards)
        if isinstance(rows, SparseRows):
            self._by_entries(rows, k, ranking, n_jobs)
        else:
            self._by_tiles(rows, k, ranking, n_jobs)
        return ranking.columns, ranking.contributions, ranking.failed()

    def _by_tiles(self, rows: Rows, k: int, ranking: _Ranking, n_jobs: int | None) -> None:
        single = self._single if rows.segment.arithmetic_for(rows.real) is np.float32 else None
        real: Real = np.float32 if single else np.float64
        itemsize, n_categorical = np.dtype(real).itemsize, len(self._columns.levels)
        tile_rows = target.tile_rows(self._n_numbers + n_categorical, itemsize)
        areas = scratch(real, explaining_areas(tile_rows, self._n_numbers, n_categorical, itemsize))
        row_work = self._columns.count * (2 * CELL_WORK + _LANE_WORK * k)
        most_rows = target.round_up(CALL_WORK // row_work + 1, 2 * tile_rows)
        for start, stop, source, _ in rows.blocks_as(rows.segment, Use.PRODUCT, real, most_rows):
            n_rows = stop - start
            step = task_rows(n_rows, row_work, tile_rows)
            given = Explaining(
                source=source,
                task_rows=step,
                terms=single or self._double,
                reasons=ranking.of_block(start, stop),
            )
            explain_rows.run(areas, given, n_tasks=-(-n_rows // step), work=n_rows * row_work, n_jobs=n_jobs)

    def _by_entries(self, rows: SparseRows, k: int, ranking: _Ranking, n_jobs: int | None) -> None:
        matrix, (marks, at_zero, ranked) = rows.matrix, self._of_zeros
        starts, features, values = map(
            np.ascontiguousarray, (matrix.indptr, matrix.indices, matrix.data.astype(rows.real, copy=False))
        )
        areas = CsrExplainingAreas(cells=(1, self._n_numbers), is_stored=(1, len(marks)), greatest=(1, k))
        row_work = (1 + rows.segment.cells_per_row) * (2 + k) * _ENTRY_WORK
        most_rows = CALL_WORK // row_work + 1
        for start in range(0, rows.n_rows, most_rows):
            n_rows = min(most_rows, rows.n_rows - start)
            # Each task starts by clearing a whole row, which its own rows must outweigh.
            step = max(task_rows(n_rows, row_work, 1), self._n_numbers * CELL_WORK // row_work)
            given = CsrExplaining(
                row_starts=starts[start:],
                features=features,
                values=values,
                task_rows=step,
                terms=self._double,
                marks=marks,
                at_zero=at_zero,
                ranked=ranked,
                reasons=ranking.of_block(start, start + n_rows),
            )
            explain_csr_rows.run(
                scratch(np.float64, areas),
                given,
                n_tasks=-(-n_rows // step),
                work=n_rows * row_work,
                n_jobs=n_jobs,
            )
