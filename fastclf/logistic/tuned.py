"""`Tuned`: what a search for a penalty found, as plain arrays."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.state import LogisticState, with_impossible_classes


class Tuned(NamedTuple):
    Cs: Array
    l1_ratios: Array
    # (splits, ratios, Cs). Higher is better.
    scores: Array
    n_steps: Array
    # (splits, ratios, Cs, logits, d + 1), with the intercepts last. A class that a training set lacks has
    # -inf.
    paths: Array
    # Whether the model is the mean of each split's best, in place of a fit on all rows.
    is_averaged: bool = False

    def best(self) -> tuple[int, int]:
        """The ratio and the C with the best mean score.

        A tie goes to the lower C, and then the first ratio.
        """
        order = self.Cs.argsort(kind="stable")
        means = np.nan_to_num(self.scores.mean(axis=0), nan=-np.inf)[:, order]
        step, ratio = divmod(int(means.T.argmax()), len(self.l1_ratios))
        return ratio, int(order[step])

    def best_of_each_split(self) -> tuple[Array, Array]:
        """The ratios and the Cs."""
        ratios, steps = np.transpose([self._replace(scores=own[None]).best() for own in self.scores])
        return ratios, steps

    def chosen(self) -> dict[str, float]:
        ratios, steps = self.best_of_each_split() if self.is_averaged else self.best()
        return {"C": float(self.Cs[steps].mean()), "l1_ratio": float(self.l1_ratios[ratios].mean())}


@dataclass(frozen=True, eq=False, kw_only=True)
class TunedState(LogisticState):
    tuned: Tuned

    @classmethod
    def of(cls, state: LogisticState, tuned: Tuned) -> "TunedState":
        return cls(**{field.name: getattr(state, field.name) for field in fields(state)}, tuned=tuned)

    def averaged(self) -> Self:
        """The mean of each split's best model."""
        tuned = self.tuned._replace(is_averaged=True)
        mean = tuned.paths[np.arange(len(tuned.paths)), *tuned.best_of_each_split()].mean(axis=0)
        if self.columns.marked or not np.isfinite(mean).all():
            raise ValueError(
                "refit=False averages the splits' models, and these differ in their classes or in what fills "
                "a hole; pass refit=True"
            )
        return replace(self, coef=mean[:, :-1].copy(), fitted_intercept=mean[:, -1].copy(), tuned=tuned)

    def with_classes(self, classes: Array) -> Self:
        paths = self.tuned.paths
        coefs, intercepts = with_impossible_classes(paths[..., :-1], paths[..., -1], self.classes, classes)
        tuned = self.tuned._replace(paths=np.concatenate([coefs, intercepts[..., None]], axis=-1))
        return replace(super().with_classes(classes), tuned=tuned)
