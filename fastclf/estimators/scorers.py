"""Judging a search's models by any of scikit-learn's scorers."""

from collections.abc import Callable, Sequence

from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from fastclf.estimators.logistic import LogisticRegression
from fastclf.estimators.sklearn_private import safe_indexing
from fastclf.folds import ListedSplits, Split, StratifiedFolds
from fastclf.logistic.state import LogisticState
from fastclf.rows.labelled import Batch, Dataset
from fastclf.tuning.judging import SCORINGS
from fastclf.tuning.search import Scorer


def scorer_of(
    scoring: str | Callable[..., float],
    X: object,
    data: Dataset,
    cv: int | Sequence[Split],
    n_jobs: int | None,
) -> Scorer:
    # It is slow to import.
    from sklearn.metrics import get_scorer, get_scorer_names

    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise ValueError(
            f"scoring is {scoring!r}; "
            f"pass one of {', '.join(SCORINGS)}, or of sklearn.metrics.get_scorer_names()"
        )
    if isinstance(X, Dataset) or not isinstance(data, Batch):
        raise ValueError(
            f"for files, Dask or a lazy frame, scoring is one of {', '.join(SCORINGS)}; "
            f"it cannot be {scoring!r}"
        )
    scorer, batch = get_scorer(scoring), data
    held_out = (StratifiedFolds(batch, cv) if isinstance(cv, int) else ListedSplits(cv)).held_out(batch)
    table = X.tocsr() if hasattr(X, "tocsr") else X

    def score(split: int, state: LogisticState) -> float:
        model, rows = LogisticRegression(n_jobs=n_jobs), held_out[split]
        model._state, given = state, dict[str, object]()
        if len(batch.weights):
            rows = rows[batch.weights[rows] > 0]
            given = weights_for(scorer, batch.weights[rows])
        return float(scorer(model, safe_indexing(table, rows), batch.classes[batch.codes[rows]], **given))

    return score


def weights_for(scorer: object, weights: object) -> dict[str, object]:
    """As keywords. There are none for a scorer that has declined them by `set_score_request`."""
    routing = get_routing_for_object(scorer)
    is_declined = (
        isinstance(routing, MetadataRequest) and routing.score.requests.get("sample_weight") is False
    )
    return {} if weights is None or is_declined else {"sample_weight": weights}
