"""Files as other tools write them, through whole commands."""

import bz2
import datetime
import io
import json
import lzma
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import fastclf
from fastclf.rows import files as file_rows
from tests.tables import files

FIT = "fit --label kind --model lda -o model.npz"
SMALL = pl.DataFrame({"x": [1.0, 2, 4, 7, 5, 9], "kind": [0, 0, 0, 1, 1, 1], "soil": [1, 2, 1, 2, 2, 1]})


@pytest.fixture(params=["held", "streamed"])
def any_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(file_rows, "_SMALL_BYTES", 0)


@pytest.fixture
def model(command):
    SMALL.write_csv("small.csv")
    command(f"{FIT} small.csv --drop soil")


@pytest.mark.parametrize(
    "line",
    [
        "score model.npz t.parquet -o out.csv",
        "score model.npz t.parquet --bad-rows flag -o out.parquet",
        "evaluate model.npz t.parquet --bad-rows flag --plot out.png",
        "fit t.parquet --label kind --model lda -o out.npz",
        "fit t.parquet --label kind --model minibatch -o out.npz",
    ],
)
def test_a_damaged_row_group_stops_every_command(refusal, model, any_size, line):
    table = pl.DataFrame({"x": np.random.default_rng(0).random(7000), "kind": np.arange(7000) % 2})
    files.zero_the_middle(files.write(table, Path("t.parquet")))
    assert refusal(line).startswith("fastclf: t.parquet: ")
    assert not [*Path().glob("out.*"), *Path().glob(".*")]


@pytest.mark.parametrize("kind", ["rda", "logistic", "minibatch"])
def test_a_file_that_grows_during_a_fit_stops_it(refusal, trees, monkeypatch, kind):
    monkeypatch.setattr(file_rows, "_SMALL_BYTES", 0)
    mixed = file_rows.FileDataset.mixed

    def growing(self, random):
        yield from mixed(self, random)
        with Path("trees.csv").open("a") as file:
            file.write("1,2,3,oak\n")

    monkeypatch.setattr(file_rows.FileDataset, "mixed", growing)
    assert "trees.csv: changed while" in refusal(f"{FIT} trees.csv --model {kind}")
    assert not Path("model.npz").exists()


def write_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write(table)


@pytest.mark.parametrize("index", [[None], ["id"], ["id", None]], ids=str)
@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather, write_stream])
def test_an_index_of_pandas_is_no_feature_but_can_be_kept(command, write, index):
    frame = SMALL.to_pandas().sample(frac=1, random_state=0)
    order = frame.index
    frame.index = pd.MultiIndex.from_arrays([order] * len(index), names=index)
    write(frame, "indexed")
    SMALL.write_csv("plain.csv")
    for inputs in ("indexed", "plain.csv indexed", "indexed plain.csv"):
        command(f"{FIT} {inputs}")
        assert list(fastclf.load("model.npz").feature_names_in_) == ["x", "soil"]
    name = index[0] or "__index_level_0__"
    assert command(f"score model.npz indexed --keep {name} -o -").table()[name].to_list() == list(order)


def test_a_file_with_types_that_only_polars_has_can_be_fitted(command):
    SMALL.cast({"soil": pl.Int128}).write_ipc("t.arrow")
    command(f"{FIT} t.arrow")
    assert list(fastclf.load("model.npz").feature_names_in_) == ["x", "soil"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("floats", ["csv", "parquet"])
@pytest.mark.parametrize("integers", ["csv", "parquet"])
def test_whole_numbers_are_the_same_as_floats(command, any_size, integers, floats, order):
    paths = [
        files.write(SMALL, Path(f"a.{integers}")),
        files.write(SMALL.cast(pl.Float64), Path(f"b.{floats}")),
    ]
    assert command(f"{FIT} --categorical soil", *paths[::order]).err == ""
    fitted = fastclf.load("model.npz")
    assert fitted.classes_.tolist() == [0, 1]
    assert command("info model.npz").out.endswith("soil: 1, 2\n")
    twice = pl.concat([SMALL, SMALL])
    expected = (
        fastclf.LinearDiscriminantAnalysis().fit(twice["x", "soil"], twice["kind"]).predict_proba(twice)
    )
    assert_allclose(command("score model.npz -o -", *paths).table()[:, 1:], expected, atol=1e-9)
    assert json.loads(command("evaluate model.npz --json", *paths).out)["support"] == [6, 6]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        (["0.0", "1.0"], ["0.0", "1.0"], ["0.0", "1.0"]),
        (["1", "1.0"], ["NA", "-0.0"], ["0", "1", "NA"]),
        (["0", "10"], [f"{0:.18e}", f"{10:.18e}"], [0, 10]),
        (["01", "1"], ["1.0", "1.00"], ["01", "1"]),
        (["1.1", "1"], ["1.10", "1.000"], ["1", "1.000", "1.1", "1.10"]),
    ],
)
def test_only_the_point_of_a_whole_number_is_overlooked(command, first, second, values):
    for name, cells in [("a.csv", first), ("b.csv", second)]:
        pl.DataFrame({"x": [1, 2, 4, 8], "kind": cells * 2, "soil": sorted(cells * 2)}).write_csv(name)
    warnings = command(f"{FIT} a.csv b.csv --categorical soil").err
    assert fastclf.load("model.npz").classes_.tolist() == values
    levels = [0, 1] if values == ["0.0", "1.0"] else values
    assert command("info model.npz").out.endswith(f"soil: {', '.join(map(str, levels))}\n")
    assert ("holds both" in warnings) == ("1.10" in values)


def test_truth_values_are_the_same_levels_as_floats(command):
    table = SMALL.with_columns(pl.col("soil") == 1)
    table.write_parquet("a.parquet")
    table.cast(pl.Float64).write_parquet("b.parquet")
    command(f"{FIT} a.parquet b.parquet --categorical soil")
    assert command("info model.npz").out.endswith("soil: False, True\n")


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_keys_of_folders_are_columns_when_named(command, any_size, extension):
    for (kind, soil), part in SMALL.group_by("kind", "soil"):
        files.write(part.select("x"), Path(f"data/kind={kind}/soil={soil}/part.{extension}"))
    for options, names in [("", ["x"]), ("--drop soil", ["x"]), ("--categorical soil", ["x", "soil"])]:
        command(f"{FIT} data {options}")
        fitted = fastclf.load("model.npz")
        assert (list(fitted.feature_names_in_), fitted.classes_.tolist()) == (names, [0, 1])
    expected = fastclf.LinearDiscriminantAnalysis().fit(SMALL["x", "soil"], SMALL["kind"])
    expected.save("python.npz")
    for name in ("model.npz", "python.npz"):
        scores = command(f"score {name} data --keep x --keep soil -o -").table().sort("x")
        assert scores["x", "soil"].equals(SMALL["x", "soil"].sort("x"))
        assert_allclose(scores[:, 3:], expected.predict_proba(SMALL.sort("x")), atol=1e-9)


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet", "arrow", "arrows"])
@pytest.mark.parametrize("line", ["score model.npz {} -o -", "evaluate model.npz {}"])
def test_standard_input(command, model, monkeypatch, extension, line):
    piped = files.write(SMALL, Path(f"t.{extension}")).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    assert command(line.format("-")) == command(line.format("small.csv"))


@pytest.mark.parametrize("output", ["out.parquet", "out.arrow"])
@pytest.mark.parametrize(
    ("one", "other", "dtype"),
    [
        (pl.Series([None]), pl.Series(["a"]), pl.String),
        (pl.Series([None], dtype=pl.Float64), pl.Series(["a"]), pl.String),
        (pl.Series([None], dtype=pl.String), pl.Series([7]), pl.Int64),
        (pl.Series([None], dtype=pl.Int32), pl.Series([[1, 2]]), pl.List(pl.Int64)),
        (pl.Series([1], dtype=pl.Int8), pl.Series([1000]), pl.Int64),
        (pl.Series([1]), pl.Series([0.5]), pl.Float64),
        (
            pl.Series([1]).cast(pl.Datetime("ns")),
            pl.Series([1]).cast(pl.Datetime("ms")).cast(pl.Datetime("us")),
            pl.Datetime("ns"),
        ),
        (pl.Series([1]), pl.Series(["007"]), pl.String),
        (pl.Series(["a"], dtype=pl.Enum(["a"])), pl.Series(["b"], dtype=pl.Enum(["b"])), pl.String),
    ],
    ids=lambda value: str(getattr(value, "dtype", value)),
)
def test_a_kept_column_is_the_same_in_either_order(command, model, one, other, dtype, output):
    SMALL[:1].with_columns(id=one).write_parquet("a.parquet")
    SMALL[:1].with_columns(id=other).write_parquet("b.parquet")
    expected = pl.concat(
        [one.cast(dtype) if one.count() else pl.Series([None], dtype=dtype), other.cast(dtype)]
    )
    for order in (1, -1):
        command(f"score model.npz --keep id -o {output}", *["a.parquet", "b.parquet"][::order])
        written = io.BytesIO(Path(output).read_bytes())
        kept = (pl.read_parquet if output == "out.parquet" else pl.read_ipc)(written)["id"]
        assert (kept.dtype, kept.to_list()[::order]) == (dtype, expected.to_list())


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "Asia/Kolkata"])
def test_a_timestamp_in_any_zone(command, refusal, zone):
    seen = pa.array([0, 0, 10**6, 0, 10**6, 10**6], pa.timestamp("us", zone))
    table = SMALL.to_arrow().append_column("seen", seen)
    pq.write_table(table, "t.parquet")
    with pa.ipc.new_stream("t.arrows", table.schema) as writer:
        writer.write(table)
    for path in ("t.parquet", "t.arrows"):
        assert "column 'seen' holds dates or times, not numbers" in refusal(f"{FIT} {path}")
        for role in ("--drop", "--label", "--categorical"):
            command(f"{FIT} {path} {role} seen")
        command(f"score model.npz {path} --keep seen -o out.parquet")
        assert pq.read_table("out.parquet")["seen"].combine_chunks() == seen
        texts = command(f"score model.npz {path} --keep seen -o -").table()["seen"]
        assert list(map(datetime.datetime.fromisoformat, texts)) == seen.to_pylist()


def test_formulas_are_escaped_in_text_only(command):
    formula = '=HYPERLINK("x")'
    pl.DataFrame({"x": [1, 2, 8, 9], "kind": [formula] * 2 + ["@b"] * 2}).write_csv("t.csv")
    command(f"{FIT} t.csv")
    score = "score model.npz t.csv --keep kind --top-k 1 -o"
    escaped = command(f"{score} -")
    assert escaped.table().row(0)[:3] == (f"'{formula}",) * 3 and escaped.table().row(3)[:3] == ("@b",) * 3
    assert "apostrophe before 6 of the cells" in escaped.err
    assert command(f"{score} out.csv.gz").err == escaped.err
    assert pl.read_csv("out.csv.gz").equals(escaped.table())
    assert command(f"{score} out.csv --verbatim").err == command(f"{score} out.parquet").err == ""
    assert pl.read_csv("out.csv").row(0)[:3] == pl.read_parquet("out.parquet").row(0)[:3] == (formula,) * 3


@pytest.mark.parametrize(("extension", "compress"), [("bz2", bz2.compress), ("xz", lzma.compress)])
def test_every_stream_of_a_compressed_file_is_read_or_refused(command, refusal, model, extension, compress):
    path, first = Path(f"t.csv.{extension}"), compress(SMALL.write_csv().encode())
    later = compress(SMALL.write_csv(include_header=False).encode() * 20_000)
    path.write_bytes(first + later)
    assert len(command("score model.npz -o -", path).table()) == 20_001 * len(SMALL)
    for damaged in (bytes(8) + later[8:], later[:20] + bytes(8) + later[28:], later[:3], later[:-1]):
        path.write_bytes(first + damaged)
        assert str(path) in refusal("score model.npz -o out.csv", path)


@pytest.mark.parametrize("order", [1, -1])
def test_a_column_that_one_file_has_as_its_index_is_a_feature(command, order):
    SMALL.write_parquet("a.parquet")
    SMALL.to_pandas().set_index("x").to_parquet("b.parquet")
    command(FIT, *["a.parquet", "b.parquet"][::order])
    assert sorted(fastclf.load("model.npz").feature_names_in_) == ["soil", "x"]


@pytest.mark.parametrize(("name", "path"), [("__index_level_0__", "t.parquet"), ("Unnamed: 0", "t.csv")])
def test_a_copied_index_is_no_feature(command, name, path):
    command(FIT, files.write(SMALL.with_row_index(name), Path(path)))
    assert list(fastclf.load("model.npz").feature_names_in_) == ["x", "soil"]


def test_a_level_is_the_same_in_float32(command):
    tenths = SMALL.with_columns(soil=pl.col("soil") / 10)
    tenths.write_parquet("a.parquet")
    tenths.cast({"soil": pl.Float32}).write_parquet("b.parquet")
    command(f"{FIT} a.parquet b.parquet --categorical soil")
    assert command("info model.npz").out.endswith("soil: 0.1, 0.2\n")


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime, pl.Duration, pl.Time])
def test_a_kept_column_of_times_and_numbers_is_refused(refusal, model, dtype):
    SMALL.with_columns(id=pl.lit(1).cast(dtype)).write_parquet("a.parquet")
    SMALL.with_columns(id=1).write_parquet("b.parquet")
    assert "give it one type" in refusal("score model.npz a.parquet b.parquet --keep id -o out.parquet")
