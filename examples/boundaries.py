"""Draw where LDA, QDA and logistic regression divide three cultivars of wine. Needs matplotlib.

Usage: python examples/boundaries.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_wine

import fastclf

COLOURS = ["#0072b2", "#e69f00", "#009e73"]
FEATURES = ["alcohol", "flavanoids"]
MODELS = {
    "LDA": fastclf.LinearDiscriminantAnalysis(),
    "QDA": fastclf.QuadraticDiscriminantAnalysis(),
    "Logistic regression": fastclf.LogisticRegression(),
}

wine = load_wine()
X, y = wine.data[:, [wine.feature_names.index(name) for name in FEATURES]], wine.target
across, up = np.meshgrid(*np.linspace(X.min(axis=0) - 0.3, X.max(axis=0) + 0.3, 400).T)
grid = np.column_stack([across.ravel(), up.ravel()])

figure = Figure(figsize=(11, 3.9), layout="constrained")
for axes, (title, model) in zip(figure.subplots(1, 3, sharey=True), MODELS.items(), strict=True):
    scores = model.fit(X, y).predict_log_proba(grid)
    for k, (colour, marker) in enumerate(zip(COLOURS, "os^", strict=True)):
        lead = (scores[:, k] - np.delete(scores, k, axis=1).max(axis=1)).reshape(across.shape)
        axes.contourf(across, up, lead, [0, np.inf], colors=colour, alpha=0.15)
        axes.contour(across, up, lead, [0], colors="0.3", linewidths=0.8)
        axes.scatter(*X[y == k].T, s=14, color=colour, marker=marker, label=f"cultivar {k + 1}")
    axes.set(title=f"{title}: {model.score(X, y):.0%} right", xlabel=FEATURES[0])
figure.axes[0].set_ylabel(FEATURES[1])
figure.axes[0].legend(loc="upper right")

path = sys.argv[1] if len(sys.argv) > 1 else "boundaries.png"
figure.savefig(path, dpi=110)
print(f"Wrote {path}")
