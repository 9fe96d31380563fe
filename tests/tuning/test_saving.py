"""A search survives a file, and the command makes the same one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastclf
from tests.categories.tables import customers

ATTRIBUTES = "C_", "l1_ratio_", "Cs_", "alphas_", "l1_ratios_", "scores_", "n_iter_", "coefs_paths_", "coef_"


@pytest.mark.parametrize("classes", [2, 3])
def test_a_saved_search_is_whole(classes, tmp_path):
    table, y = customers(classes=classes)
    search = fastclf.LogisticRegressionCV(Cs=[0.1, np.inf, 1], l1_ratios=[0, 0.5], cv=2).fit(table, y)
    for model in (search, search.with_priors(np.full(classes, 1 / classes))):
        model.save(tmp_path / "model.npz")
        loaded = fastclf.load(tmp_path / "model.npz")
        assert loaded.get_params() == model.get_params()
        for name in ATTRIBUTES:
            assert_array_equal(getattr(loaded, name), getattr(search, name), strict=True)
        assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
