"""`LogisticState`: a fitted logistic model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.schema import Columns
from fastclf.scorers import LinearScorer

# It loads Numba, which reading a model file must not.
if TYPE_CHECKING:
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
    intercept: Array
    # Any point near the data. Scoring from there keeps float32's digits. An unseen level reads as its
    # entries.
    centre: Array
    n_iter: int
    converged: bool
    is_penalised: bool
    # Only mini-batch ascent has these.
    stream: Stream | None = None
    loss_curve: tuple[float, ...] = ()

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
        return replace(
            self, columns=columns, coef=widened(self.coef), centre=widened(self.centre), stream=stream
        )

    @cached_property
    def predictor(self) -> "Predictor":
        from fastclf.scoring.predictor import Predictor

        return Predictor(
            self.name, self.columns, self.classes, LinearScorer.of(self.coef, self.intercept, self.centre)
        )
