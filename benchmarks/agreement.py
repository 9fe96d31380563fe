"""Whether two answers are the same."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from benchmarks.lines import Line

CHECKED_ROWS = 2000
# Peers sum float32 rows in float32, so their own error sets the first figure.
FLOAT32_TOLERANCE = 5e-3
FLOAT64_TOLERANCE = 1e-5


def check_agreement(line: Line, method: str, ours: Any, theirs: Any, dtype: np.dtype) -> None:
    """Compare two results of a scoring method, on rows spread over the whole output."""
    if method == "predict_top_k":
        check_agreement(line, "predict_proba", ours[1], theirs[1], dtype)
        # Near a tie either order is right, and the last label's rival is not in the answer.
        steps = -np.diff(spread(theirs[1]), axis=1, prepend=np.inf) > 2 * _tolerance(dtype)
        clear = steps[:, :-1] & steps[:, 1:]
        if (spread(ours[0]) != spread(theirs[0]))[:, :-1][clear].any():
            line.agrees, line.evidence = False, "labels differ"
        return
    if method == "predict":
        # Some converted ONNX graphs give their labels as one row.
        theirs = np.ravel(theirs)
    ours, theirs = spread(ours), spread(theirs)
    if method == "predict":
        difference = float(np.mean(ours.astype(str) != theirs.astype(str)))
        line.evidence = f"{difference:.2%} of labels differ"
    else:
        difference = float(np.abs(_probabilities(method, ours) - _probabilities(method, theirs)).max())
        line.evidence = f"to {difference:.0e}"
    line.agrees = difference <= _tolerance(dtype)


def check_values(line: Line, ours: Any, theirs: Any, dtype: np.dtype) -> None:
    """Compare numbers of any size, relative to 1 + that size."""
    difference = float(np.max(np.abs(ours - theirs) / (1 + np.abs(theirs))))
    line.agrees, line.evidence = difference <= _tolerance(dtype), f"to {difference:.0e}"


def spread(answer: Any) -> np.ndarray:
    """About `CHECKED_ROWS` rows, from the whole length of an answer."""
    return np.asarray(answer[:: max(1, len(answer) // CHECKED_ROWS)])


def _tolerance(dtype: np.dtype) -> float:
    return FLOAT32_TOLERANCE if dtype == np.float32 else FLOAT64_TOLERANCE


def _probabilities(method: str, scores: np.ndarray) -> np.ndarray:
    if method == "predict_log_proba":
        return np.exp(scores)
    if method != "decision_function":
        return scores
    # Scores are defined only up to a constant for each row.
    return np.column_stack([expit(-scores), expit(scores)]) if scores.ndim == 1 else softmax(scores, axis=1)
