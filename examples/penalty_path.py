"""Draw a lasso path and its validation curve, for the Wisconsin breast cancer data. Needs matplotlib.

Usage: python examples/penalty_path.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

import fastclf

data = load_breast_cancer()
X, y = data.data, data.target
search = fastclf.LogisticRegressionCV(l1_ratios=[1], standardize=True).fit(X, y)
Cs, coefs, _ = fastclf.logistic_path(X, y, np.geomspace(*search.Cs_[[0, -1]], 100), standardize=True)

figure = Figure(figsize=(11, 4), layout="constrained")
path, curve = figure.subplots(1, 2, sharex=True)
effects, leading = coefs[:, 0] * X.std(axis=0), np.argsort(-np.abs(search.coef_[0] * X.std(axis=0)))
path.semilogx(Cs, effects[:, leading[5:]], color="0.75", linewidth=0.8)
path.semilogx(Cs, effects[:, leading[:5]], label=data.feature_names[leading[:5]])
path.set(title="The path", xlabel="C", ylabel="log-odds for each standard deviation")
path.legend(loc="lower left")

losses = -search.scores_[:, 0]
curve.errorbar(search.Cs_, losses.mean(axis=0), losses.std(axis=0, ddof=1) / np.sqrt(len(losses)), marker="o")
curve.set(title="The validation curve", xlabel="C", ylabel="held-out log loss, with its standard error")
for axes in path, curve:
    axes.axvline(search.C_, color="black", linestyle=":")

picture = sys.argv[1] if len(sys.argv) > 1 else "penalty_path.png"
figure.savefig(picture, dpi=100)
print(f"C = {search.C_:.2g} keeps {np.count_nonzero(search.coef_)} of {X.shape[1]} columns. Wrote {picture}")
