"""Train where 37% of tumours are malignant, and score a population where 5% are, without refitting."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from fastclf import LinearDiscriminantAnalysis

data = load_breast_cancer()
# Radius and texture alone leave enough doubt for the priors to matter.
X, y = data.data[:, :2], data.target_names[data.target]
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
model = LinearDiscriminantAnalysis().fit(X_train, y_train)

mix = {"benign": 0.95, "malignant": 0.05}
weights = [mix[label] / np.mean(y_test == label) for label in y_test]
for name, each in ("training priors", model), ("new priors", model.with_priors(mix)):
    proba = each.predict_proba(X_test)
    expected, loss = np.average(proba[:, 1], weights=weights), log_loss(y_test, proba, sample_weight=weights)
    print(f"{name:16} expects {expected:5.1%} to be malignant, log loss {loss:.3f}")
