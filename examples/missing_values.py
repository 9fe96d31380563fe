"""Classify wines whose analyses have gaps, by integrating over the gaps and by filling them with means."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from fastclf import LinearDiscriminantAnalysis

X_train, X_test, y_train, y_test = train_test_split(*load_wine(return_X_y=True), random_state=0)
model = LinearDiscriminantAnalysis(missing="marginalize").fit(X_train, y_train)
rng = np.random.default_rng(0)
# Each wine is tried with many patterns of gaps.
X_test, y_test = X_test.repeat(100, axis=0), y_test.repeat(100)

print("Log loss\nmissing  marginalised  filled")
for share in (0.0, 0.25, 0.5, 0.75):
    is_gap = rng.random(X_test.shape) < share
    marginalised, filled = (
        log_loss(y_test, model.predict_proba(np.where(is_gap, value, X_test)))
        for value in (np.nan, X_train.mean(axis=0))
    )
    print(f"{share:7.0%}{marginalised:14.3f}{filled:8.3f}")
