"""Every estimator on a real table, then millions of rows beside scikit-learn."""

from timeit import repeat

import numpy as np
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import fastclf


def classify_tumours() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    print("Breast cancer: raw columns, default settings.\n")
    print(f"{'':32}{'accuracy':>10}{'log loss':>10}")
    for model in (
        fastclf.LinearDiscriminantAnalysis(),
        fastclf.QuadraticDiscriminantAnalysis(),
        fastclf.GaussianNB(),
        fastclf.DiscriminantAnalysisCV(),
        fastclf.LogisticRegression(),
        fastclf.MiniBatchLogisticRegression(random_state=0),
    ):
        model.fit(X_train, y_train)
        loss = log_loss(y_test, model.predict_proba(X_test))
        print(f"{type(model).__name__:32}{model.score(X_test, y_test):10.3f}{loss:10.3f}", flush=True)


def fit_and_score(model, X: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """Seconds to fit and score, and some probabilities. The better of two runs leaves compilation out."""
    seconds = min(repeat(lambda: model.fit(X, y).predict_proba(X), number=1, repeat=2))
    return seconds, model.predict_proba(X[:10_000])


def race_scikit_learn(rows: int = 2_000_000, columns: int = 32) -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    X[y == 1] += 0.3
    print(f"\nfit and predict_proba on {rows:,} x {columns} generated rows\n")
    print(f"{'':32}{'fastclf':>10}{'scikit-learn':>14}{'faster':>9}{'largest difference':>20}")
    qda = discriminant_analysis.QuadraticDiscriminantAnalysis()
    for peer in (
        discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr"),
        # Its quicker solver, in the releases that have a choice.
        qda.set_params(solver="eigen") if hasattr(qda, "solver") else qda,
        naive_bayes.GaussianNB(),
        linear_model.LogisticRegression(),
    ):
        name = type(peer).__name__
        ours, proba = fit_and_score(getattr(fastclf, name)(), X, y)
        theirs, peer_proba = fit_and_score(peer, X, y)
        difference = np.abs(proba - peer_proba).max()
        print(f"{name:32}{ours:8.3f} s{theirs:12.3f} s{theirs / ours:8.1f}x{difference:20.0e}", flush=True)


if __name__ == "__main__":
    classify_tumours()
    race_scikit_learn()
