import datetime
import gzip
import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fastclf.tables import BadRowError, ColumnError, Selection, Table, TableError

SORTED = pl.DataFrame({"x": np.arange(4000, dtype=np.float32), "label": np.repeat(list("abcd"), 1000)})
SELECTION = Selection(["x"], ["label"])
WRITERS = {
    "parquet": lambda frame, path: frame.write_parquet(path, row_group_size=700),
    "arrow": lambda frame, path: frame.write_ipc(path),
    "csv": lambda frame, path: path.write_text(frame.write_csv().rstrip()),
    "tsv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv(separator="\t").encode())),
}


@pytest.fixture(params=WRITERS)
def save(request, tmp_path):
    def save(frame, stem="data"):
        path = tmp_path / f"{stem}.{request.param}"
        WRITERS[request.param](frame, path)
        return path

    return save


def values(batches):
    return [value for batch in batches for value in batch.numbers["x"]]


def test_every_pass_gives_all_rows_in_order(save, monkeypatch):
    monkeypatch.setattr("fastclf.tables.columnar._WINDOW_BYTES", 9000)
    table = Table([save(SORTED, "data[1]")], ["label"], batch_bytes=1000)
    next(table.batches(SELECTION))
    for _ in range(2):
        batches = list(table.batches(SELECTION))
        assert values(batches) == list(range(4000))
        assert max(map(len, batches)) <= 500
        assert np.ptp([row for batch in batches for row in batch.rows] - np.arange(4000)) == 0
        assert sum(batch.size for batch in batches) == pytest.approx(table.size)


def test_mixed_rounds_span_sorted_files(save):
    paths = [save(SORTED[:1500], "first"), save(SORTED[1500:], "second")]
    with Table(paths, ["label"], batch_bytes=1000) as table:
        rounds = list(table.mixed_batches(SELECTION, seed=1))
    assert len(rounds) > 1
    assert sorted(value for batches in rounds for value in values(batches)) == list(range(4000))
    for batches in rounds:
        assert {label for batch in batches for label in batch.text["label"]} == set("abcd")


@pytest.mark.parametrize("bad", [None, float("nan"), float("inf")])
def test_a_bad_cell_is_located_in_either_order_of_reading(save, bad):
    path = save(SORTED.with_columns(SORTED["x"].clone().scatter(2500, bad)))
    row = 2501 if path.suffix in (".parquet", ".arrow") else 2502
    with Table([path], ["label"], batch_bytes=1000) as table:
        for batches in (table.batches(SELECTION), table.mixed_batches(SELECTION)):
            with pytest.raises(BadRowError, match=f"{path.name}: row {row}, column 'x'"):
                list(batches)


def test_a_file_without_rows_gives_one_empty_batch(save):
    (batch,) = Table([save(SORTED[:0])], ["label"]).batches(SELECTION)
    assert (len(batch), batch.numbers.columns, batch.text.columns) == (0, ["x"], ["label"])


def test_text_columns_are_told_from_numbers(save):
    frame = pl.DataFrame(
        {"*": ["1", "oops", "3"], " Name ": ["a", "b", "3"], "flag": [True, False, True], "y": [1, 2, 3]}
    ).with_columns(day=datetime.date(2024, 1, 2))
    table = Table([save(frame)], ["Y"])
    assert table.names_except(["Y"]) == ["*", "Name", "flag", "day"]
    assert table.text_columns(table.names_except(["Y"])) == ["Name", "day"]
    (batch,) = table.batches(Selection(["flag", "*"]), flag_bad_rows=True)
    assert batch.numbers.rows() == [(1, 1), (0, None), (1, 3)]


def test_files_are_matched_by_name(save):
    paths = [save(SORTED[:2], "a"), save(SORTED[2:4].select("label", X="x"), "b")]
    assert values(Table(paths, ["label"]).batches(SELECTION)) == [0, 1, 2, 3]
    paths.append(save(SORTED.select("label", z="x"), "c"))
    with pytest.raises(ColumnError, match=r"c\.[a-z.]+: has no column 'x'"):
        next(Table(paths, ["label"]).batches(SELECTION))


def test_types_are_kept(tmp_path):
    SORTED.with_columns(id=pl.lit(7, pl.Int16)).write_parquet(tmp_path / "data.parquet")
    batch = next(Table([tmp_path], []).batches(Selection(["x"], kept=["id"])))
    assert (batch.numbers.dtypes, batch.kept.dtypes, batch.reasons) == ([pl.Float32], [pl.Int16], None)


@pytest.mark.parametrize("extension", ["parquet", "arrow", "tsv.gz"])
def test_a_file_cut_short_is_named(tmp_path, extension):
    path = tmp_path / f"cut.{extension}"
    WRITERS[extension](SORTED, path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(TableError, match=f"cut.{extension}: "):
        list(Table([path], ["label"]).batches(SELECTION))


def test_folders_and_globs(tmp_path):
    for name in ["part-10.csv", "part-2.csv", "sub/part-1.CSV", "_temporary/a.csv", ".b.csv", "_SUCCESS"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x\n1\n")
    assert [path.stem for path in Table([tmp_path], ["x"]).paths] == ["part-2", "part-10", "part-1"]
    assert [path.stem for path in Table([tmp_path / "p*.csv"], ["x"]).paths] == ["part-2", "part-10"]
    for sources, message in [
        (["none*.csv"], "no such file"),
        (["_SUCCESS"], "unknown format"),
        ([".", "part-2.csv"], "given twice"),
    ]:
        with pytest.raises(TableError, match=message):
            Table([tmp_path / source for source in sources], ["x"])


def test_temporary_copies_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = tmp_path / "data.csv"
    path.write_text("x\n1\n", encoding="utf-16")
    with Table([path], ["x"], encoding="utf-16"):
        assert len(list(tmp_path.iterdir())) == 2
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif("FASTCLF_DATA" not in os.environ, reason="FASTCLF_DATA does not name the public data")
def test_pokemon():
    table = Table([Path(os.environ["FASTCLF_DATA"]) / "Pokemon.csv"], ["type 1"])
    assert table.text_columns(table.names_except(["type 1"])) == ["Name", "Type 2"]
    (batch,) = table.batches(Selection(["Legendary"], ["type 1"]))
    assert (len(batch), batch.numbers["Legendary"].sum()) == (800, 65)
