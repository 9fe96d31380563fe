"""`GaussianState`: a Gaussian classifier's moments, and the model that follows from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from fastclf.arrays import Array
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.scatter import Covariance
from fastclf.gaussian.search_results import SearchResults
from fastclf.priors import Priors, log_priors_of, resolve_priors
from fastclf.schema import Columns
from fastclf.scorers import Density, DiagonalScorer, LinearScorer, PooledScorer, QuadraticScorer, Scorer

# These load Numba, which reading a model file must not.
if TYPE_CHECKING:
    from fastclf.gaussian.projection import Projection
    from fastclf.scoring.explainer import Explainer
    from fastclf.scoring.predictor import Predictor

# The classes of the `Likelihoods`' scorer and density, for each kind of moments.
SCORER_TYPES: dict[Covariance, tuple[type[Scorer], type[Density]]] = {
    "pooled": (LinearScorer, PooledScorer),
    "full": (QuadraticScorer, QuadraticScorer),
    "diagonal": (DiagonalScorer, DiagonalScorer),
}


class Likelihoods(NamedTuple):
    """`density` scores log f_k(x). `scorer` does too, but may leave out what all classes share."""

    scorer: Scorer
    density: Density
    # After regularisation: (d, d) for LDA, (K, d, d) for QDA, and variances (K, d) for naive Bayes.
    # It is empty for an LDA that was edited, or converted with none. Its density is then good only for
    # projecting.
    covariance: Array
    pooling: float = 0.0
    warning: str = ""


@dataclass(eq=False)
class GaussianState:
    """The model is derived on first use, so that `partial_fit` only adds moments.

    A model that came from a file or from scikit-learn has its `Likelihoods` as the `model` from the start,
    and in the second case no scatter among its moments.
    """

    name: str
    moments: ClassMoments
    model: Likelihoods | Callable[[ClassMoments], Likelihoods]
    given_priors: Priors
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
    def follows_from_moments(self) -> bool:
        model = self.model
        return bool(
            self.moments.scatter.size and (not isinstance(model, Likelihoods) or model.covariance.size)
        )

    def check_has_means(self) -> None:
        if not self.moments.means.size:
            raise AttributeError(
                f"this {self.name} has only the coefficients that were assigned to it, and no means or "
                "priors; call fit"
            )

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
    def predictor(self) -> "Predictor":
        from fastclf.scoring.predictor import Predictor

        likelihoods, log_priors = self.likelihoods, log_priors_of(self.priors)
        density = likelihoods.density.with_log_priors(log_priors)
        is_density = likelihoods.scorer is likelihoods.density
        scorer = density if is_density else likelihoods.scorer.with_log_priors(log_priors)
        # scikit-learn's QDA leaves the Gaussian's 2 pi out of its decision function.
        rank = len(scorer.centre) - len(scorer.redundancies)
        level = rank * math.log(2 * math.pi) / 2 if isinstance(scorer, QuadraticScorer) else 0.0
        if not likelihoods.covariance.size:
            # Only the projection uses it, and no predictor would check it.
            density.check()
            return Predictor(self.name, self.columns, self.classes, scorer, decision_level=level)
        return Predictor(self.name, self.columns, self.classes, scorer, density, self.marginalize, level)

    @cached_property
    def explainer(self) -> "Explainer":
        from fastclf.scoring.contributions import Training
        from fastclf.scoring.explainer import Explainer

        moments = self.moments
        if moments.covariance == "full":
            raise ValueError(
                f"the scores of a {self.name} have products of columns, so no column has a contribution "
                "of its own; fit a logistic model, LDA or naive Bayes"
            )
        if not moments.scatter.size:
            raise ValueError(
                f"this {self.name} lacks the columns' training means, from which contributions are reckoned, "
                "because it was converted from scikit-learn or assigned; fit it again"
            )
        predictor, (mean, variance) = self.predictor, moments.overall()
        observed = moments.cell_counts.sum(axis=0) / moments.counts.sum()
        return Explainer(predictor, Training(moments.counts > 0, mean, variance, observed))

    @cached_property
    def projection(self) -> "Projection":
        from fastclf.gaussian.projection import discriminant_projection

        self.check_has_means()
        density = self.likelihoods.density
        assert isinstance(density, PooledScorer)
        return discriminant_projection(self.moments, density, self.priors)

    def with_priors(self, priors: Priors) -> "GaussianState":
        self.check_has_means()
        return replace(self, model=self.likelihoods, given_priors=priors)
