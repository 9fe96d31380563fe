"""The kinds of scatter that moments may hold, and the limit on their size."""

from typing import Literal

Covariance = Literal["full", "pooled", "diagonal"]
MAX_SCATTER_BYTES = 4 * 2**30


def check_size(covariance: Covariance, n_classes: int, n_columns: int) -> None:
    n_rows = {"full": n_classes * n_columns, "pooled": max(n_classes, n_columns), "diagonal": n_classes}
    if (size := 8 * n_rows[covariance] * n_columns) > MAX_SCATTER_BYTES:
        instead = (
            "fewer columns or classes" if covariance == "diagonal" else "GaussianNB or LogisticRegression"
        )
        raise ValueError(
            f"{covariance} covariances of {n_columns:,} columns would need {size / 1e9:,.1f} GB or more, "
            f"and the limit is {MAX_SCATTER_BYTES / 1e9:.1f} GB; use {instead}"
        )
