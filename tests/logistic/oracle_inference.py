"""Estimates and covariances in plain NumPy, on a design of full rank. It imports none of the package."""

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.special import softmax


def class_designs(design, n_classes):
    """(rows, classes, coefficients): what each class's score is made of, with the first class at zero."""
    return np.einsum("kl,nd->nkld", np.eye(n_classes)[:, 1:], design).reshape(len(design), n_classes, -1)


def ruled_out(design, y):
    """(rows, classes): the classes that a row can beat by any margin at no cost to another row, by an LP."""
    designs = class_designs(design / np.abs(design).max(axis=0), y.max() + 1)
    margins = (designs[np.arange(len(y)), y][:, None] - designs).reshape(-1, designs.shape[2])
    n, size = margins.shape
    found = linprog(
        np.append(np.zeros(size), -np.ones(n)),
        sparse.hstack([sparse.csr_array(-margins), sparse.eye_array(n)]),
        np.zeros(n),
        bounds=[(None, None)] * size + [(0, 1)] * n,
    )
    return found.x[size:].reshape(len(y), -1) > 0.5


def estimates(design, y, weights=None, cov="model", groups=None, is_ruled_out=None):
    """The flat coefficients and their covariance, with NaN for those that have no finite estimate."""
    weights, rows = np.ones(len(y)) if weights is None else weights, np.arange(len(y))
    scales = np.tile(np.abs(design).max(axis=0), y.max())
    designs = class_designs(design, y.max() + 1) / scales
    remains = np.ones(designs.shape[:2], bool) if is_ruled_out is None else ~is_ruled_out
    flat = null_space(np.linalg.qr((designs[rows, y][:, None] - designs)[remains], mode="r"), rcond=1e-10)
    basis = null_space(flat.T) if flat.size else np.eye(len(flat))
    designs, beta = designs @ basis, np.zeros(basis.shape[1])
    for _ in range(30):
        p = softmax(np.where(remains, designs @ beta, -np.inf), axis=1)
        centred = designs - np.einsum("nk,nkp->np", p, designs)[:, None]
        gradients = weights[:, None] * centred[rows, y]
        roots = (np.sqrt(weights[:, None] * p)[..., None] * centred).reshape(-1, len(beta))
        covariance = np.linalg.inv(roots.T @ roots)
        beta += (step := covariance @ gradients.sum(axis=0))
        if np.abs(step).max() < 1e-11:
            break
    if groups is not None:
        count = len(np.unique(groups[(weights > 0) & (remains.sum(axis=1) > 1)]))
        gradients = np.transpose([np.bincount(groups, each) for each in gradients.T])
        gradients *= np.sqrt(count / (count - 1))
    if groups is not None or cov == "robust":
        covariance = covariance @ gradients.T @ gradients @ covariance
    basis = basis / scales[:, None]
    basis[np.linalg.norm(flat, axis=1) > 1e-8] = np.nan
    return basis @ beta, basis @ covariance @ basis.T
