"""The area under the ROC curve, from scores that come in batches."""

from dataclasses import dataclass

import numpy as np

from fastclf.arrays import Array

# Only rows within one such share of a class may be put in the wrong order, which moves the area by 1e-5 or
# so.
_QUANTILES = 8192


@dataclass(frozen=True)
class Ranking:
    """Distinct ascending scores, with the weight that each of two classes has at each."""

    scores: Array
    weights: Array

    @classmethod
    def of(cls, scores: Array, weights: Array) -> "Ranking":
        """`weights` is (2, n)."""
        order = scores.argsort()
        scores = scores[order]
        starts = np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))
        return cls(scores[starts], np.add.reduceat(weights.take(order, axis=1), starts, axis=1))

    def __add__(self, other: "Ranking") -> "Ranking":
        return Ranking.of(
            np.append(self.scores, other.scores), np.hstack([self.weights, other.weights])
        ).bounded()

    def bounded(self) -> "Ranking":
        """Merge the scores between quantiles. One at a quantile stays, so that a large tie stays a tie."""
        if len(self.scores) <= 4 * _QUANTILES:
            return self
        shares = (self.weights / self.weights.sum(axis=1, keepdims=True).clip(min=1e-300)).mean(axis=0)
        is_at_quantile = np.diff((shares.cumsum() * _QUANTILES).astype(np.intp), prepend=-1) > 0
        starts = np.flatnonzero(is_at_quantile | np.roll(is_at_quantile, 1))
        excess = self.scores - self.scores[starts].repeat(np.diff(starts, append=len(shares)))
        means = np.add.reduceat(excess * shares, starts) / np.add.reduceat(shares, starts)
        return Ranking(self.scores[starts] + means, np.add.reduceat(self.weights, starts, axis=1))

    def area(self) -> float:
        """NaN unless both classes have weight."""
        first, second = self.weights
        total = first.sum() * second.sum()
        return float(second @ (first.cumsum() - first / 2) / total) if total else np.nan
