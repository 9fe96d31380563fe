"""Notice a cultivar of wine that the model never saw. It is sure of a class, but its density is low."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from fastclf import LinearDiscriminantAnalysis

X, y = load_wine(return_X_y=True)
X_train, X_known, y_train, _ = train_test_split(X[y < 2], y[y < 2], random_state=0)
model = LinearDiscriminantAnalysis().fit(X_train, y_train)

for name, rows in ("known cultivars", X_known), ("a new cultivar", X[y == 2]):
    confidence = np.median(model.predict_proba(rows).max(axis=1))
    low, high = np.quantile(model.score_samples(rows), [0.1, 0.9])
    print(f"{name:16} median top probability {confidence:.3f}, log-density mostly {low:.0f} to {high:.0f}")
