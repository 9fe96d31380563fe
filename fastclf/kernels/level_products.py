"""The products of a categorical column's levels with the other columns, from the codes."""

from fastclf.kernels.centring import as_columns
from fastclf.kernels.codes import NUMBERS, PLACES, read_slots
from fastclf.kernels.reading import WIDTH, fetch, table_at
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record
from fastclf.machinery.views import View, as_integers, at


@record
class LevelProducts:
    source: View
    labels: View
    weights: View
    # The numbers' means in each class, (K, m), and as many zeros as pad m.
    means: View
    zeros: View
    # (1 or K, d, d).
    matrices: View
    # (K, m): the sums of the numbers' deviations, which are zero but for the rounding of the means.
    drift: View


@record
class LevelAreas:
    # (T, m), its transpose, and (categorical columns, T).
    staging: Area
    columns: Area
    slots: Area


@Kernel
def add_level_products(task: int, scratch: LevelAreas, given: LevelProducts) -> None:
    """Add to the matrices' rows for the levels of categorical column number `task`.

    A row adds its weight at the levels of the earlier categorical columns, and that times each number's
    deviation from its class's mean.
    """
    source, means, columns, d = given.source, given.means, scratch.columns, given.source[WIDTH]
    numbers, places, slots = (
        table_at(source, NUMBERS),
        table_at(source, PLACES),
        as_integers(scratch.slots),
    )
    class_step = d if given.matrices.rows > d else 0
    for first in range(0, given.labels.stride, slots.stride):
        n_rows = min(slots.stride, given.labels.stride - first)
        read_slots(source, first, n_rows, slots)
        as_columns(
            numbers,
            fetch(numbers, first, n_rows, scratch.staging),
            n_rows,
            places.stride,
            given.zeros,
            columns,
            0,
            0,
        )
        for i in range(n_rows):
            k, weight = given.labels[first + i], given.weights[first + i] if given.weights.stride else 1.0
            for j in range(places.stride if weight and not task else 0):
                given.drift[k, j] += weight * (columns[j, i] - means[k, j])
            if weight and slots[task, i] < d:
                row = at(given.matrices, k * class_step + slots[task, i], 0)
                for j in range(places.stride):
                    row[places[j]] += weight * (columns[j, i] - means[k, j])
                for c in range(task):
                    if slots[c, i] < d:
                        row[slots[c, i]] += weight
