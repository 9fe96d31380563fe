"""Coordinate descent on a quadratic with an L1 penalty."""

import math

from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import NoAreas, record
from fastclf.machinery.views import View, at


@record
class Sweeps:
    hessian: View
    penalties: View
    n_sweeps: int
    theta: View
    # The quadratic's gradient at theta, which is kept so.
    slopes: View


@Kernel
def sweep(task: int, scratch: NoAreas, given: Sweeps) -> None:
    """Minimise along each coordinate in turn."""
    hessian, penalties, theta, slopes = given.hessian, given.penalties, given.theta, given.slopes
    for _ in range(given.n_sweeps):
        for j in range(theta.stride):
            row = at(hessian, j, 0)
            unpenalised = theta[j] - slopes[j] / row[j]
            value = math.copysign(max(0.0, abs(unpenalised) - penalties[j] / row[j]), unpenalised) + 0.0
            change, theta[j] = value - theta[j], value
            if change:
                for i in range(theta.stride):
                    slopes[i] += change * row[i]
