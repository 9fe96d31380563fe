"""After `warm_up`, a new process compiles and loads nothing more."""

import pickle

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import fastclf
from tests import datasets, lineup
from tests.hosts import processes
from tests.hosts.warm_programs import raw_table


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    X, y = datasets.correlated(600, 5)
    models = {name: lineup.build(name).fit(X, y) for name in lineup.ALL}
    models["holes"] = lineup.build(lineup.LDA, missing="marginalize").fit(X, y)
    path = tmp_path_factory.mktemp("warm") / "models.pickle"
    path.write_bytes(pickle.dumps(models))
    return processes.call("warm_programs.serve_in_stages", str(path))


@pytest.mark.parametrize("stage", ["narrow", "default", "holes", "sparse", "fit"])
def test_nothing_is_left_to_compile(report, stage):
    assert report[stage] == []


def test_a_fitted_model_of_a_raw_table_is_covered(tmp_path):
    settings = {lineup.EXACT: "indicator", lineup.LDA: "marginalize", lineup.NAIVE_BAYES: "marginalize"}
    models = [lineup.build(name, missing=missing).fit(*raw_table()) for name, missing in settings.items()]
    (path := tmp_path / "models.pickle").write_bytes(pickle.dumps(models))
    assert processes.call("warm_programs.serve_raw_tables", str(path)) == []


def test_a_narrow_warm_up_does_no_more_than_it_was_asked(report):
    assert report["left out"]
    assert report["layer"] is None


@pytest.mark.parametrize("model", ["lda", GaussianNB, GaussianNB(), [fastclf.GaussianNB]], ids=repr)
def test_only_fastclf_estimators_are_taken(model):
    with pytest.raises(TypeError, match="pass a fastclf estimator"):
        fastclf.warm_up(model)


@pytest.mark.parametrize("dtypes", [[], [np.complex128], [str]], ids=repr)
def test_only_real_dtypes_are_taken(dtypes):
    with pytest.raises(ValueError, match="dtypes of real numbers"):
        fastclf.warm_up(dtypes=dtypes)
