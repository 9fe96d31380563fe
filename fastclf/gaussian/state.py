"""`GaussianState`: a Gaussian classifier's moments, and the model that follows from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fastclf.arrays import Array
from fastclf.gaussian.models import Likelihoods
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.priors import log_priors_of, resolve_priors, with_priors
from fastclf.gaussian.projection import Projection, discriminant_projection
from fastclf.gaussian.search_results import SearchResults
from fastclf.kernels.single_row import QUADRATIC
from fastclf.schema import Columns
from fastclf.scoring.predictor import Predictor


@dataclass(eq=False)
class GaussianState:
    """The model is derived on first use, so that `partial_fit` only adds moments.

    A model that came from a file or from scikit-learn has its `Likelihoods` as the `model` from the start,
    and in the second case no scatter among its moments.
    """

    name: str
    moments: ClassMoments
    model: Likelihoods | Callable[[ClassMoments], Likelihoods]
    given_priors: Any
    marginalize: bool
    # What cross-validation found, if it chose this model.
    search: SearchResults | None = None

    @property
    def columns(self) -> Columns:
        return self.moments.columns

    @property
    def classes(self) -> Array:
        return self.moments.classes

    @property
    def likelihoods(self) -> Likelihoods:
        if not isinstance(model := self.model, Likelihoods):
            if not self.moments.counts.any():
                raise ValueError(
                    "every sample_weight so far is zero; pass partial_fit some rows that have weight"
                )
            self.model = model = model(self.moments)
        return model

    @cached_property
    def priors(self) -> Array:
        return resolve_priors(self.given_priors, self.classes, self.moments.counts)

    @cached_property
    def predictor(self) -> Predictor:
        likelihoods, log_priors = self.likelihoods, log_priors_of(self.priors)
        scorer = with_priors(likelihoods.scorer, log_priors)
        density = (
            scorer
            if likelihoods.density is likelihoods.scorer
            else with_priors(likelihoods.density, log_priors)
        )
        # scikit-learn's QDA leaves the Gaussian's 2 pi out of its decision function.
        rank = len(scorer.centre) - len(scorer.redundancies)
        level = rank * math.log(2 * math.pi) / 2 if scorer.kind == QUADRATIC else 0.0
        if not likelihoods.covariance.size:
            # Only the projection uses it, and no predictor would check it.
            density.check()
            return Predictor(self.name, self.columns, self.classes, scorer, decision_level=level)
        return Predictor(self.name, self.columns, self.classes, scorer, density, self.marginalize, level)

    @cached_property
    def projection(self) -> Projection:
        return discriminant_projection(self.moments, self.likelihoods.density, self.priors)

    def with_priors(self, priors: Any) -> "GaussianState":
        return replace(self, model=self.likelihoods, given_priors=priors)
