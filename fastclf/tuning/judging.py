"""Scoring the held-out rows of every split under every candidate, in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.folds import Splits, empty_split
from fastclf.logistic.passes import Layout
from fastclf.rows.labelled import Batch
from fastclf.schema import Columns
from fastclf.tuning.ranking import Ranking
from fastclf.tuning.sharing import SharedRows, filled
from fastclf.tuning.stacks import StackScorer

LOG_LOSS, ACCURACY, BRIER, AUC = SCORINGS = "neg_log_loss", "accuracy", "neg_brier_score", "roc_auc"
# The scores of a block should stay in cache, but each block costs some Python.
_BLOCK_CELLS, _LEAST_ROWS, _MOST_ROWS = 2**17, 2**10, 2**14


@dataclass(frozen=True)
class _Judged:
    """Of one split. `sums` has each candidate's weighted log-probabilities, and then its scores."""

    weight: float
    sums: Array
    rankings: list[Ranking]

    def __add__(self, other: "_Judged") -> "_Judged":
        rankings = self.rankings or other.rankings
        if self.rankings and other.rankings:
            rankings = [own + theirs for own, theirs in zip(self.rankings, other.rankings, strict=True)]
        return _Judged(self.weight + other.weight, self.sums + other.sums, rankings)


class _HeldOut(NamedTuple):
    """Rows with weight. A class that the fit lacks has the label -1."""

    rows: Array
    labels: Array
    weights: Array


class Judge:
    def __init__(self, shared: SharedRows, splits: Splits, scoring: str) -> None:
        assert shared.layout
        if scoring == AUC and len(shared.layout.classes) > 2:
            raise ValueError(
                f'scoring="{AUC}" is for two classes, and y has {len(shared.layout.classes)}; '
                f'pass "roc_auc_ovr" for rows in memory, or "{LOG_LOSS}"'
            )
        is_exact, self._scoring = not shared.data.reading_work, scoring
        self._judge = shared.data.repeatable(
            partial(_BatchJudge, shared.layout, shared.columns, splits, scoring, is_exact)
        )

    def __call__(self, thetas: Array) -> Array:
        """From (splits, candidates, logits, 1 + d) on the shared rows, to (2, splits, candidates).

        Those are the mean log-probability, and the score.
        """
        scores = np.empty((2, *thetas.shape[:2]))
        for split, judged in enumerate(self._judge(thetas)):
            if not judged.weight:
                raise empty_split(split, "held-out")
            scores[:, split] = judged.sums / judged.weight
            if self._scoring == AUC:
                scores[1, split] = [each.area() for each in judged.rankings]
                if np.isnan(scores[1, split]).any():
                    raise ValueError(
                        f"the held-out rows of split {split} of cv have only one class, and so no ROC AUC; "
                        "use fewer or stratified splits"
                    )
        return scores


class _BatchJudge:
    def __init__(
        self, layout: Layout, columns: Columns, splits: Splits, scoring: str, is_exact: bool, batch: Batch
    ) -> None:
        self._layout, self._scoring, self._is_exact = layout, scoring, is_exact
        self._batch, self._held_out = filled(batch, columns, layout.n_jobs), []
        positions, factors = layout.classes_of(batch)
        labels = np.where(factors > 0, positions, -1)
        for rows in splits.held_out(batch):
            weights = batch.weights[rows] if len(batch.weights) else np.ones(len(rows))
            rows, weights = rows[weights > 0], weights[weights > 0]
            self._held_out.append(_HeldOut(rows, labels[batch.codes[rows]], weights))

    def __call__(self, thetas: Array) -> Array:
        """An array of each split's `_Judged`."""
        n_splits, n_candidates, n_logits, size = thetas.shape
        scorers = [StackScorer(self._layout, theta.reshape(-1, size)) for theta in thetas]
        sums, margins = np.zeros((n_splits, 2, n_candidates)), [list[Array]() for _ in thetas]
        # scikit-learn's log loss clips probabilities by the rounding of their dtype.
        clip = float(np.finfo(self._batch.real).eps)
        most_rows = min(max(_BLOCK_CELLS // (n_candidates * n_logits), _LEAST_ROWS), _MOST_ROWS)
        for block in StackScorer.blocks(self._layout, self._batch, most_rows):
            for split, (rows, labels, weights) in enumerate(self._held_out):
                own = slice(*rows.searchsorted([block.start, block.stop]))
                if own.stop > own.start:
                    logits = scorers[split](block).take(rows[own] - block.start, axis=1)
                    by_row = _by_row(
                        logits.reshape(n_candidates, n_logits, -1), labels[own], self._scoring, clip
                    )
                    sums[split] += [each @ weights[own] for each in by_row]
                    margins[split] += [logits] * (self._scoring == AUC)
        judged = zip(self._held_out, sums, margins, strict=True)
        return np.array(
            [
                _Judged(float(own.weights.sum()), total, self._rankings(own, parts))
                for own, total, parts in judged
            ]
        )

    def _rankings(self, held_out: _HeldOut, margins: Sequence[Array]) -> list[Ranking]:
        if not margins:
            return []
        is_second = held_out.labels == 1
        weights = np.array([~is_second, is_second]) * held_out.weights
        rankings = (Ranking.of(scores, weights) for scores in np.hstack(margins))
        return [each if self._is_exact else each.bounded() for each in rankings]


def _by_row(logits: Array, labels: Array, scoring: str, clip: float) -> tuple[Array, Array]:
    """The log-probability of each row's class, and its score, (candidates, rows) each."""
    n_candidates, n_logits, n_rows = logits.shape
    if n_logits == 1:
        own = 1 / (1 + np.exp(logits[:, 0] * (1 - 2.0 * labels)))
    else:
        terms = np.exp(logits - logits.max(axis=1, keepdims=True))
        terms /= terms.sum(axis=1, keepdims=True)
        own = terms.reshape(n_candidates, -1).take(labels * n_rows + np.arange(n_rows), axis=1)
    own[:, labels < 0] = 0
    logs = np.log(own.clip(clip, 1 - clip))
    if scoring == ACCURACY:
        return logs, labels == (logits[:, 0] > 0 if n_logits == 1 else logits.argmax(axis=1))
    if scoring == BRIER:
        return logs, -((1 - own) ** 2) if n_logits == 1 else 2 * own - 1 - np.einsum(
            "ckn,ckn->cn", terms, terms
        )
    return logs, logs
