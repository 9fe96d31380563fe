"""`summary`'s covariances, by rows and by groups, against statsmodels and NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tests import datasets
from tests.lineup import EXACT, build
from tests.logistic.oracle_inference import estimates

N = 900
X, Y = datasets.correlated(N, 3, 3)
DESIGN = np.column_stack([np.ones(N), X])
GROUPS = np.random.default_rng(0).integers(40, size=N)
# No row of group 7 has any weight.
WEIGHTS = np.random.default_rng(1).integers(0, 4, N) * (GROUPS != 7)


def summary_of(X, y, weights=None, cov="auto", groups=None, **params):
    model = build(EXACT, C=np.inf, **params).fit(X, y, weights)
    return model.summary(X, y, weights, cov=cov, groups=groups)


def assert_matches(summary, expected):
    is_kept, (coef, covariance) = np.broadcast_to(summary.identified, summary.coef.shape).ravel(), expected
    scales = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    assert_allclose(summary.coef.ravel()[is_kept], coef, rtol=1e-6)
    assert_allclose(summary.std_err.ravel()[is_kept], np.sqrt(covariance.diagonal()), rtol=1e-6)
    assert_allclose(summary.covariance[np.ix_(is_kept, is_kept)] / scales, covariance / scales, atol=1e-6)
    assert (np.isnan(summary.covariance) == ~np.outer(is_kept, is_kept)).all()


@pytest.mark.parametrize("kind", ["Logit", "MNLogit", "weighted GLM"])
@pytest.mark.parametrize("is_clustered", [False, True])
@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_sandwiches_match_statsmodels(kind, is_clustered):
    sm = pytest.importorskip("statsmodels.api")
    y, weights = Y if kind == "MNLogit" else Y % 2, None
    options = {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS, "use_correction": False}}
    options, factor = (options, 40 / 39) if is_clustered else ({"cov_type": "HC0"}, 1)
    if kind == "weighted GLM":
        weights = np.random.default_rng(2).uniform(0.2, 3, N)
        fit = sm.GLM(y, DESIGN, sm.families.Binomial(), var_weights=weights).fit(tol=1e-12, **options)
    else:
        fit = getattr(sm, kind)(y, DESIGN).fit(disp=False, **options)
    summary = summary_of(X, y, weights, "robust", GROUPS if is_clustered else None)
    assert_matches(summary, (fit.params.T.ravel(), factor * fit.cov_params()))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("cov", "groups"), [("model", None), ("robust", None), ("auto", GROUPS)])
@pytest.mark.parametrize("case", ["plain", "weights", "class weights", "no intercept", "redundant", "sparse"])
def test_covariances_match_numpy(classes, cov, groups, case):
    y, factors = Y % classes, np.array([1, 5, 0.5])
    given, params, design, weights = {
        "plain": ((X, y, None), {}, DESIGN, None),
        "weights": ((X, y, WEIGHTS), {}, DESIGN, WEIGHTS),
        "class weights": (
            (X, y, WEIGHTS),
            {"class_weight": dict(enumerate(factors))},
            DESIGN,
            WEIGHTS * factors[y],
        ),
        "no intercept": ((X, y, None), {"fit_intercept": False}, X, None),
        "redundant": ((np.column_stack([X, X[:, 0] - X[:, 1]]), y, None), {}, DESIGN, None),
        "sparse": ((sparse.csr_array(X), y, WEIGHTS / 7), {}, DESIGN, WEIGHTS / 7),
    }[case]
    assert_matches(summary_of(*given, cov, groups, **params), estimates(design, y, weights, cov, groups))


def test_groups_may_name_a_column_of_a_table_with_levels_and_holes():
    is_hole, city = np.arange(N) % 9 == 0, np.arange(N) % 4
    table = pd.DataFrame({"x": np.where(is_hole, np.nan, X[:, 0]), "city": pd.Categorical(city), "y": Y})
    model = build(EXACT, C=np.inf, missing="indicator").fit(table, "y")
    summary = model.summary(table.assign(firm=GROUPS.astype(str)), "y", groups="firm")
    filled = table["x"].fillna(table["x"].mean())
    design = np.column_stack([np.ones(N), filled, np.eye(4)[city, 1:], is_hole])
    assert_matches(summary, estimates(design, Y, groups=GROUPS))
    assert (summary.cov, summary.n_groups) == ("clustered", 40)
    assert str(summary).endswith("clustered (sandwich) in 40 groups")


@pytest.mark.parametrize("size", [1, 4, 25_000])
def test_groups_may_be_many_or_longer_than_a_block(size):
    X, y = datasets.correlated(70_000, 3, 2)
    groups = np.random.default_rng(0).permutation(len(y)) // size
    design = np.column_stack([np.ones(len(y)), X])
    _, covariance = estimates(design, y, groups=groups)
    assert_allclose(summary_of(X, y, groups=groups).std_err, covariance.diagonal() ** 0.5, rtol=1e-4)


def polars_series(values):
    return pytest.importorskip("polars").Series(values)


def arrow_array(values):
    return pytest.importorskip("pyarrow").array(values)


FORMS = {
    "list": list,
    "objects": lambda values: np.array(values, object),
    "pandas": pd.Series,
    "nullable": pd.array,
    "category": lambda values: pd.Series(values, dtype="category"),
    "polars": polars_series,
    "arrow": arrow_array,
}
NAMINGS = {
    "text": GROUPS.astype(str),
    "fractions": GROUPS / 7,
    "beyond float64": GROUPS + 2**60,
    "times": GROUPS.astype("datetime64[us]"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("naming", NAMINGS)
def test_groups_of_any_type_and_their_nulls(form, naming):
    model, values = build(EXACT, C=np.inf).fit(X, Y), NAMINGS[naming].tolist()
    expected = model.summary(X, Y, groups=GROUPS).std_err
    assert_allclose(model.summary(X, Y, groups=FORMS[form](values)).std_err, expected)
    values[5] = None
    with pytest.raises(ValueError, match="row 5 has a missing group"):
        model.summary(X, Y, groups=FORMS[form](values))


IS_FIFTH = np.arange(N) == 5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"groups": np.where(IS_FIFTH, np.nan, GROUPS)}, "row 5 has a missing group"),
        ({"groups": np.ma.masked_array(GROUPS, IS_FIFTH)}, "row 5 has a missing group"),
        ({"groups": [np.nan if is_fifth else "a" for is_fifth in IS_FIFTH]}, "row 5 has a missing group"),
        ({"groups": np.zeros(N)}, "only one group"),
        ({"groups": GROUPS[1:]}, r"shape \(899,\), but X has 900 rows"),
        ({"groups": "firm"}, "has no named columns"),
        ({"groups": GROUPS, "cov": "model"}, "would ignore groups"),
    ],
)
def test_mistakes_with_groups(given, message):
    with pytest.raises(ValueError, match=message):
        summary_of(X, Y, **given)


def test_dask_takes_the_sandwich_but_not_groups():
    da = pytest.importorskip("dask.array")
    model, lazy = build(EXACT, C=np.inf).fit(X, Y), da.from_array(X, (400, 3))
    assert_matches(model.summary(lazy, Y, cov="robust"), estimates(DESIGN, Y, cov="robust"))
    for rows, groups in (lazy, GROUPS), (X, da.from_array(GROUPS)):
        with pytest.raises(ValueError, match="need X and groups in memory"):
            model.summary(rows, Y, groups=groups)
