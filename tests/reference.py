"""A slow, obvious oracle for every model, in float64. It imports nothing from fastclf.

Logistic coefficients have scikit-learn's shapes: (1, d) and (1,) for two classes, else (K, d) and (K,).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.special import log_softmax, logsumexp

VARIANCE_FLOOR = 1e-9
FALLBACK_POOLING = 0.9


def weights_of(y, sample_weight):
    return np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)


@dataclass
class Moments:
    classes: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    scatters: np.ndarray

    def class_covariances(self, unbiased=False):
        return self.scatters / (self.counts - unbiased)[:, None, None]

    def pooled_covariance(self, unbiased=False):
        return self.scatters.sum(axis=0) / (self.counts.sum() - unbiased * len(self.classes))

    def total_covariance(self):
        spread = self.means - np.average(self.means, axis=0, weights=self.counts)
        return self.pooled_covariance() + (spread.T * self.counts) @ spread / self.counts.sum()

    def priors(self, given=None):
        return self.counts / self.counts.sum() if given is None else np.asarray(given, dtype=float)


def moments(X, y, sample_weight=None):
    """Counts, means and centred scatter of each class that has any weight, in two passes."""
    X, y, weights = np.asarray(X, dtype=float), np.asarray(y), weights_of(y, sample_weight)
    classes = np.unique(y[weights > 0])
    counts, means, scatters = [], [], []
    for label in classes:
        members = (y == label) & (weights > 0)
        rows, w = X[members], weights[members]
        # Averaging about the first row keeps the digits of a column with a large offset.
        mean = rows[0] + np.average(rows - rows[0], axis=0, weights=w)
        counts.append(w.sum())
        means.append(mean)
        scatters.append(((rows - mean).T * w) @ (rows - mean))
    return Moments(classes, np.array(counts), np.array(means), np.array(scatters))


def log_normal(X, mean, covariance):
    factor = np.linalg.cholesky(covariance)
    whitened = solve_triangular(factor, (X - mean).T, lower=True)
    log_determinant = 2 * np.log(np.diag(factor)).sum()
    return -0.5 * (len(mean) * np.log(2 * np.pi) + log_determinant + (whitened**2).sum(axis=0))


@dataclass
class Gaussians:
    """Bayes' rule over one Gaussian a class. NaN cells are marginalised out."""

    classes: np.ndarray
    priors: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def predict_joint_log_proba(self, X):
        X = np.asarray(X, dtype=float)
        joint = np.tile(np.log(self.priors), (len(X), 1))
        observed = ~np.isnan(X)
        for columns in observed[:1] if observed.all() else np.unique(observed, axis=0):
            if not columns.any():
                continue
            rows = (observed == columns).all(axis=1)
            cells = X[rows][:, columns]
            for k, (mean, covariance) in enumerate(zip(self.means, self.covariances, strict=True)):
                joint[rows, k] += log_normal(cells, mean[columns], covariance[np.ix_(columns, columns)])
        return joint

    def predict_log_proba(self, X):
        return log_softmax(self.predict_joint_log_proba(X), axis=1)

    def predict_proba(self, X):
        return np.exp(self.predict_log_proba(X))

    def predict(self, X):
        return self.classes[self.predict_joint_log_proba(X).argmax(axis=1)]

    def score_samples(self, X):
        return logsumexp(self.predict_joint_log_proba(X), axis=1)


def correlation(covariance):
    spread = np.sqrt(np.diag(covariance))
    return covariance / np.outer(spread, spread)


def oas_weight(covariance, count):
    """The shrinkage of Chen, Wiesel, Eldar and Hero for the correlation matrix, without its 2/d terms."""
    d, squares = len(covariance), (correlation(covariance) ** 2).sum()
    return 1.0 if squares <= d else min(1.0, (squares + d**2) / ((count + 1) * (squares - d)))


def shrink(covariance, shrinkage, target, count):
    if shrinkage is None:
        return covariance
    if shrinkage == "auto":
        shrinkage, target = oas_weight(covariance, count), "diagonal"
    variances = np.diag(covariance)
    goal = np.diag(variances) if target == "diagonal" else variances.mean() * np.eye(len(covariance))
    return (1 - shrinkage) * covariance + shrinkage * goal


def floor(covariance, total):
    """Raise the variance of every direction to VARIANCE_FLOOR of its variance in the data as a whole."""
    shares, directions = eigh(covariance, total)
    loadings = total @ directions
    return covariance + (loadings * np.maximum(VARIANCE_FLOOR - shares, 0)) @ loadings.T


def independent_columns(X):
    """Indexes of the columns that are neither constant nor an affine function of earlier ones."""
    X = np.asarray(X, dtype=float)
    varying = np.flatnonzero(np.ptp(X, axis=0) > 0)
    correlations = np.atleast_2d(np.corrcoef(X[:, varying].T))
    kept = []
    for j in range(len(varying)):
        if np.linalg.eigvalsh(correlations[np.ix_([*kept, j], [*kept, j])])[0] > 1e-11:
            kept.append(j)
    return varying[kept]


def lda(
    X, y, sample_weight=None, *, priors=None, shrinkage=None, shrinkage_target="identity", unbiased=False
):
    """Here and in `qda`, drop redundant columns first: see `independent_columns`."""
    m = moments(X, y, sample_weight)
    pooled = shrink(m.pooled_covariance(unbiased), shrinkage, shrinkage_target, m.counts.sum())
    pooled = floor(pooled, m.total_covariance())
    return Gaussians(m.classes, m.priors(priors), m.means, np.array([pooled] * len(m.classes)))


def qda(
    X,
    y,
    sample_weight=None,
    *,
    priors=None,
    reg_param=0.0,
    shrinkage=None,
    shrinkage_target="identity",
    pooling="auto",
    unbiased=False,
):
    m = moments(X, y, sample_weight)
    total = m.total_covariance()

    def regularised(share):
        blends = (1 - share) * m.class_covariances(unbiased) + share * m.pooled_covariance(unbiased)
        shrunk = [shrink(S, shrinkage, shrinkage_target, n) for S, n in zip(blends, m.counts, strict=True)]
        return (1 - reg_param) * np.array(shrunk) + reg_param * np.eye(len(total))

    if pooling == "auto":
        singular = any(eigh(S, total, eigvals_only=True)[0] < 1e-12 for S in regularised(0.0))
        pooling = FALLBACK_POOLING if singular else 0.0
    covariances = np.array([floor(S, total) for S in regularised(pooling)])
    return Gaussians(m.classes, m.priors(priors), m.means, covariances)


def em(model, X, y, sample_weight=None, passes=100, **settings):
    """`lda` or `qda` of rows with NaN, by EM on blocks of the covariances, from holes filled with means.

    A row stands for 2 m + 1 complete ones that have its m holes' conditional mean and covariance.
    """
    X, y, weights = np.asarray(X, dtype=float), np.asarray(y), weights_of(y, sample_weight)
    is_hole = np.isnan(X)
    fit = model(np.where(is_hole, np.nanmean(X, axis=0), X), y, weights, **settings)
    for _ in range(passes):
        rows, labels, shares = [], [], []
        for label, mean, S in zip(fit.classes, fit.means, fit.covariances, strict=True):
            for holes in np.unique(is_hole[y == label], axis=0):
                members, seen = (y == label) & (is_hole == holes).all(axis=1), ~holes
                slopes = np.linalg.solve(S[np.ix_(seen, seen)], S[np.ix_(seen, holes)])
                filled, count = X[members], 2 * holes.sum() + 1
                filled[:, holes] = mean[holes] + (filled[:, seen] - mean[seen]) @ slopes
                root = np.linalg.cholesky(S[np.ix_(holes, holes)] - S[np.ix_(holes, seen)] @ slopes)
                steps = np.zeros((count, len(holes)))
                steps[1:, holes] = np.sqrt(count / 2) * np.vstack([root.T, -root.T])
                rows.append((filled[:, None] + steps).reshape(-1, len(holes)))
                labels.append(np.repeat(y[members], count))
                shares.append(np.repeat(weights[members] / count, count))
        fit = model(*map(np.concatenate, (rows, labels, shares)), **settings)
    return fit


def naive_bayes(X, y, sample_weight=None, *, priors=None, var_smoothing=1e-9, unbiased=False):
    m, weights = moments(X, y, sample_weight), weights_of(y, sample_weight)
    variances = np.diagonal(m.class_covariances(unbiased), axis1=1, axis2=2).copy()
    rows = np.round(m.counts / min(1, weights[weights > 0].mean()))
    for column, pooled in zip(variances.T, np.diag(m.pooled_covariance(unbiased)), strict=True):
        moved = slice(None) if (rows[column == 0] >= 10).any() else column == 0
        column[moved] = (1 - FALLBACK_POOLING) * column[moved] + FALLBACK_POOLING * pooled
    smoothed = variances + var_smoothing * np.diag(m.total_covariance())
    return Gaussians(m.classes, m.priors(priors), m.means, np.array(list(map(np.diag, smoothed))))


def logistic_log_proba(coef, intercept, X):
    """X may be sparse, here and in the objective, the gradient and the optimality conditions."""
    scores = X @ np.asarray(coef, dtype=float).T + intercept
    if len(coef) == 1:
        return -np.logaddexp(0, np.hstack([scores, -scores]))
    return log_softmax(scores, axis=1)


def one_hot(y):
    return np.asarray(y)[:, None] == np.unique(y)


def logistic_objective(coef, intercept, X, y, sample_weight=None, *, C=1.0, l1_ratio=0.0):
    loss = -weights_of(y, sample_weight) @ logistic_log_proba(coef, intercept, X)[one_hot(y)]
    return loss + ((1 - l1_ratio) / 2 * (coef**2).sum() + l1_ratio * np.abs(coef).sum()) / C


def loss_gradient(coef, intercept, X, targets, weights):
    residuals = (np.exp(logistic_log_proba(coef, intercept, X)) - targets)[:, -len(coef) :] * weights[:, None]
    return (X.T @ residuals).T, residuals.sum(axis=0)


def logistic_gradient(coef, intercept, X, y, sample_weight=None, *, C=1.0, l1_ratio=0.0):
    """The gradient of the objective without its L1 term, as (coef, intercept)."""
    by_coef, by_intercept = loss_gradient(coef, intercept, X, one_hot(y), weights_of(y, sample_weight))
    return by_coef + (1 - l1_ratio) * coef / C, by_intercept


def loss_hessian(coef, intercept, X, weights):
    """The Hessian of the summed loss, with parameters ordered class by class, each intercept first."""
    design = np.column_stack([np.ones(len(X)), X])
    p = np.exp(logistic_log_proba(coef, intercept, X))[:, -len(coef) :].T
    classes = range(len(coef))
    return np.block(
        [[(design.T * (weights * p[j] * ((j == k) - p[k]))) @ design for k in classes] for j in classes]
    )


def logistic_optimum(X, y, sample_weight=None, *, C=1.0, fit_intercept=True):
    """The (coef, intercept) that minimise the L2 objective on dense X, by damped Newton steps."""
    X, weights = np.asarray(X, dtype=float), weights_of(y, sample_weight)
    centre = np.average(X, axis=0, weights=weights) * fit_intercept
    X = X - centre
    n_classes = len(np.unique(y))
    theta = np.zeros((1 if n_classes == 2 else n_classes, 1 + X.shape[1]))
    is_coef = np.tile(np.arange(theta.shape[1]) > 0, len(theta))
    free = is_coef | fit_intercept

    def objective(theta):
        return logistic_objective(theta[:, 1:], theta[:, 0], X, y, weights, C=C)

    for _ in range(200):
        by_coef, by_intercept = logistic_gradient(theta[:, 1:], theta[:, 0], X, y, weights, C=C)
        gradient = np.column_stack([by_intercept, by_coef]).ravel() * free
        hessian = loss_hessian(theta[:, 1:], theta[:, 0], X, weights) + np.diag(is_coef / C)
        scale = free / np.sqrt(np.where(np.diag(hessian) > 0, np.diag(hessian), np.inf))
        step = scale * np.linalg.lstsq(hessian * np.outer(scale, scale), scale * gradient, rcond=1e-13)[0]
        step, value = step.reshape(theta.shape), objective(theta)
        decrement = gradient @ step.ravel()
        # Where the objective is small, its rounding hides the last gains.
        is_hidden = decrement < 1e-11 * value and objective(theta - step) >= value
        converged = decrement < 1e-14 * value or is_hidden
        while not converged and objective(theta - step) > value:
            step /= 2
        theta -= step
        if converged:
            theta -= theta.mean(axis=0) * (len(theta) > 1)
            return theta[:, 1:], theta[:, 0] - theta[:, 1:] @ centre
    raise ArithmeticError("Newton's method did not converge; the classes may be separable")


def logistic_gap(coef, intercept, X, y, sample_weight=None, *, C=1.0, fit_intercept=True):
    """(objective - optimum) / optimum."""
    best = logistic_optimum(X, y, sample_weight, C=C, fit_intercept=fit_intercept)
    optimum = logistic_objective(*best, X, y, sample_weight, C=C)
    return logistic_objective(coef, intercept, X, y, sample_weight, C=C) / optimum - 1


def standard_errors(coef, intercept, X, sample_weight=None):
    """Of an unpenalised fit, intercept first: a row for each class's contrast against the first class."""
    X = np.asarray(X, dtype=float)
    hessian = loss_hessian(coef, intercept, X, weights_of(X, sample_weight))
    width = 1 + X.shape[1]
    first = width if len(coef) > 1 else 0
    return np.sqrt(np.diag(np.linalg.inv(hessian[first:, first:]))).reshape(-1, width)


def sandwich_errors(coef, intercept, X, y, sample_weight=None):
    """As `standard_errors`, from H^-1 (sum of g g') H^-1, where g is a row's weighted gradient."""
    weights, width = weights_of(y, sample_weight), 1 + X.shape[1]
    first = width if len(coef) > 1 else 0
    bread = np.linalg.inv(loss_hessian(coef, intercept, X, weights)[first:, first:])
    residuals = (one_hot(y) - np.exp(logistic_log_proba(coef, intercept, X)))[:, 1:] * weights[:, None]
    gradients = np.array([np.kron(residual, [1, *row]) for residual, row in zip(residuals, X, strict=True)])
    return np.sqrt(np.diag(bread @ gradients.T @ gradients @ bread)).reshape(-1, width)


def optimality_violation(
    coef, intercept, X, y, sample_weight=None, *, C=1.0, l1_ratio=0.0, fit_intercept=True
):
    """The largest entry of the objective's smallest subgradient, which is zero at the optimum alone."""
    by_coef, by_intercept = logistic_gradient(coef, intercept, X, y, sample_weight, C=C, l1_ratio=l1_ratio)
    l1 = l1_ratio / C
    excess = np.where(coef == 0, np.maximum(np.abs(by_coef) - l1, 0), np.abs(by_coef + l1 * np.sign(coef)))
    return max(excess.max(), np.abs(by_intercept).max() * fit_intercept)


def minibatch_ascent(
    X,
    y,
    sample_weight=None,
    *,
    learning_rate,
    batch_size,
    epochs=1,
    C=1.0,
    classes=None,
    start=None,
    total_weight=None,
):
    """The plain update rule on consecutive batches, as (coef, intercept).

    To follow `partial_fit`, pass all `classes`, the last result as `start`, and the weight seen so far.
    """
    X, weights = np.asarray(X, dtype=float), weights_of(y, sample_weight)
    targets = one_hot(y) if classes is None else np.asarray(y)[:, None] == np.asarray(classes)
    vectors = 1 if targets.shape[1] == 2 else targets.shape[1]
    coef, intercept = start or (np.zeros((vectors, X.shape[1])), np.zeros(vectors))
    total_weight = total_weight or weights.sum()
    for _ in range(epochs):
        for first in range(0, len(X), batch_size):
            batch = slice(first, first + batch_size)
            shares = weights[batch] / weights[batch].sum()
            by_coef, by_intercept = loss_gradient(coef, intercept, X[batch], targets[batch], shares)
            coef = coef - learning_rate * (by_coef + coef / (C * total_weight))
            intercept = intercept - learning_rate * by_intercept
    return coef, intercept
