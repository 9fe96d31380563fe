"""The products of every row with every other, for arrays with far more columns than rows."""

from fastclf.kernels.centring import as_columns
from fastclf.kernels.products import add_gram
from fastclf.kernels.reading import WIDTH, fetch
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import Area, record
from fastclf.machinery.views import View, at, rows_of


@record
class RowProducts:
    # A source for each stretch of columns, and the first column of each.
    sources: View
    starts: View
    centre: View
    # A factor for each column, or none.
    factors: View
    n_rows: int
    n_parts: int
    sums: View


@record
class RowProductAreas:
    # (rows, columns of a stretch), and its transpose.
    staging: Area
    columns: Area


@Kernel
def add_row_products(task: int, scratch: RowProductAreas, given: RowProducts) -> None:
    """sums[task] += Z Z', on and above the diagonal, where Z is the task's stretches, centred and scaled."""
    n_rows, count, sums = given.n_rows, given.sources.rows, part_of(given.sums, task, given.n_parts)
    for stretch in range(task * count // given.n_parts, (task + 1) * count // given.n_parts):
        source, centre = (
            rows_of(given.sources, stretch, stretch + 1),
            at(given.centre, 0, given.starts[stretch]),
        )
        fetched = fetch(source, 0, n_rows, scratch.staging)
        as_columns(source, fetched, n_rows, source[WIDTH], centre, scratch.columns, 0, 0)
        for j in range(source[WIDTH] if given.factors.stride else 0):
            column, factor = at(scratch.columns, j, 0), given.factors[given.starts[stretch] + j]
            for i in range(n_rows):
                column[i] *= factor
        add_gram(sums, scratch.columns, n_rows, source[WIDTH], 0, 0)
