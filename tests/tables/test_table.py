import datetime
import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from fastclf.errors import BadRowError
from fastclf.tables import ColumnError, Selection, Table
from tests.tables import files

SORTED = pl.DataFrame({"x": np.arange(4000, dtype=np.float32), "label": np.repeat(list("abcd"), 1000)})
SELECTION = Selection(["x"], ["label"])


@pytest.fixture(params=["parquet", "arrow", "arrows", "csv", "tsv.gz", "csv.zst"])
def save(request, tmp_path):
    return lambda frame, stem="data": files.write(frame, tmp_path / f"{stem}.{request.param}")


def values(chunks):
    return [value for chunk in chunks for value in chunk.numbers["x"]]


def test_every_pass_gives_all_rows_in_order(save, monkeypatch):
    monkeypatch.setattr("fastclf.tables.columnar._WINDOW_BYTES", 9000)
    table = Table([save(SORTED, "data[1]")], ["label"], chunk_bytes=1000)
    next(table.chunks(SELECTION))
    for _ in range(2):
        chunks = list(table.chunks(SELECTION))
        assert values(chunks) == list(range(4000))
        assert max(map(len, chunks)) <= 500
        assert np.ptp([row for chunk in chunks for row in chunk.rows] - np.arange(4000)) == 0
        assert sum(chunk.size for chunk in chunks) == pytest.approx(table.size)


def test_mixed_rounds_span_sorted_files(save):
    paths = [save(SORTED[:1500], "first"), save(SORTED[1500:], "second")]
    with Table(paths, ["label"], chunk_bytes=1000) as table:
        rounds = list(table.mixed_chunks(SELECTION, seed=1))
    assert len(rounds) > 1
    assert sorted(value for chunks in rounds for value in values(chunks)) == list(range(4000))
    for chunks in rounds:
        assert {label for chunk in chunks for label in chunk.text["label"]} == set("abcd")


@pytest.mark.parametrize("bad", [None, float("nan"), float("inf")])
def test_a_bad_cell_is_located_in_either_order_of_reading(save, bad):
    path = save(SORTED.with_columns(SORTED["x"].clone().scatter(2500, bad)))
    row = 2501 if path.suffix in (".parquet", ".arrow", ".arrows") else 2502
    with Table([path], ["label"], chunk_bytes=1000) as table:
        for chunks in (table.chunks(SELECTION), table.mixed_chunks(SELECTION)):
            with pytest.raises(BadRowError, match=f"{path.name}: row {row}, column 'x'"):
                list(chunks)


def test_a_file_without_rows_gives_one_empty_batch(save):
    (chunk,) = Table([save(SORTED[:0])], ["label"]).chunks(SELECTION)
    assert (len(chunk), chunk.numbers.columns, chunk.text.columns) == (0, ["x"], ["label"])


def test_text_columns_are_told_from_numbers(save):
    frame = pl.DataFrame(
        {"*": ["1", "oops", "3"], " Name ": ["a", "b", "3"], "flag": [True, False, True], "y": [1, 2, 3]}
    ).with_columns(day=datetime.date(2024, 1, 2))
    table = Table([save(frame)], ["Y"])
    assert table.names_except(["Y"]) == ["*", "Name", "flag", "day"]
    assert table.non_numbers(table.names_except(["Y"])) == {"Name": "text", "day": "dates or times"}
    chunks = table.chunks(Selection(["flag", "*"]), flag_bad_rows=True)
    assert [row for chunk in chunks for row in chunk.numbers.rows()] == [(1, 1), (0, None), (1, 3)]


def test_files_are_matched_by_name(save):
    paths = [save(SORTED[:2], "a"), save(SORTED[2:4].select("label", X="x"), "b")]
    assert values(Table(paths, ["label"]).chunks(SELECTION)) == [0, 1, 2, 3]
    paths.append(save(SORTED.select("label", z="x"), "c"))
    with pytest.raises(ColumnError, match=r"c\.[a-z.]+: has no column 'x'"):
        next(Table(paths, ["label"]).chunks(SELECTION))


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_ipc])
def test_types_are_kept(tmp_path, write):
    kept = pl.DataFrame({"id": [7], "tags": [["a"]], "none": [None]}).with_columns(
        pl.col("id").cast(pl.Int16),
        grade=pl.lit("b", pl.Enum(["a", "b"])),
        city=pl.lit("Oslo", pl.Categorical),
        price=pl.lit("1.50").cast(pl.Decimal(5, 2)),
    )
    write(SORTED[:1].hstack(kept), tmp_path / "data")
    chunk = next(Table([tmp_path], []).chunks(Selection(["x"], kept=kept.columns)))
    assert (chunk.numbers.dtypes, chunk.kept.schema, chunk.reasons) == ([pl.Float32], kept.schema, None)
    assert chunk.kept.rows() == kept.rows()


@pytest.mark.parametrize("extension", ["csv.bz2", "tsv.xz", "CSV.GZ"])
def test_other_compressions(tmp_path, extension):
    table = Table([files.write(SORTED, tmp_path / f"data.{extension}")], ["label"], chunk_bytes=1000)
    assert values(table.chunks(SELECTION)) == list(range(4000))


def test_a_stream_may_change_its_dictionary(tmp_path):
    parts = [pa.table({"label": pa.array(list(letters)).dictionary_encode()}) for letters in ("ab", "ca")]
    with pa.ipc.new_stream(tmp_path / "data.arrow", parts[0].schema) as writer:
        for part in parts:
            writer.write(part)
    chunks = Table([tmp_path], []).chunks(Selection(text=["label"]))
    assert [label for chunk in chunks for label in chunk.text["label"]] == list("abca")


def test_keys_of_folders_are_columns_in_either_order_of_reading(save, tmp_path):
    paths = [
        save(SORTED[:2], "month=01/_city=S%C3%A3o%2FPaulo/part"),
        save(SORTED[2:3], "month=2/_city=__HIVE_DEFAULT_PARTITION__/part"),
        save(SORTED[3:4].with_columns(month=pl.lit("30")), "month=3/_city=Oslo/part"),
    ]
    wanted = Selection(["Month"], ["month"], ["_city"])
    with Table([tmp_path], wanted.names) as table:
        assert table.paths == paths
        for chunks in (table.chunks(wanted), next(table.mixed_chunks(wanted))):
            rows = [
                row for each in chunks for row in pl.DataFrame([*each.numbers, *each.text, *each.kept]).rows()
            ]
            assert rows == [*[(1, "01", "São/Paulo")] * 2, (2, "2", None), (30, "30", "Oslo")]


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
    assert list(table.non_numbers(table.names_except(["type 1"]))) == ["Name", "Type 2"]
    (chunk,) = table.chunks(Selection(["Legendary"], ["type 1"]))
    assert (len(chunk), chunk.numbers["Legendary"].sum()) == (800, 65)
