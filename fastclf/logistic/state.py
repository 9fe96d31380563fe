"""`LogisticState`: a fitted logistic model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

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
    # Any point near the data. Scoring from there keeps float32's digits.
    centre: Array
    n_iter: int
    converged: bool
    is_penalised: bool
    # Only mini-batch ascent has these.
    stream: Stream | None = None
    loss_curve: tuple[float, ...] = ()

    @cached_property
    def predictor(self) -> "Predictor":
        from fastclf.scoring.predictor import Predictor

        return Predictor(
            self.name, self.columns, self.classes, LinearScorer.of(self.coef, self.intercept, self.centre)
        )
