import os

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastclf.atomic import replacing
from fastclf.tables import ColumnError, FormulaGuard, TableError, writing

FRAME = pl.DataFrame({"id": ["0000123", "=1+1", 'a,"b"\n'], "p": [0.25, 0.5, 1.0]})
READERS = {
    "parquet": pd.read_parquet,
    "arrow": pd.read_feather,
    "csv": pd.read_csv,
    "tsv.gz": lambda path: pd.read_csv(path, sep="\t"),
    "csv.zst": lambda path: pd.read_csv(pa.input_stream(path)),
}


@pytest.mark.parametrize("copies", [0, 20])
@pytest.mark.parametrize("extension", READERS)
def test_another_library_reads_what_was_written(tmp_path, extension, copies):
    path = tmp_path / f"out.{extension}"
    with writing(path) as write:
        for frame in [FRAME[:0], *[FRAME] * copies]:
            write(frame)
    assert READERS[extension](path).to_dict("list") == {cells.name: list(cells) * copies for cells in FRAME}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("frames", [0, 5])
@pytest.mark.parametrize("extension", READERS)
def test_an_interrupted_run_keeps_the_earlier_output(tmp_path, extension, frames):
    path = tmp_path / f"out.{extension}"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), writing(path) as write:
        for _ in range(frames):
            write(FRAME)
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_a_failed_sink_stops_the_producer(tmp_path):
    with (
        pytest.raises(TableError, match=r"out\.csv: cannot be written"),
        writing(tmp_path / "out.csv") as write,
    ):
        for _ in range(100):
            write(pl.DataFrame({"nested": [[1]]}))
    assert not list(tmp_path.iterdir())


def test_types_may_differ_between_frames_only_if_values_survive(tmp_path):
    with writing(tmp_path / "out.parquet") as write:
        write(pl.DataFrame({"id": [1]}))
        write(pl.DataFrame({"id": ["2"]}))
        with pytest.raises(ColumnError, match="column 'id'"):
            write(pl.DataFrame({"id": ["003"]}))
    assert pl.read_parquet(tmp_path / "out.parquet")["id"].to_list() == [1, 2]


def test_standard_output(capsysbinary):
    with writing("-") as write:
        write(FRAME[:1])
        write(FRAME[:1])
    assert capsysbinary.readouterr().out == b"id,p\n0000123,0.25\n0000123,0.25\n"


def test_formulas_get_an_apostrophe_and_keys_do_not(tmp_path):
    formulas = ['=HYPERLINK("x")', "=A1", "+SUM(A1)", "-2+3+cmd|' /C calc'!A0", "@SUM(1)", "\t=1+1", "-1+1"]
    keys = ["-1", "+1.5e-3", "-1 234,5", "-5%", "+44 (0)20 7946-0958", "@name", "-a_9", "-", "a=b", None]
    cells = formulas + keys
    frame, guard = (
        pl.DataFrame({"=id": cells, "kind": pl.Series(cells, dtype=pl.Categorical)}),
        FormulaGuard(),
    )
    with writing(tmp_path / "out.tsv", guard=guard) as write:
        write(frame)
        write(frame)
    expected = [*(f"'{cell}" for cell in formulas), *keys] * 2
    written = pl.read_csv(tmp_path / "out.tsv", separator="\t")
    assert written.to_dict(as_series=False) == {"'=id": expected, "kind": expected}
    assert (guard.count, frame["=id"].to_list()) == (1 + 4 * len(formulas), cells)


def test_the_output_may_not_be_an_input(tmp_path):
    (tmp_path / "in.csv").write_text("x")
    (tmp_path / "link.csv").hardlink_to(tmp_path / "in.csv")
    with (
        pytest.raises(TableError, match="also an input"),
        writing(tmp_path / "link.csv", [tmp_path / "in.csv"]),
    ):
        pass


def test_a_missing_folder_is_reported_under_the_name_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"out\.csv"), writing(tmp_path / "none" / "out.csv"):
        pass


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
def test_permissions_are_ordinary_or_those_of_the_replaced_file(tmp_path):
    path, ordinary = tmp_path / "new", tmp_path / "ordinary"
    ordinary.touch()
    with replacing(path):
        pass
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    with replacing(path):
        pass
    assert path.stat().st_mode & 0o777 == 0o600
