"""The oracle's linear solves. They decide how soon a proof is found, and never whether it holds."""

import time

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from tests.logistic.oracle_objective import dense

MOST_CELLS = 5e7
# Flops that are too few to economise on.
TRIFLE = 3e8
# A share of the diagonal. Without it, rounding in a singular direction would become an enormous step.
DAMPING = 1e-13


def inverse_of(matrix):
    scale = 1 / np.sqrt(np.where(np.diag(matrix) > 1e-200, np.diag(matrix), np.inf))
    matrix = matrix * scale * scale[:, None]
    for damping in DAMPING, 1e-10, 1e-7, 1:
        np.fill_diagonal(matrix, 1 + damping)
        try:
            factor = cho_factor(matrix, check_finite=False)
            break
        except LinAlgError:
            continue
    return lambda vector: scale * cho_solve(factor, scale * vector, check_finite=False)


def gram(columns, weights):
    rooted = columns * np.sqrt(weights)[:, None]
    return dense(rooted.T @ rooted)


class Hessian:
    """The Hessian at probabilities p. Solves stop short at `deadline`, which is in CPU seconds."""

    def __init__(self, objective, p, deadline):
        self.objective, self.p, self.deadline = objective, p, deadline
        self.curvatures = objective.curvatures(p)
        self.diagonal = self.curvatures @ objective.squares + objective.l2
        self.formed = None

    def times(self, step):
        o = self.objective
        return (o.change(self.p, step) * o.weights) @ o.design + o.l2 * step

    def by_diagonal(self, free):
        diagonal = np.where(self.diagonal > 1e-200, self.diagonal, np.inf)
        return lambda vector: vector / diagonal

    def by_class(self, free):
        o, inverses, wide = self.objective, {}, None
        # The floor keeps Woodbury's identity from cancelling on huge columns.
        ridge = o.l2.max() + 1e-10 * self.diagonal.max(axis=0) + 1e-200
        for k in np.flatnonzero(free.any(axis=1)):
            if k == 0 or (free[k] != free[k - 1]).any():
                columns, wide = o.design if free[k].all() else o.design[:, free[k]], None
            if columns.shape[1] <= columns.shape[0]:
                inverses[k] = inverse_of(gram(columns, self.curvatures[k]) + np.diag(o.l2[free[k]]))
                continue
            wide = gram(columns.T, 1 / ridge[free[k]]) if wide is None else wide
            root = np.sqrt(self.curvatures[k])
            inverses[k] = root, inverse_of(wide * root * root[:, None] + np.eye(len(root)))

        def apply(vector):
            result = vector / ridge
            if wide_classes := [k for k in inverses if isinstance(inverses[k], tuple)]:
                scores = result[wide_classes] @ o.design.T
                for row, k in zip(scores, wide_classes, strict=True):
                    root, inverse = inverses[k]
                    row[:] = root * inverse(root * row)
                result[wide_classes] -= scores @ o.design / ridge
            for k in inverses.keys() - wide_classes:
                result[k, free[k]] = inverses[k](vector[k, free[k]])
            return result

        return apply

    def form(self, free):
        o, (classes, columns) = self.objective, np.nonzero(free)
        matrix = np.zeros((len(classes), len(classes)))
        if classes[0] != classes[-1]:
            design = o.design.tocsr() if sparse.issparse(o.design) else o.design
            for first in range(0, len(o.y), 2000):
                rows = slice(first, first + 2000)
                cells = dense(design[rows][:, columns]) * self.p[classes, rows].T
                matrix -= gram(cells, o.weights[rows])
        for k in np.unique(classes):
            block = slice(*np.searchsorted(classes, [k, k + 1]))
            matrix[block, block] = gram(o.design[:, free[k]], self.curvatures[k]) + np.diag(o.l2[free[k]])
        return matrix

    def by_whole(self, free):
        if not self.has_formed(free):
            self.formed = free.copy(), self.form(free)
        kept = free[self.formed[0]]
        matrix = self.formed[1][np.ix_(kept, kept)]
        # `solve` projects the shared directions out, and they would make this nearly singular.
        columns = np.nonzero(free)[1]
        stiffness = (self.diagonal.min(axis=0) * self.shared(free) / len(free))[columns]
        inverse = inverse_of(matrix + (columns == columns[:, None]) * stiffness)

        def apply(vector):
            result = np.zeros(free.shape)
            result[free] = inverse(vector[free])
            return result

        return apply

    def shared(self, free):
        """The columns where adding the same to every class changes the penalty and nothing else."""
        return free.all(axis=0) & (self.objective.l1 + self.objective.l2 > 0)

    def has_formed(self, free):
        return self.formed is not None and self.formed[0][free].all()

    def preconditioners(self, free):
        """Each that fits in memory, from the weakest, with its cost as a number of products."""
        design, n, m = self.objective.design, len(self.objective.y), float(free.sum())
        product = len(free) * ((40 if sparse.issparse(design) else 8) * design.size + 200 * n) + TRIFLE / 100
        widths = free.sum(axis=1).astype(float)
        sides = np.minimum(widths, n)
        options = [(self.by_diagonal, 0)]
        if (sides**2).sum() < 4 * MOST_CELLS and sides.max() ** 2 < MOST_CELLS:
            share = min(1, 100 * (design.size / np.prod(design.shape)) ** 2)
            grams = n * widths * sides * share / np.where((widths > n) & free[-1].all(), len(free), 1)
            options.append((self.by_class, (grams + sides**3 / 2 + 300 * sides**2).sum() / product))
        if m**2 < MOST_CELLS:
            forming = 0 if self.has_formed(free) else n * m * (m + 200)
            options.append((self.by_whole, (forming + m**3 / 2 + 500 * m**2) / product))
        while len(options) > 1 and options[1][1] < 30:
            options.pop(0)
        return options[-1:] if options[-1][1] < 50 else options

    def solve(self, target, free, tolerance):
        """Conjugate gradients on the free entries, taking a dearer preconditioner once it would have paid."""
        step = np.zeros(free.shape)
        if not free.any():
            return step
        shared, l2 = self.shared(free), self.objective.l2

        def projected(vector):
            return (vector - shared * vector.mean(axis=0)) * free

        options = self.preconditioners(free)
        limits = [int(cost) + 1 for _, cost in options[1:]] + [1000]
        for (build, _), limit in zip(options, limits, strict=True):
            inverse = build(free)
            goal = tolerance**2 * np.vdot(projected(target), inverse(projected(target)))
            residual = projected(target - self.times(step) if step.any() else target)
            direction, last = 0, 1
            for _ in range(min(limit, 20) if build == self.by_whole else limit):
                improved = projected(inverse(residual))
                size = np.vdot(residual, improved)
                if not size > goal or time.process_time() > self.deadline:
                    break
                direction, last = improved + size / last * direction, size
                product = projected(self.times(direction) + DAMPING * self.diagonal * direction)
                curvature = np.vdot(direction, product)
                if not curvature > 0:
                    break
                step += size / curvature * direction
                residual -= size / curvature * product
            if not size > goal or time.process_time() > self.deadline:
                break
        return step + shared * target.mean(axis=0) / np.where(l2 > 0, l2, np.inf)
