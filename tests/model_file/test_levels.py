"""Models with levels and holes survive a file. The saved ones here are never to be rewritten.

Those of `version_1_levels` were fitted by release 0.1.0's command, with `city` and `shop` as categorical.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastclf
from fastclf.registry import ESTIMATORS
from tests import lineup
from tests.categories.tables import customers, listed
from tests.model_file.test_round_trip import assert_identical_scores

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.UnseenLevelWarning")


def saved(folder, name):
    folder = Path(__file__).parent / folder
    expected = json.loads((folder / "expected.json").read_text())
    return fastclf.load(folder / f"{name}.npz"), expected["rows"], expected["probabilities"][name]


def assert_survives(model, table, path):
    model.predict(table)
    model.save(path)
    for copy in (fastclf.load(path), pickle.loads(pickle.dumps(model))):
        assert (listed(copy), copy.get_params()) == (listed(model), model.get_params())
        assert_identical_scores(copy, model, table)


@pytest.mark.parametrize("classes", [2, 3])
def test_levels_and_holes_survive(name, classes, tmp_path):
    table, y = customers(classes=classes)
    holed = table.assign(age=table["age"].mask(table.index % 7 == 0))
    logistic = {"missing": "indicator", "standardize": True, "C": np.inf if classes == 2 else 1.0}
    model = lineup.build(name, **logistic if name in lineup.LOGISTIC else {"missing": "marginalize"})
    model.fit(table if name == lineup.CV else holed, y)
    # A projection takes no holes.
    new = table if name == lineup.LDA else holed.assign(income=table["income"].mask(y == 0))
    assert_survives(model, new.replace("free", "gold").astype({"city": "category"}), tmp_path / "model.npz")


@pytest.mark.parametrize("name", ESTIMATORS)
def test_files_of_format_2_still_open(name):
    model, rows, expected = saved("version_2", name)
    assert listed(model)["city"] == ["New York", "Oslo", "Århus", "東京", None]
    with pytest.warns(fastclf.UnseenLevelWarning):
        assert_allclose(model.predict_proba(pd.DataFrame(rows).iloc[:, ::-1]), expected, rtol=1e-9)


def test_levels_of_format_1_score_as_they_did(name, tmp_path):
    model, rows, expected = saved("version_1_levels", name)
    model.save(tmp_path / "again.npz")
    for each in (model, fastclf.load(tmp_path / "again.npz")):
        for table in (pd.DataFrame(rows), pl.DataFrame(rows)):
            assert_allclose(each.predict_proba(table), expected, rtol=1e-8)
            assert_allclose(each.predict_proba(table[:2]), expected[:2], rtol=1e-8)
        for cell, problem in [("Bergen", "is 'Bergen', a level not seen"), (None, "is missing")]:
            with pytest.raises(ValueError, match=f"row 0, column 'city' {problem}"):
                each.predict(pd.DataFrame(rows).assign(city=cell))
    assert_survives(model, pd.DataFrame(rows), tmp_path / "again.npz")


@pytest.mark.parametrize("name", [lineup.LDA, lineup.QDA, lineup.MINIBATCH])
def test_levels_of_format_1_go_on_with_partial_fit(name):
    """Naive Bayes goes over to counting its levels."""
    model, rows, expected = saved("version_1_levels", name)
    model.partial_fit(pd.DataFrame(rows), np.arange(12) % 3, sample_weight=np.full(12, 1e-6))
    tolerance = 0.3 if name == lineup.MINIBATCH else 1e-4
    assert_allclose(model.predict_proba(pd.DataFrame(rows)), expected, atol=tolerance)


@pytest.mark.parametrize("name", lineup.LOGISTIC)
def test_logistic_models_of_format_1_take_no_priors_and_give_no_reasons(name):
    model, rows, _ = saved("version_1_levels", name)
    with pytest.raises(ValueError, match=r"lacks the classes' training shares.*format 1"):
        model.with_priors(None)
    with pytest.raises(ValueError, match=r"lacks the columns' training means.*format 1"):
        model.explain(pd.DataFrame(rows))


@pytest.mark.parametrize("name", [lineup.LDA, "GaussianNB"])
def test_gaussian_models_of_format_1_are_explained(name):
    model, rows, _ = saved("version_1_levels", name)
    table = pd.DataFrame(rows)
    scores = model.predict_log_proba(table)
    lead = scores[:, 0] - scores[:, 1:].mean(axis=1)
    totals = model.explain(table, towards=model.classes_[0])[1].sum(axis=1)
    assert_allclose(totals - totals[0], lead - lead[0], atol=1e-7)
