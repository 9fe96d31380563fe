"""`SearchResults`: what cross-validation found, as plain arrays."""

from typing import NamedTuple, TypedDict

import numpy as np

from fastclf.arrays import Array


class Candidate(TypedDict):
    pooling: float
    shrinkage: float
    shrinkage_target: str


class SearchResults(NamedTuple):
    """Candidate c has poolings[c] and shrinkages[c], and scored scores[c, f] on fold f. Higher is better."""

    poolings: Array
    shrinkages: Array
    scores: Array
    # One boolean for each candidate: whether it shrinks toward the diagonal, and not the identity.
    toward_diagonal: Array

    def params(self, candidate: int) -> Candidate:
        return {
            "pooling": float(self.poolings[candidate]),
            "shrinkage": float(self.shrinkages[candidate]),
            "shrinkage_target": "diagonal" if self.toward_diagonal[candidate] else "identity",
        }

    def ranks(self) -> Array:
        """From 1, by mean score. Equal scores share a rank, and one that is NaN comes last."""
        losses = -self.scores.mean(axis=1)
        return np.asarray(np.sort(losses).searchsorted(losses) + 1, np.int32)

    def best(self) -> int:
        """The first candidate of rank 1."""
        return int(self.ranks().argmin())
