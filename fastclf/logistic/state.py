"""`LogisticState`: a fitted logistic model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from fastclf.arrays import Array
from fastclf.priors import Priors, log_priors_of, resolve_priors
from fastclf.schema import Columns
from fastclf.scorers import LinearScorer

# These load Numba, which reading a model file must not.
if TYPE_CHECKING:
    from fastclf.scoring.explainer import Explainer
    from fastclf.scoring.predictor import Predictor


def spread_logits(theta: Array, old: Array, new: Array) -> Array:
    """(..., logits, columns) for more classes. A new class gets zeros, which is the others' mean."""
    if len(old) == len(new):
        return theta
    wider = np.zeros((*theta.shape[:-2], len(new), theta.shape[-1]))
    wider[..., new.searchsorted(old), :] = (
        np.concatenate([-theta, theta], axis=-2) / 2 if len(old) == 2 else theta
    )
    return wider


def with_impossible_classes(coef: Array, intercept: Array, old: Array, new: Array) -> tuple[Array, Array]:
    """The parameters for more classes, of which the new ones have probability 0. Any axes may lead."""
    intercept = spread_logits(intercept[..., None], old, new)[..., 0]
    if len(old) < len(new):
        intercept[..., ~np.isin(new, old)] = -np.inf
    return spread_logits(coef, old, new), intercept


def split_intercept(intercept: Array) -> tuple[Array, Array]:
    """Its finite part, and for each class an offset of 0, or -inf if an infinity rules the class out."""
    by_class = np.append(-intercept, intercept) if len(intercept) == 1 else intercept
    return np.where(np.isinf(intercept), 0, intercept), np.where(by_class == -np.inf, -np.inf, 0.0)


def is_sound_intercept(intercept: Array) -> bool:
    """Whether it is finite, but for infinities that rule out some of the classes and not all."""
    highest = intercept.max()
    return not np.isnan(highest) if len(intercept) == 1 else bool(np.isfinite(highest))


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
    # Before any `given_priors`. It is infinite where that gives a class with no weight probability 0.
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
            f"this {self.name} lacks {what}, because it was saved in format 1, converted from "
            "scikit-learn or assigned; fit it again"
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

    @property
    def is_possible(self) -> Array:
        """For each class, whether it can have any probability."""
        return np.isfinite(split_intercept(self.fitted_intercept)[1])

    def with_classes(self, classes: Array) -> Self:
        """With more classes, which had no weight."""
        if len(classes) == len(self.classes):
            return self

        def spread(by_class: Array) -> Array:
            wider = np.zeros(len(classes))
            wider[classes.searchsorted(self.classes)] = by_class
            return wider

        coef, intercept = with_impossible_classes(self.coef, self.fitted_intercept, self.classes, classes)
        if stream := self.stream:
            iterate = spread_logits(stream.iterate, self.classes, classes)
            stream = stream._replace(iterate=iterate, counts=spread(stream.counts))
        shares = None if self.shares is None else spread(self.shares)
        return replace(
            self, classes=classes, coef=coef, fitted_intercept=intercept, stream=stream, shares=shares
        )

    def of_possible_classes(self) -> "LogisticState":
        """The model as a solver sees it. At least two classes must be possible."""
        if (is_possible := self.is_possible).all():
            return self
        theta = np.column_stack([self.fitted_intercept, self.coef])[is_possible]
        theta = np.diff(theta, axis=0) if len(theta) == 2 else theta
        return replace(
            self,
            classes=self.classes[is_possible],
            coef=theta[:, 1:],
            fitted_intercept=theta[:, 0],
            stream=None,
            shares=None,
            given_priors=None,
        )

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

        (intercept, offsets), centre = split_intercept(self.fitted_intercept), self.centre
        if not intercept.any():
            # From any other centre, rounding would decide the tie that a row of zeros is.
            centre = centre * self.columns.places.is_level()
        scorer = LinearScorer.of(self.coef, intercept, centre).with_log_priors(
            offsets + self._prior_offsets()
        )
        return Predictor(self.name, self.columns, self.classes, scorer)

    @cached_property
    def explainer(self) -> "Explainer":
        from fastclf.scoring.contributions import Training
        from fastclf.scoring.explainer import Explainer

        if self.means is None:
            raise self._lacking("the columns' training means, from which contributions are reckoned")
        return Explainer(self.predictor, Training(self.is_possible, self.means))
