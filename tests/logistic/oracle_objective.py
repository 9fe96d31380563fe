"""The oracle's objective, and the dual objective that lies below it everywhere.

Theta is (K, 1 + d) with the intercept first, and the first of two classes is held at zero. Arrays over the
rows are (K, n). A pair is a row and a class that is not its own.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import xlog1py, xlogy

# No float64 sum is exactly zero, so a constraint is met if moving each cell by this share of itself meets it.
ROUNDING = 1e-12


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class Objective:
    def __init__(self, problem):
        X, y, weights = problem.X, problem.y, problem.weights
        if weights is not None and not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        n, d = X.shape
        self.weights = np.ones(n) if weights is None else weights
        classes, y = np.unique(y, return_inverse=True)
        self.y, self.own = y, (y, np.arange(n))
        self.has_intercept = problem.fit_intercept
        self.centre = np.zeros(d)
        if sparse.issparse(X) and X.nnz < 0.1 * n * d and n * d > 1e5:
            self.design = sparse.hstack([np.ones((n, 1)), X], format="csc", dtype=float)
        else:
            self.design = np.ones((n, 1 + d))
            self.design[:, 1:] = dense(X)
            if self.has_intercept:
                # A code would drag the mean away from all the other cells.
                self.centre = np.quantile(self.design[:: 1 + n // 200, 1:], 0.5, axis=0, method="lower")
                self.design[:, 1:] -= self.centre
        self.is_penalised = np.isfinite(problem.C)
        self.l1 = np.r_[0, np.full(d, problem.l1_ratio / problem.C)]
        self.l2 = np.r_[0, np.full(d, (1 - problem.l1_ratio) / problem.C)]
        self.movable = np.ones((len(classes), 1 + d), bool)
        self.movable[0] = len(classes) > 2
        self.movable[:, 0] &= self.has_intercept

    @cached_property
    def sizes(self):
        return abs(self.design)

    @cached_property
    def squares(self):
        return self.design**2

    def theta_of(self, coef, intercept):
        coef = np.asarray(coef, float)
        theta = np.zeros(self.movable.shape)
        theta[-len(coef) :] = np.column_stack([intercept + coef @ self.centre, coef])
        return theta * self.movable

    def scores(self, theta):
        """Less the score of the row's own class, which keeps the digits of tiny probabilities."""
        scores = np.ascontiguousarray(theta @ self.design.T)
        scores -= scores[self.own]
        return scores

    def evaluate(self, theta):
        """The objective, and the probabilities."""
        p = self.scores(theta)
        top = p.max(axis=0)
        p -= top
        np.exp(p, out=p)
        own = p[self.own]
        p[self.own] = 0
        others = p.sum(axis=0)
        p[self.own] = own
        p /= own + others
        loss = self.weights @ (top + np.log1p(others + (own - 1)))
        return loss + (np.abs(theta) @ self.l1 + theta**2 @ self.l2 / 2).sum(), p

    def evaluate_upward(self, theta):
        """With no penalty theta can grow until rounding passes for a gain, so this charges for rounding."""
        value, p = self.evaluate(theta)
        if not self.is_penalised:
            errors = np.finfo(float).eps * (np.abs(theta) @ self.sizes.T)
            errors += errors[self.own]
            exposed = np.exp(np.minimum(self.scores(theta) + errors, 0)) * errors
            exposed[self.own] = 0
            value += self.weights @ exposed.sum(axis=0)
        return value, p

    def residuals(self, p):
        residuals = p * self.weights
        residuals[self.own] = 0
        residuals[self.own] = -residuals.sum(axis=0)
        return residuals

    def curvatures(self, p):
        curvatures = self.weights * p * (1 - p)
        curvatures[self.own] = -self.residuals(p)[self.own] * p[self.own]
        return curvatures

    def change(self, p, step):
        """What a step adds to the probabilities, to first order."""
        change = self.scores(step)
        change -= np.einsum("kn,kn->n", p, change)
        change *= p
        return change

    def balanced(self, q):
        """Nearby probabilities that give each class its own total weight, as a free intercept demands."""
        links = (q * self.weights) @ q.T
        np.fill_diagonal(links, 0)
        totals = links.sum(axis=0)
        scale = 1 / np.sqrt(totals + 1e-300)
        hessian = (np.diag(totals) - links) * scale * scale[:, None]
        excess = self.residuals(q).sum(axis=1)
        shift = -scale * np.linalg.lstsq(hessian, scale * excess, rcond=1e-13)[0]
        shift = shift[:, None] - shift[self.y]
        return q * (1 + shift - np.einsum("kn,kn->n", q, shift))

    def as_probabilities(self, q):
        q = np.maximum(q, 0)
        q[self.own] = 0
        q /= np.maximum(q.sum(axis=0), 1)
        q[self.own] = np.maximum(1 - q.sum(axis=0), 0)
        return q

    def dual(self, q, theta):
        """A floor under the objective from any guess q at the optimum's probabilities, or -inf.

        A row's loss is at least entropy(q) + (q - y) . scores, for every q. The sum of those and the penalty
        has a minimum in closed form. Theta only prices what is forgiven as rounding.
        """
        if not np.isfinite(q).all():
            return -np.inf
        q = self.as_probabilities(q)
        if self.has_intercept:
            q = self.as_probabilities(self.balanced(q))
        residuals = self.residuals(q)
        slopes = np.abs(residuals @ self.design) * self.movable
        is_hard = self.l2 == 0
        hard = slice(None) if is_hard.all() else slice(1)
        sizes = self.sizes if is_hard.all() else np.ones((len(self.y), 1))
        forgiven = np.minimum(slopes[:, hard], ROUNDING * (np.abs(residuals) @ sizes))
        forgiven = np.minimum(forgiven, np.maximum(slopes - self.l1, 0)[:, hard])
        slopes[:, hard] -= forgiven
        if slopes[:, is_hard & (self.l1 == 0)].any():
            return -np.inf
        # Moving q toward the labels shrinks every slope alike, until the lasso's limit holds.
        limited = is_hard & (self.l1 > 0)
        q /= (slopes[:, limited] / self.l1[limited]).max(initial=1)
        q[self.own] = 0
        others = np.minimum(q.sum(axis=0), 1)
        entropy = -self.weights @ (xlogy(q, q).sum(axis=0) + xlog1py(1 - others, -others))
        conjugate = (np.maximum(slopes - self.l1, 0)[:, ~is_hard] ** 2 / (2 * self.l2[~is_hard])).sum()
        return entropy - conjugate - (forgiven * np.abs(theta[:, hard])).sum()
