"""Which columns of a covariance matrix follow from the others, given what counts as no variance."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array

# A covariance holds five digits of a direction that has this share of its columns' variances.
CLEAR_SHARE = 1e-10


class Dependence(NamedTuple):
    """`whitening` (rank, d) gives the kept columns unit covariance, and `log_det` is its log determinant.

    `relations` (d - rank, d) has each spare column in order, less its regression on the kept.
    """

    is_spare: Array
    whitening: Array
    log_det: float
    relations: Array


def dependence(covariance: Array, floors: Array) -> Dependence:
    """Keep columns, best first, while the direction u that each adds has a variance above u^2 . floors.

    The kept ones are thus far from collinear, and need not be the first. A column whose floor is 0 is spare.
    """
    from scipy.linalg.lapack import dpstrf, dtrtri

    d, inverse = len(floors), np.divide(1, np.sqrt(floors), out=np.zeros(len(floors)), where=floors > 0)
    factor, order, rank, _ = dpstrf(covariance * inverse * inverse[:, None], tol=1.0, lower=True)
    root = dtrtri(np.tril(factor[:rank, :rank]), lower=True)[0] if rank else np.empty((0, 0))
    rank = int(np.append(np.einsum("ij,ij->i", root, root) < 1, False).argmin())
    kept, spare = order[:rank] - 1, np.sort(order[rank:] - 1)
    whitening, is_spare = np.zeros((rank, d)), np.ones(d, bool)
    whitening[:, kept], is_spare[kept] = root[:rank, :rank] * inverse[kept], False
    relations = -(covariance[spare] * (floors[spare, None] > 0)) @ whitening.T @ whitening
    relations[np.arange(len(spare)), spare] = 1
    return Dependence(is_spare, whitening, float(np.log(whitening[np.arange(rank), kept]).sum()), relations)


def arithmetic_share(n_rows: int) -> float:
    """The share of its columns' variances that float64 sums may leave in a direction that has none."""
    return 2.0**-52 * (48 + math.sqrt(n_rows) / 4)
