"""A pytest plugin that runs scikit-learn's own tests on fastclf's estimators: `make test-sklearn`.

It keeps the cases that name one of the estimators. Each must pass, or else be listed here and fail.
"""

import inspect
import re
from collections import Counter

import pytest
from sklearn import discriminant_analysis, linear_model, naive_bayes

import fastclf

SWAPPED = {
    "LinearDiscriminantAnalysis": discriminant_analysis,
    "QuadraticDiscriminantAnalysis": discriminant_analysis,
    "GaussianNB": naive_bayes,
    "LogisticRegression": linear_model,
    "LogisticRegressionCV": linear_model,
}
NAMES = re.compile(rf"\b({'|'.join(SWAPPED)})\b")
# Patterns for the names of the cases that fail on 1.9.1. docs/scikit-learn.md has the differences.
FAILURES = {
    "expects a refusal or a warning that fastclf has no need of": r"""
        lda_predict lda_transform qda qda_covariance_estimator qda_regularization gnb gnb_prior_greater_one
        raises_value_error_on_\w+ NB_partial_fit_no_first_classes check_solver_option
        liblinear_multiclass_raises liblinear_with_large_values large_sparse_matrix.*(liblinear|sag).*
        passing_params_without_\w+ lr_cv_scores_differ_when_\w+
        penalty_deprecated l1_ratio_None_deprecated logisticregression(cv)?_warns_with_\w+ lr_scoring_warns
        lr_penalty_l1ratio_incompatible\[l1.*
    """,
    "expects scikit-learn's wording": """
        lda_priors lda_dimension_warning gnb_neg_priors gnb_wrong_nb_priors inconsistent_input nan max_iter
        l1_ratio_non_elasticnet
    """,
    "expects float32 coefficients": r"lda_dtype_match\[float32.* dtype_match\[(?!.*liblinear).*",
    "expects a private detail, or one of a solver": """
        gnb_check_update_with_no_data logistic_cv_multinomial_score logreg_predict_proba_multinomial
        get_default_scorer liblinear_dual_random_state newton_cholesky_fallback_to_lbfgs
    """,
    "gain: covariance_ is always there": "lda_store_covariance qda_store_covariance",
    "gain: var_smoothing does not depend on units": "check_accuracy_on_digits",
    "gain: the default Cs suit the data": "multinomial_cv_iris",
    "difference: covariance_estimator is refused": "lda_shrinkage lda_ledoitwolf qda_ledoitwolf",
    "difference: an edit in place of a fitted array raises": "write_parameters",
    "difference: there are no callbacks": r"logistic_regression_callback_\w+",
    "difference: l1_ratios has the default of 1.10": "LogisticRegressionCV_on_folds",
}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The test files are imported during collection, and scikit-learn is as it was afterwards."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in SWAPPED.items():
            patch.setattr(module, name, getattr(fastclf, name))
        return (yield)


def uses_fastclf(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    classes = [each.__name__ for each in parameters if isinstance(each, type)]
    return bool(NAMES.search(" ".join([*classes, inspect.getsource(item.function)])))


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not uses_fastclf(item)])
    items[:] = filter(uses_fastclf, items)
    for reason, patterns in FAILURES.items():
        listed = re.compile(rf"test_({'|'.join(patterns.split())})(\[.*)?")
        for item in items:
            if listed.fullmatch(item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(report.wasxfail for report in terminalreporter.stats.get("xfailed", []))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:4d}  {reason}")
