"""`LogisticState`: a fitted logistic model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.priors import Priors, log_priors_of, resolve_priors
from fastclf.schema import Columns
from fastclf.scorers import LinearScorer

# These load Numba, which reading a model file must not.
if TYPE_CHECKING:
    from fastclf.scoring.explainer import Explainer
    from fastclf.scoring.predictor import Predictor


class Stream(NamedTuple):
    """What `partial_fit` needs in order to go on."""

    # The last step's intercepts and coefficients, (logits, 1 + d). The model is an average of such steps.
    iterate: Array
    # Of all rows so far. `counts` is each class's weight.
    # The scatter about the mean is (d, d), or only its diagonal.
    n_rows: int
    counts: Array
    mean: Array
    scatter: Array

    @property
    def weight(self) -> float:
        return float(self.counts.sum())


@dataclass(frozen=True, eq=False)
class LogisticState:
    name: str
    columns: Columns
    classes: Array
    coef: Array
    # Before any `given_priors`.
    fitted_intercept: Array
    # Any point near the data. Scoring from there keeps float32's digits. An unseen level reads as its
    # entries.
    centre: Array
    n_iter: int
    converged: bool
    is_penalised: bool
    # Only mini-batch ascent has these.
    stream: Stream | None = None
    loss_curve: tuple[float, ...] = ()
    # Each class's share of the weight that the fit saw, with its class weight, and each feature's mean
    # under the rows' own weights. A model of format 1, or a converted one, has neither.
    shares: Array | None = None
    means: Array | None = None
    # The shares that `with_priors` has put in place of those.
    given_priors: Array | None = None

    @property
    def priors(self) -> Array:
        """The mix of classes that the probabilities are for."""
        return self._training_shares() if self.given_priors is None else self.given_priors

    def _training_shares(self) -> Array:
        if self.shares is None:
            raise self._lacking("the classes' training shares, from which other priors are reckoned")
        return self.shares

    def _lacking(self, what: str) -> ValueError:
        return ValueError(
            f"this {self.name} lacks {what}, because it was saved in format 1 or converted from "
            "scikit-learn; fit it again"
        )

    def with_priors(self, priors: Priors) -> "LogisticState":
        resolved = resolve_priors(priors, self.classes, self._training_shares())
        return replace(self, given_priors=None if priors is None else resolved)

    def check_has_own_priors(self, method: str) -> None:
        if self.given_priors is not None:
            raise ValueError(
                f"{method} needs the intercepts as they were fitted, and with_priors has moved these; "
                f"call {method} on the model that this was made from, or on its with_priors(None)"
            )

    def _prior_offsets(self) -> Array:
        """log(new share / training share)"""
        if self.given_priors is None:
            return np.zeros(len(self.classes))
        shares = self._training_shares()
        return log_priors_of(self.given_priors / np.where(shares > 0, shares, 1))

    @property
    def intercept(self) -> Array:
        offsets = self._prior_offsets()
        return np.asarray(self.fitted_intercept + (np.diff(offsets) if len(offsets) == 2 else offsets))

    def widened(self, columns: Columns) -> "LogisticState":
        """For columns with more levels or marks, which no row has had so far."""
        if columns == self.columns:
            return self
        widened, stream = partial(self.columns.widened, wider=columns), self.stream
        if stream:
            stream = stream._replace(
                iterate=np.hstack([stream.iterate[:, :1], widened(stream.iterate[:, 1:])]),
                mean=widened(stream.mean),
                scatter=widened(stream.scatter, n_axes=stream.scatter.ndim),
            )
        means = None if self.means is None else widened(self.means)
        return replace(
            self,
            columns=columns,
            coef=widened(self.coef),
            centre=widened(self.centre),
            stream=stream,
            means=means,
        )

    @cached_property
    def predictor(self) -> "Predictor":
        from fastclf.scoring.predictor import Predictor

        scorer = LinearScorer.of(self.coef, self.fitted_intercept, self.centre)
        return Predictor(self.name, self.columns, self.classes, scorer.with_log_priors(self._prior_offsets()))

    @cached_property
    def explainer(self) -> "Explainer":
        from fastclf.scoring.contributions import Training
        from fastclf.scoring.explainer import Explainer

        if self.means is None:
            raise self._lacking("the columns' training means, from which contributions are reckoned")
        return Explainer(self.predictor, Training(np.ones(len(self.classes), bool), self.means))
