"""Every estimator, for the public names, model files, `warm_up` and the command. It imports none of them."""

from typing import Literal, NamedTuple


class Entry(NamedTuple):
    # The module in `fastclf.estimators`, and the word for `fastclf fit --model`.
    module: str
    option: str
    # Which kind of fitted state it has.
    family: Literal["gaussian", "logistic"]
    # The `ClassMoments` of a Gaussian model, which decide its kinds of scorer.
    covariance: Literal["full", "pooled", "diagonal"] = "full"
    # Whether its state holds the results of cross-validation.
    has_search: bool = False


ESTIMATORS = {
    "LinearDiscriminantAnalysis": Entry("discriminant", "lda", "gaussian", "pooled"),
    "QuadraticDiscriminantAnalysis": Entry("discriminant", "qda", "gaussian", "full"),
    "GaussianNB": Entry("naive_bayes", "nb", "gaussian", "diagonal"),
    "DiscriminantAnalysisCV": Entry("discriminant_cv", "rda", "gaussian", "full", has_search=True),
    "LogisticRegression": Entry("logistic", "logistic", "logistic"),
    "LogisticRegressionCV": Entry("logistic_cv", "logistic-cv", "logistic", has_search=True),
    "MiniBatchLogisticRegression": Entry("minibatch", "minibatch", "logistic"),
}
NAMES_BY_OPTION = {entry.option: name for name, entry in ESTIMATORS.items()}
