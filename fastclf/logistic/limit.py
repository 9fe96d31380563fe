"""The limit of an unpenalised fit in which some rows are separable, and what stays finite there.

Each row sets its own class against every other, its rivals. In the limit some rivals are ruled out: they have
no probability, and the likelihood is that of the rest. It is flat along each move of theta that changes no
row's score against a remaining rival. A coefficient that such a move changes has no finite estimate. Any
other has the same estimate and error wherever theta is held along those moves.

With two classes a row has one rival, so the limit is the fit without the separated rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.gaussian.dependence import CLEAR_SHARE, arithmetic_share, dependence
from fastclf.logistic.passes import Layout, Request
from fastclf.logistic.penalty import NO_PENALTY
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.scored_rows import ScoredRows, class_scores, scored_rows
from fastclf.logistic.separation import FULL_PRECISION
from fastclf.rows.labelled import Batch

# `near_limit` leaves the ruled-out rivals about its gap of the loss. A rival that is merely unlikely may have
# as little, which does no harm: other rows keep the likelihood from being flat.
_SPENT_SHARE = 100 * FULL_PRECISION
# What a move of unit size does to a score, or in standard errors to a coefficient, is rounding below this.
_ROUNDING = 1e-6
# The share of its terms that a flat move may leave: float64's rounding, over the root of `CLEAR_SHARE`.
_EXACTLY_FLAT = 2.0**-53 / CLEAR_SHARE**0.5
# A step divides the separable rows' loss by about e, so 30 reach full precision once the rows are told apart.
_MOST_STEPS, _LENGTHS = 200, 0.5 ** np.arange(20)


class Separation(NamedTuple):
    """`moves` (flat directions, logits, 1 + d) each change the rows' scores by a vector of about unit length.

    Holding the entries of theta that are `is_held` leaves no flat direction.
    """

    moves: Array
    is_held: Array
    # A rival that costs its row less loss than this may be ruled out.
    spent_loss: float

    def ruled_out(self, rows: ScoredRows) -> Array:
        """A mask of (rows, classes)."""
        is_spent = _spent_rivals(rows, self.spent_loss)
        (suspects,) = np.nonzero(is_spent.any(axis=1))
        design, labels = rows.design[suspects], rows.labels[suspects]
        is_moved = np.zeros((len(suspects), is_spent.shape[1]), bool)
        for move in self.moves:
            is_moved |= np.abs(_margins(move, design, labels)) > _ROUNDING
        is_spent[suspects] &= is_moved
        return is_spent

    def is_certain(self, rows: ScoredRows) -> Array:
        """A mask of the rows that have no rival left."""
        return np.asarray(self.ruled_out(rows).sum(axis=1) == rows.probabilities.shape[1] - 1)


def near_limit(data: Prepared, point: Point, is_free: Array) -> Point | None:
    """Newton's steps from a point with its Hessian to one at full precision. None if they fail to get there.

    The solver may go any way along a direction with no curvature, which costs every score its digits. These
    steps leave such directions alone.
    """
    request, free = Request(data.layout.whole_kind), is_free.ravel()
    for _ in range(_MOST_STEPS):
        hessian = point.curvature.sums[0][np.ix_(free, free)]
        floors = arithmetic_share(data.n_rows) * hessian.diagonal().clip(min=0)
        whitening = dependence(hessian, floors).whitening
        slopes, step = whitening @ point.gradient[is_free], np.zeros(data.shape)
        step[is_free] = -slopes @ whitening
        if slopes @ slopes <= 2 * FULL_PRECISION * point.loss:
            # The last step doubles the digits of the finite coefficients.
            last = data.evaluate(point.theta + step, NO_PENALTY, request)
            return last if last.loss <= point.loss * (1 + FULL_PRECISION) else point
        trials = (point.theta + length * step for length in _LENGTHS)
        lower = next((each for each in trials if data.evaluate(each, NO_PENALTY).loss < point.loss), None)
        if lower is None:
            break
        point = data.evaluate(lower, NO_PENALTY, request)
    return None


def separation_of(data: Prepared, point: Point, is_fitted: Array) -> Separation | None:
    """None unless the likelihood is flat along some moves of the fitted entries, as the rows confirm."""
    from scipy.linalg import qr

    spent_loss = _SPENT_SHARE * point.loss
    grams = data.rows.total(partial(_rivalry_grams, data.layout, point.theta, spent_loss))
    scatter = _score_scatter(grams, is_fitted)
    # A lower floor keeps the intercept before a column that is constant, whose cells may be of any size.
    shares = np.where(np.nonzero(is_fitted)[1] == 0, CLEAR_SHARE / 2, CLEAR_SHARE)
    flat = dependence(scatter, shares * scatter.diagonal()).relations
    if not len(flat):
        return None
    # Far cells can drown the other rows in a Gram matrix, so the moves are tried on the rows, all at once.
    sizes, together = np.sqrt(flat**2 @ scatter.diagonal()), np.zeros(data.shape)
    together[is_fitted] = np.divide(1, sizes, out=np.zeros(len(flat)), where=sizes > 0) @ flat
    change = data.rows.total(partial(_remaining_change, data.layout, point.theta, spent_loss, together))
    if change > len(flat) * _EXACTLY_FLAT**2:
        return None
    # Hold the entries that do most to the separated rows. Any other choice lets those rows' curvature in.
    scales = np.sqrt(data.n_rows * np.broadcast_to(data.spread, data.shape)[is_fitted])
    held = qr(flat * scales, mode="r", pivoting=True)[1][: len(flat)]
    flat = np.linalg.solve(flat[:, held], flat)
    moves, is_held = np.zeros((len(flat), *data.shape)), np.zeros(data.shape, bool)
    moves[:, is_fitted] = flat / np.linalg.norm(flat * scales, axis=1, keepdims=True)
    is_held.flat[np.flatnonzero(is_fitted)[held]] = True
    return Separation(moves, is_held, spent_loss)


def unbounded(changes: Array, std_err: Array) -> Array:
    """A mask of the coefficients with no finite estimate, from what each flat move changes them by."""
    is_changed = np.abs(changes) > _ROUNDING * std_err
    if not is_changed.any(axis=(1, 2)).all():
        raise ValueError(
            "some cells of X are so far from the rest of their column that the standard errors are lost in "
            "rounding; replace codes such as 1e12 by holes, and fit again"
        )
    return np.asarray(is_changed.any(axis=0))


def separated_rows(data: Prepared, theta: Array, separation: Separation) -> tuple[int, int, Array]:
    """One pass: how many rows have a rival ruled out, how many have not, and the sum of those rows' x."""
    sums = data.rows.total(partial(_tally, data.layout, theta, separation))
    return round(sums[0]), round(sums[1]), sums[2:] + sums[1] * data.layout.centre


def _tally(layout: Layout, theta: Array, separation: Separation, batch: Batch) -> Array:
    sums = np.zeros(1 + theta.shape[1])
    with serial_blas:
        for rows in scored_rows(layout, theta, batch):
            is_separated = separation.ruled_out(rows).any(axis=1)
            sums += np.append(is_separated.sum(), ~is_separated @ rows.design)
    return sums


def _spent_rivals(rows: ScoredRows, spent_loss: float) -> Array:
    probabilities, weights = rows.probabilities, rows.class_factors * rows.sample_weights
    own = probabilities[np.arange(len(weights)), rows.labels]
    return np.asarray((probabilities * weights[:, None] < spent_loss) & (probabilities < own[:, None]))


def _margins(move: Array, design: Array, labels: Array) -> Array:
    """(rows, classes): what a move adds to each row's own score against each class's."""
    scores = class_scores(move, design)
    return np.asarray((scores[labels, np.arange(len(labels))] - scores).T)


def _remaining_change(layout: Layout, theta: Array, spent_loss: float, move: Array, batch: Batch) -> float:
    """The sum of the squared margins of a move against the rivals that remain."""
    with serial_blas:
        return sum(
            float(np.sum(_margins(move, rows.design, rows.labels)[~_spent_rivals(rows, spent_loss)] ** 2))
            for rows in scored_rows(layout, theta, batch)
        )


def _rivalry_grams(layout: Layout, theta: Array, spent_loss: float, batch: Batch) -> Array:
    """For each class and each rival, the Gram matrix of that class's rows in which the rival remains."""
    n_classes, size = len(layout.classes), theta.shape[1]
    grams = np.zeros((n_classes, n_classes, size, size))
    with serial_blas:
        for rows in scored_rows(layout, theta, batch):
            remains = ~_spent_rivals(rows, spent_loss)
            for label in np.unique(rows.labels):
                is_own = rows.labels == label
                for rival in np.delete(np.arange(n_classes), label):
                    design = rows.design[is_own & remains[:, rival]]
                    grams[label, rival] += design.T @ design
    return grams


def _score_scatter(grams: Array, is_fitted: Array) -> Array:
    """S, for which move' S move sums the squared changes in each row's score against each remaining rival."""
    pairs, classes = grams + grams.swapaxes(0, 1), np.arange(len(grams))
    pairs[classes, classes] = -pairs.sum(axis=1)
    logits, entries = np.nonzero(is_fitted)
    logits += len(grams) - len(is_fitted)
    return np.asarray(-pairs[logits[:, None], logits, entries[:, None], entries])
