"""How much of a column's variance is the rounding of its input."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.rows.labelled import Batch

# Text formats keep 15 digits of a float64.
_LEAST_ROUNDING = 2.0**-49
# A column that was centred keeps the rounding of its larger cells. This share of its variance allows for
# a mean of some tens of spreads in float32, and of thousands in float64.
_CENTRED_SINGLE, _CENTRED_DOUBLE = 1e-12, 1e-24
# A column of float32 timestamps may be mostly rounding. It is still not redundant by itself.
_MOST_NOISE = 1e-4
_GLIMPSED_ROWS = 64


def rounding_noise(rounding: Array, size: Array, variance: Array) -> Array:
    """The variance that its dtype's `rounding` gives to a column whose cells are about this `size`."""
    noise = (2 * np.maximum(rounding, _LEAST_ROUNDING) * size) ** 2
    noise += np.where(rounding > _LEAST_ROUNDING, _CENTRED_SINGLE, _CENTRED_DOUBLE) * variance
    return np.asarray(np.minimum(noise, _MOST_NOISE * variance))


def column_noise(rounding: Array, mean: Array, variance: Array) -> Array:
    """The same, for cells of the size that a column's moments show."""
    return rounding_noise(rounding, np.hypot(mean, np.sqrt(variance)), variance)


class UsualCells(NamedTuple):
    """What a glimpse of each column shows, leaving out zeros. Adding those of two batches gives both's."""

    # Smaller than all but a sixteenth of the cells, and so no code for "missing". Infinite if all were 0.
    size: Array
    # The step to which its fractions were rounded, on their way through text or float32, or else 0.
    step: Array

    def __add__(self, other: "UsualCells") -> "UsualCells":  # type: ignore[override]
        return UsualCells(np.minimum(self.size, other.size), np.maximum(self.step, other.step))


def usual_cells(batch: Batch) -> UsualCells:
    weighted = np.flatnonzero(batch.weights) if len(batch.weights) else range(batch.rows.n_rows)
    places = np.array(weighted[:: len(weighted) // _GLIMPSED_ROWS + 1], np.intp)
    cells = np.abs(batch.rows.take(places).dense(), dtype=np.float64)
    is_fraction, steps = cells != np.rint(cells), np.zeros(cells.shape)
    steps[is_fraction] = _steps(cells[is_fraction])
    return UsualCells(_quantile(cells, cells > 0, 1 / 16, np.inf), _quantile(steps, is_fraction, 3 / 4, 0))


@np.errstate(over="ignore")
def _steps(cells: Array) -> Array:
    """Each cell's last decimal place if it has at most 14 digits, or its spacing if it is a float32."""
    single = cells.astype(np.float32)
    steps = np.where(single == cells, np.spacing(single), 0.0)
    # These are the powers of ten that float64 holds exactly.
    for power in 10.0 ** np.arange(22, 0, -1):
        steps = np.where((np.rint(cells * power) / power == cells) & (cells * power < 1e14), 1 / power, steps)
    return steps


def _quantile(cells: Array, is_counted: Array, share: float, otherwise: float) -> Array:
    """Of each column's counted cells."""
    ranked = np.sort(
        np.vstack([np.where(is_counted, cells, np.inf), np.full(cells.shape[1], np.inf)]), axis=0
    )
    counts = np.count_nonzero(is_counted, axis=0)
    return np.where(counts, ranked[(share * counts).astype(np.intp), np.arange(len(counts))], otherwise)
