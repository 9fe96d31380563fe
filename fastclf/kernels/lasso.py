"""Coordinate descent on a quadratic with an L1 penalty."""

import math

from fastclf.machinery.launch import Kernel
from fastclf.machinery.views import View, at


@Kernel
def sweep(
    task: int, scratch: tuple[View], hessian: View, penalties: View, n_sweeps: int, theta: View, slopes: View
) -> None:
    """Minimise along each coordinate in turn.

    `slopes` is the quadratic's gradient at theta, and is kept so.
    """
    for _ in range(n_sweeps):
        for j in range(theta.stride):
            line = at(hessian, j, 0)
            unpenalised = theta[j] - slopes[j] / line[j]
            value = math.copysign(max(0.0, abs(unpenalised) - penalties[j] / line[j]), unpenalised) + 0.0
            change, theta[j] = value - theta[j], value
            if change:
                for i in range(theta.stride):
                    slopes[i] += change * line[i]
