"""Peers for log-densities. scikit-learn has them only for naive Bayes, so NumPy evaluates its fits too."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import jobs, peers
from benchmarks.stopwatch import Call
from benchmarks.workloads import Data, row_chunks

Joint = Callable[[Any], np.ndarray]


def scorers(model: str, method: str, training: Data, scored: Data) -> dict[str, Call]:
    """The calls that do `predict_joint_log_proba` or `score_samples`."""
    stored = {"store_covariance": True} if model == "qda" else {}
    peer = peers.GAUSSIAN[model](**jobs.regularisation(model, training), **stored).fit(training.X, training.y)
    joints = {"NumPy": _numpy_joint(model, peer, scored.float_dtype)}
    if model == "nb":
        joints["scikit-learn"] = peer.predict_joint_log_proba
    if method == "score_samples":
        return {name: partial(_log_density, joint, scored.X) for name, joint in joints.items()}
    return {name: partial(joint, scored.X) for name, joint in joints.items()}


def _log_density(joint: Joint, X: Any) -> np.ndarray:
    scores = joint(X)
    top = scores.max(axis=1)
    return top + np.log(np.exp(scores - top[:, None]).sum(axis=1))


def _numpy_joint(model: str, peer: Any, dtype: str) -> Joint:
    """log P(k) - (log det(2 pi S_k) + (x - m_k)' S_k^-1 (x - m_k)) / 2, by matrix products on chunks.

    The square is expanded into a quadratic term, a linear one and a constant, all prepared in advance.
    """
    if model == "nb":
        means, priors, log_det = peer.theta_, peer.class_prior_, np.log(peer.var_).sum(axis=1)
        precision, linear = 1 / peer.var_, peer.theta_ / peer.var_
    else:
        covariance = np.asarray(peer.covariance_, np.float64)
        means, priors, log_det = peer.means_, peer.priors_, np.linalg.slogdet(covariance)[1]
        precision = np.linalg.inv(covariance)
        linear = (precision @ means[..., None])[..., 0]
    constant = np.log(priors) - (log_det + means.shape[1] * np.log(2 * np.pi) + (linear * means).sum(1)) / 2
    halved, linear, constant = (each.astype(dtype) for each in (precision / 2, linear, constant))

    def quadratic(x: np.ndarray) -> np.ndarray:
        if model == "nb":
            return (x * x) @ halved.T
        return np.einsum("kij,ij->ik", x @ (halved if model == "qda" else halved[None]), x)

    def joint(X: Any) -> np.ndarray:
        X = np.asarray(X, dtype)
        scores = X @ linear.T + constant
        for chunk in row_chunks(len(X), means.size if model == "qda" else max(means.shape)):
            scores[chunk] -= quadratic(X[chunk])
        return scores

    return joint
