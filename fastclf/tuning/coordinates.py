"""A training set has its own centre and its own fills for holes. Both are linear changes of the shared rows.

Where the shared rows have x, with m marking a hole, the training set has x + (its fill - the shared one) m.
"""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.schema import Columns


class Coordinates(NamedTuple):
    # The shared centre, and that less the training set's.
    centre: Array
    offset: Array
    # For each column with holes: its feature, its mark's feature, and the change in its fill.
    numbers: Array
    marks: Array
    refills: Array

    @classmethod
    def between(cls, own: Columns, own_centre: Array, shared: Columns, centre: Array) -> "Coordinates":
        numbers, marks = np.split(shared.places.numbers, [len(shared.numeric)])
        marked = list(shared.marked)
        refills = np.subtract(own.fills or (), shared.fills or ())[marked]
        return cls(centre, centre - own_centre, numbers[marked], marks, refills)

    def to_shared(self, theta: Array) -> Array:
        """The theta that gives the same scores on the shared rows."""
        shared, coef = theta.copy(), theta[:, 1:]
        of_marks = coef[:, self.numbers] * self.refills
        shared[:, 1 + self.marks] += of_marks
        shared[:, 0] += coef @ self.offset + of_marks @ self.centre[self.marks]
        return shared

    def from_shared(self, gradient: Array) -> Array:
        """The transpose of that, in place."""
        total = gradient[:, :1]
        of_holes = gradient[:, 1 + self.marks] + total * self.centre[self.marks]
        gradient[:, 1:] += total * self.offset
        gradient[:, 1 + self.numbers] += self.refills * of_holes
        return gradient
