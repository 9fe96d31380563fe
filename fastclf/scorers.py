"""`Scorer`: a fitted model as plain float64 arrays."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.single_row import DIAGONAL, LINEAR, QUADRATIC, SHARED


class Scorer(NamedTuple):
    """Class k scores offsets[k] + f_k(z), where z = (1, x - centre). Probabilities are the softmax of that.

    `weights` has 1 + d columns, and its lines depend on `kind`:

    LINEAR     f_k = weights[k] . z. Two classes have a single line, for the second; the first has f = 0.
    DIAGONAL   f_k = -|weights[2k, 1:] * z[1:] + weights[2k + 1, 1:]|^2 / 2
    QUADRATIC  f_k = -|weights[k d : (k + 1) d] z|^2 / 2, and each block is triangular past its first column.
    SHARED     f_k is one QUADRATIC block for all classes, plus the LINEAR lines that follow it.

    Each line r of `redundancies` says that r . (x - centre) was zero throughout the training data.
    """

    kind: int
    centre: Array
    weights: Array
    offsets: Array
    redundancies: Array

    def check(self) -> None:
        """Raise unless the arrays fit one another, since kernels trust them."""
        arrays = self[1:]
        is_plain = all(array.dtype == np.float64 and array.flags.c_contiguous for array in arrays)
        if not is_plain or [array.ndim for array in arrays] != [1, 2, 1, 2]:
            raise ValueError("a scorer's arrays must be C-ordered float64 vectors and matrices")
        d, n_classes = len(self.centre), len(self.offsets)
        n_linear = 1 if n_classes == 2 else n_classes
        n_lines = {LINEAR: n_linear, DIAGONAL: 2 * n_classes, QUADRATIC: n_classes * d, SHARED: d + n_linear}
        fits = self.weights.shape == (n_lines.get(self.kind), 1 + d) and self.redundancies.shape[1] == d
        if not (fits and d and n_classes):
            raise ValueError(
                f"a scorer's weights of shape {self.weights.shape} do not fit {d} columns and "
                f"{n_classes} classes"
            )


def linear_scorer(coef: Array, intercept: Array, centre: Array) -> Scorer:
    """The scorer of coef . x + intercept. Any centre near the data keeps float32's digits."""
    weights = np.empty((len(coef), 1 + len(centre)))
    weights[:, 0], weights[:, 1:] = intercept + np.einsum("kj,j->k", coef, centre), coef
    n_classes = max(2, len(coef))
    return Scorer(
        LINEAR, np.array(centre, np.float64), weights, np.zeros(n_classes), np.empty((0, len(centre)))
    )


def linear_parameters(scorer: Scorer) -> tuple[Array, Array]:
    """A linear scorer's `coef` and `intercept`, on the user's own columns."""
    coef = scorer.weights[:, 1:].copy()
    offsets = np.diff(scorer.offsets) if len(scorer.offsets) == 2 else scorer.offsets
    return coef, scorer.weights[:, 0] - np.einsum("kj,j->k", coef, scorer.centre) + offsets
