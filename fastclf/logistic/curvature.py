"""What a pass measured of the loss's Hessian, and what that says of each column.

With h = weight p (1 - p) and z = (1, x - centre), a logit's own block of the Hessian is the sum of h z z'.
"""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels import residuals
from fastclf.kernels.hessians import Assembly, Centring, assemble_hessian, centre_matrices
from fastclf.kernels.logistic import CROSSED, DIAGONAL, NO_HESSIAN
from fastclf.linalg import diagonal_of
from fastclf.logistic.passes import Layout, Request, Sums
from fastclf.machinery.records import NO_SCRATCH

# Centring sums leaves this share of what cancels. It is added back, or a column whose other rows have become
# certain would have a curvature of mere rounding, and a step of any length.
_LATE_ROUNDING = 1e-14


class Curvature(NamedTuple):
    # The sum of h, for each logit.
    totals: Array
    kind: int = NO_HESSIAN
    # DIAGONAL: the sums of h times z, z^2 and |z|^3, (3, logits, d). CROSSED: the whole Hessian, over theta
    # flattened, as a stack of one. Otherwise the stack of matrices.
    sums: Array = np.empty(0)

    def times(self, scale: float) -> "Curvature":
        """As if there were this many times the rows."""
        return Curvature(self.totals * scale, self.kind, self.sums * scale)

    def moments(self) -> tuple[Array, Array] | None:
        """Each column's mean and mean square about the centre, with rows weighed by their h."""
        if self.kind == NO_HESSIAN:
            return None
        if self.kind == DIAGONAL:
            total, (first, second) = self.totals.sum(), self.sums[:2].sum(axis=1)
        else:
            blocks = self.sums
            if self.kind == CROSSED:
                count, size = len(self.totals), blocks.shape[1] // len(self.totals)
                blocks = np.einsum("kikj->kij", blocks.reshape(count, size, count, size))
            ones, second = blocks[:, 0].sum(axis=0), blocks.diagonal(0, 1, 2).sum(axis=0)[1:]
            total, first = ones[0], ones[1:]
        return (first / total, second / total) if total > 0 else None


def curvature_of(layout: Layout, request: Request, sums: Sums) -> Curvature:
    totals, measured = sums.totals[:, residuals.CURVATURE], sums.curvature
    if request.kind == DIAGONAL:
        measured = layout.segment.powers(measured, totals, layout.centre)
    elif request.kind != NO_HESSIAN:
        late = np.append(
            0,
            layout.segment.late_centre(layout.centre)[
                slice(None) if request.columns is None else request.columns
            ],
        )
        if is_late := late.any():
            centre_matrices.run(NO_SCRATCH, Centring(matrices=measured, centre=late), n_tasks=len(measured))
        if request.kind == CROSSED:
            crossed, measured = measured, np.empty(measured.shape)
            assemble_hessian.run(NO_SCRATCH, Assembly(crossed=crossed, size=len(late), out=measured))
        if is_late:
            diagonal = diagonal_of(measured)
            diagonal += _LATE_ROUNDING * (diagonal.reshape(-1, len(late))[:, :1] * late**2).reshape(
                diagonal.shape
            )
    return Curvature(totals, request.kind, measured)


def drift(curvature: Curvature) -> Array | None:
    """How far to move the centre, if it is over two deviations from where the curvature of some column is.

    Rows with a code such as 1e9 pull the mean far out, and then lose all their curvature. Seen from out
    there, the other rows' cells differ only in digits that the Hessian cannot hold.
    """
    if (moments := curvature.moments()) is None:
        return None
    mean, square = moments
    is_off = mean * mean > 4 * (square - mean * mean)
    return mean * is_off if is_off.any() else None
