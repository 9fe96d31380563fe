"""Fitted models as plain float64 arrays. Only this file and the kernels know how the weights are laid out.

Class k scores offsets[k] + f_k(z), where z = x - centre, and the probabilities are the softmax of that.
Each kind of scorer has its own f_k. Its named arrays are views of the one matrix that kernels and model
files take, so a fit fills them in place and a large model is never held twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fastclf.arrays import Array


def logit_count(n_classes: int) -> int:
    """Two classes need only one logit, the second's. The first then has f = 0."""
    return 1 if n_classes == 2 else n_classes


@dataclass(frozen=True, eq=False)
class Scorer:
    centre: Array
    # Each row is a constant, and then a factor for each of the d columns.
    weights: Array
    offsets: Array
    # Each row r is a relation: r . z was zero throughout the training data.
    redundancies: Array

    @staticmethod
    def _n_rows(n_classes: int, d: int) -> int:
        raise NotImplementedError

    @classmethod
    def zeros(cls, centre: Array, n_classes: int) -> Self:
        d = len(centre)
        return cls(
            centre, np.zeros((cls._n_rows(n_classes, d), 1 + d)), np.zeros(n_classes), np.empty((0, d))
        )

    def check(self) -> None:
        """Raise unless the arrays fit one another, since kernels trust them."""
        arrays = self.centre, self.weights, self.offsets, self.redundancies
        is_plain = all(array.dtype == np.float64 and array.flags.c_contiguous for array in arrays)
        if not is_plain or [array.ndim for array in arrays] != [1, 2, 1, 2]:
            raise ValueError("a scorer's arrays must be C-ordered float64 vectors and matrices")
        d, n_classes = len(self.centre), len(self.offsets)
        fits = self.weights.shape == (self._n_rows(n_classes, d), 1 + d) and self.redundancies.shape[1] == d
        if not (fits and d and n_classes):
            raise ValueError(
                f"a scorer's weights of shape {self.weights.shape} do not fit {d} columns and "
                f"{n_classes} classes"
            )

    def with_log_priors(self, log_priors: Array) -> Self:
        """The scorer of log p(x, k), from that of log p(x | k)."""
        return replace(self, offsets=self.offsets + log_priors)

    @property
    def n_products(self) -> int:
        """What scoring a row costs, in products of two vectors of length d."""
        return len(self.weights)

    def gains(self) -> Array:
        """For each column, the largest squared factor by which it enters any class's score."""
        raise NotImplementedError

    def of_features(self, features: Array) -> Self:
        """A linear or diagonal scorer without the other features' terms."""
        weights = np.ascontiguousarray(self.weights[:, np.append(0, 1 + features)])
        return type(self)(self.centre[features], weights, self.offsets, np.empty((0, len(features))))

    def level_terms(self, spans: Sequence[slice]) -> Array:
        """(logits or classes, d): what each level adds to the numbers' scores. An unseen one adds 0."""
        raise NotImplementedError

    def float32_weights(self, moved: Array) -> Array:
        """For a centre that rounding has moved by this much."""
        weights = self.weights.astype(np.float32)
        weights[:, 0] = self.weights[:, 0] + np.einsum("ij,j->i", self.weights[:, 1:], moved)
        return weights


class LinearScorer(Scorer):
    """f_k = at_centre[k] + coef[k] . z, for each logit k."""

    @staticmethod
    def _n_rows(n_classes: int, d: int) -> int:
        return logit_count(n_classes)

    @classmethod
    def of(cls, coef: Array, intercept: Array, centre: Array) -> Self:
        """The scorer of coef . x + intercept. Any centre near the data keeps float32's digits."""
        scorer = cls.zeros(np.array(centre, np.float64), max(2, len(coef)))
        scorer.at_centre[:], scorer.coef[:] = intercept + np.einsum("kj,j->k", coef, centre), coef
        return scorer

    @property
    def at_centre(self) -> Array:
        return self.weights[:, 0]

    @property
    def coef(self) -> Array:
        return self.weights[:, 1:]

    def intercept(self) -> Array:
        """Each logit at x = 0, with the offsets."""
        offsets = np.diff(self.offsets) if len(self.offsets) == 2 else self.offsets
        return np.asarray(self.at_centre - np.einsum("kj,j->k", self.coef, self.centre) + offsets)

    def gains(self) -> Array:
        return np.asarray((self.coef**2).max(axis=0))

    def level_terms(self, spans: Sequence[slice]) -> Array:
        """An unseen level reads as the centre."""
        terms = self.coef.copy()
        for span in spans:
            terms[:, span] -= np.einsum("kj,j->k", terms[:, span], self.centre[span])[:, None]
        return terms

    def expansion(self, origin: Array) -> tuple[Array, Array, Array]:
        """(a, b, c), each (K, d): a feature at z from `origin` adds a z^2 + b z + c to a class's score."""
        slopes = np.zeros((len(self.offsets), len(origin)))
        slopes[-len(self.coef) :] = self.coef
        return np.zeros_like(slopes), slopes, slopes * (origin - self.centre)


class DiagonalScorer(Scorer):
    """f_k = -|slopes[k] * z + shifts[k]|^2 / 2."""

    @staticmethod
    def _n_rows(n_classes: int, d: int) -> int:
        return 2 * n_classes

    @property
    def slopes(self) -> Array:
        return self.weights[::2, 1:]

    @property
    def shifts(self) -> Array:
        return self.weights[1::2, 1:]

    def gains(self) -> Array:
        return np.asarray((self.slopes**2).max(axis=0))

    def float32_weights(self, moved: Array) -> Array:
        single = replace(self, weights=self.weights.astype(np.float32))
        single.shifts[:] = self.shifts + self.slopes * moved
        return single.weights

    def log_heights(self) -> Array:
        """(K, d): each column's log-density at its mean. The offsets hold their sums."""
        # A constant column has no slope, and no part in the density.
        slopes = self.slopes
        return np.asarray(np.log(slopes / np.sqrt(2 * np.pi), where=slopes > 0, out=np.zeros(slopes.shape)))

    def expansion(self, origin: Array) -> tuple[Array, Array, Array]:
        """As a `LinearScorer`'s. It is the feature's whole log-density, all of which a hole leaves out."""
        shifts = self.shifts + self.slopes * (origin - self.centre)
        return -(self.slopes**2) / 2, -self.slopes * shifts, self.log_heights() - shifts**2 / 2


class CountedScorer(DiagonalScorer):
    """Naive Bayes with categorical columns. A level has no slope, and its shift is log P(level | class)."""

    def level_terms(self, spans: Sequence[slice]) -> Array:
        return self.shifts


class QuadraticScorer(Scorer):
    """f_k = -|factors[k] z + shifts[k]|^2 / 2, where each factor is lower triangular."""

    @staticmethod
    def _n_rows(n_classes: int, d: int) -> int:
        return n_classes * d

    @property
    def blocks(self) -> Array:
        """(K, d, 1 + d): each shift, and then its factor."""
        return self.weights.reshape(-1, len(self.centre), 1 + len(self.centre))

    @property
    def shifts(self) -> Array:
        return self.blocks[:, :, 0]

    @property
    def factors(self) -> Array:
        return self.blocks[:, :, 1:]

    @property
    def n_products(self) -> int:
        """A triangular factor takes half."""
        return -(-len(self.weights) // 2)

    def gains(self) -> Array:
        return np.asarray(np.einsum("kij,kij->kj", self.factors, self.factors).max(axis=0))


class PooledScorer(QuadraticScorer):
    """LDA's density: one block, which all classes have in common, plus the f_k of `linear`."""

    @staticmethod
    def _n_rows(n_classes: int, d: int) -> int:
        return d + logit_count(n_classes)

    @property
    def blocks(self) -> Array:
        return self.weights[None, : len(self.centre)]

    @property
    def linear(self) -> LinearScorer:
        logits = self.weights[len(self.centre) :]
        return LinearScorer(self.centre, logits, np.zeros(len(self.offsets)), self.redundancies)

    def gains(self) -> Array:
        return np.asarray(np.maximum(super().gains(), self.linear.gains()))


# The scorers that can stand for a Gaussian density.
Density = DiagonalScorer | QuadraticScorer


class Contributions(NamedTuple):
    """What each column contributes towards each class, under a linear or diagonal scorer.

    A number at z from `centre` contributes squares z^2 + slopes z + constants.
    """

    centre: Array
    # (K, numbers). A hole adds nothing to any score, which is `holes` more than the average.
    squares: Array
    slopes: Array
    constants: Array
    holes: Array
    # (K, d), of which only the levels count, and (K, categorical columns).
    levels: Array
    unseen: Array

    def about(self, centre: Array) -> "Contributions":
        """The same functions, from another centre."""
        step = centre - self.centre
        return self._replace(
            centre=centre,
            slopes=self.slopes + 2 * self.squares * step,
            constants=self.constants + (self.squares * step + self.slopes) * step,
        )
