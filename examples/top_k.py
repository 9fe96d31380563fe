"""Offer three guesses at each handwritten digit."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastclf import LinearDiscriminantAnalysis

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
labels, probabilities = LinearDiscriminantAnalysis().fit(X_train, y_train).predict_top_k(X_test, 3)

for k in (1, 2, 3):
    print(f"right within {k}: {(labels[:, :k] == y_test[:, None]).any(axis=1).mean():.1%}")
row = probabilities[:, 0].argmin()
print(f"the hardest is a {y_test[row]}: guesses {labels[row]}, probabilities {probabilities[row].round(2)}")
