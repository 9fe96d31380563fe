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

    def best(self) -> tuple[int, int]:
        """The ratio and the C with the best mean score.

        A tie goes to the lower C, and then the first ratio.
        """
        order = self.Cs.argsort(kind="stable")
        means = np.nan_to_num(self.scores.mean(axis=0), nan=-np.inf)[:, order]
        step, ratio = divmod(int(means.T.argmax()), len(self.l1_ratios))
        return ratio, int(order[step])

    def chosen(self) -> dict[str, float]:
        ratio, step = self.best()
        return {"C": float(self.Cs[step]), "l1_ratio": float(self.l1_ratios[ratio])}


@dataclass(frozen=True, eq=False, kw_only=True)
class TunedState(LogisticState):
    tuned: Tuned

    @classmethod
    def of(cls, state: LogisticState, tuned: Tuned) -> "TunedState":
        return cls(**{field.name: getattr(state, field.name) for field in fields(state)}, tuned=tuned)

    def with_classes(self, classes: Array) -> Self:
        paths = self.tuned.paths
        coefs, intercepts = with_impossible_classes(paths[..., :-1], paths[..., -1], self.classes, classes)
        tuned = self.tuned._replace(paths=np.concatenate([coefs, intercepts[..., None]], axis=-1))
        return replace(super().with_classes(classes), tuned=tuned)
