import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastclf
from fastclf.model_file import ModelFileError
from tests import lineup

VERSION_1 = Path(__file__).parent / "version_1"
VERSION_2 = VERSION_1.with_name("version_2")
GOOD = VERSION_1 / f"{lineup.LDA}.npz"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def contents(file=GOOD):
    with np.load(file) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def write(path, header, arrays, savez=np.savez):
    savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def assert_refused(path, reason):
    with pytest.raises(ModelFileError, match=reason) as caught:
        fastclf.load(path)
    assert str(caught.value).startswith(str(path))


def test_rewriting_alone_does_no_harm_even_in_the_other_byte_order(path):
    header, arrays = contents()
    write(path, header, {key: array.astype(array.dtype.newbyteorder()) for key, array in arrays.items()})
    assert_array_equal(fastclf.load(path).coef_, fastclf.load(GOOD).coef_)


def test_foreign_files(path):
    for text in (b"", b"a,b\n1,2\n", pickle.dumps({"coef": [1.0]})):
        path.write_bytes(text)
        assert_refused(path, "not a fastclf model")
    np.savez(path, weights=np.ones(3))
    assert_refused(path, "not a fastclf model")
    write(path, {"format": "other"}, {})
    assert_refused(path, "not a fastclf model")


def test_newer_file(path):
    write(path, {"format": "fastclf model", "version": 3}, {})
    assert_refused(path, "format version 3.*upgrade")


def test_file_cut_short_anywhere(path):
    whole = GOOD.read_bytes()
    for length in range(2, len(whole), 97):
        path.write_bytes(whole[:length])
        assert_refused(path, "damaged")


def test_altered_byte_is_refused_or_changes_nothing(path):
    whole, rows = GOOD.read_bytes(), pd.DataFrame(np.eye(3), columns=["width", "height", "depth"])
    expected, n_refused = fastclf.load(GOOD).predict_proba(rows), 0
    for position in (positions := range(0, len(whole), 11)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            assert_array_equal(fastclf.load(path).predict_proba(rows), expected)
        except ModelFileError:
            n_refused += 1
    assert n_refused > len(positions) / 2


@pytest.mark.parametrize("folder", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_every_array_is_checked(name, folder, path):
    header, arrays = contents(folder / f"{name}.npz")
    for key, array in arrays.items():
        faults = [array[None, None], *[array.astype(np.int32)] * (array.dtype.kind != "i")]
        if key != "search.scores":
            faults += [array[..., 1:], *([array * np.nan] if array.size else [])]
        for faulty in ({**arrays, key: fault} for fault in faults):
            write(path, header, faulty)
            assert_refused(path, "damaged")


def test_weights_with_a_row_missing(path):
    header, arrays = contents()
    write(path, header, arrays | {"density.weights": arrays["density.weights"][1:]})
    assert_refused(path, "do not fit 3 columns and 3 classes")


@pytest.mark.parametrize(
    "change",
    [
        {"estimator": "load"},
        {"estimator": lineup.QDA},
        {"n_columns": 10**15, "column_names": None},
        {"column_names": ["a", "a", "b"]},
        {"levels": {"dict": [["width", ["a", "b"]]]}},
        {"levels": {"dict": [["colour", ["a"]]]}},
        {"classes": {"objects": ["b", "a", "c"]}},
        {"classes": {"objects": ["a", 1, None]}},
        {"classes": {"array": "absent"}},
        {"priors": [0.5, 0.5]},
        {"n_rows": "many"},
        {"parameters": {"dict": [["kernel", "rbf"]]}},
        {"parameters": {"dict": [["shrinkage", 7]]}},
        {"version": "1"},
    ],
    ids=str,
)
def test_header_that_does_not_fit(change, path):
    header, arrays = contents()
    write(path, header | change, arrays)
    assert_refused(path, "damaged")


def plans(**change):
    return {"column": 3, "ordered": False, "levels": ["basic", "free", "pro"]} | change


@pytest.mark.parametrize(
    "change",
    [
        *({"levels": ["a", "b", *more]} for more in ([], ["a"], [1], [["c"]], ["c", "d"], [None, None])),
        *({"levels": levels} for levels in ([], "abc", [None, "a", "b"], [1, 1.0, 2], [1, 2, float("nan")])),
        *({"column": column} for column in (-1, 0, 1, 4, "plan", None)),
        {"ordered": None},
    ],
    ids=str,
)
def test_levels_that_do_not_fit(name, change, path):
    header, arrays = contents(VERSION_2 / f"{name}.npz")
    assert header["categorical"][1] == plans()
    write(path, header | {"categorical": [header["categorical"][0], plans(**change)]}, arrays)
    assert_refused(path, "damaged")


@pytest.mark.parametrize(
    "change",
    [
        *({"marked": marked} for marked in ([], [2], [-1], [0, 1], [1, 1], ["age"], None)),
        *({"categorical": described} for described in (None, [], [None], {})),
        {"refuses_unseen": "no"},
        {"version": 1},
    ],
    ids=str,
)
def test_header_of_format_2_that_does_not_fit(change, path):
    header, arrays = contents(VERSION_2 / f"{lineup.EXACT}.npz")
    write(path, header | change, arrays)
    assert_refused(path, "damaged")


def test_array_that_declares_more_than_it_holds(path):
    member = io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    path.write_bytes(GOOD.read_bytes())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("extra.npy", member.getvalue())
    assert_refused(path, "declares 8,000,000,000,000 bytes and holds 0")


def test_pickled_and_compressed_arrays(path):
    header, arrays = contents()
    write(path, header, arrays | {"moments.counts": np.array([1, 2, None])})
    assert_refused(path, "not a plain array")
    write(path, header, arrays, np.savez_compressed)
    assert_refused(path, "compressed")
