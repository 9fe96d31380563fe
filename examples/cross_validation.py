"""Let cross-validation find a model between LDA and QDA, for 8 x 8 pictures of digits."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastclf import DiscriminantAnalysisCV, LinearDiscriminantAnalysis

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
search = DiscriminantAnalysisCV(scoring="accuracy").fit(X_train, y_train)

print("Held-out accuracy, with a line for each pooling and a column for each shrinkage")
print(" " * 5 + "".join(f"{shrinkage:7g}" for shrinkage in search.shrinkages))
scores = search.cv_results_["mean_test_score"].reshape(len(search.poolings), -1)
for pooling, line in zip(search.poolings, scores, strict=True):
    print(f"{pooling:5g}" + "".join(f"{score:7.3f}" for score in line))

plain = LinearDiscriminantAnalysis().fit(X_train, y_train)
print(f"\nChosen: {search.best_params_}")
print(f"Test accuracy: {search.score(X_test, y_test):.3f}, and {plain.score(X_test, y_test):.3f} for LDA")
