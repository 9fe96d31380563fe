"""Each file under a folder or a glob is read, or stops the run by name."""

import os
from pathlib import Path

import polars as pl
import pytest

from fastclf.tables import Selection, Table, TableError
from tests.tables import files

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and named pipes")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(*names):
    """Each file holds its position among the names."""
    return [files.write(pl.DataFrame({"x": [at]}), Path(name)) for at, name in enumerate(names)]


def read(*sources):
    with Table(sources, ["x"]) as table:
        return [value for chunk in table.chunks(Selection(["x"])) for value in chunk.numbers["x"]]


def test_folders_and_globs():
    save("part-10.csv", "part-2.csv", "sub/part-1.CSV", "_temporary/a.csv", ".b.csv", "_SUCCESS")
    assert read(".") == read("*") == read("**/*.[cC]*") == [1, 0, 2]
    assert read("p*.csv") == [1, 0]
    assert read("_temporary") == read("_temporary/*") == [3]
    for sources, message in [
        (["none*.csv"], "no such file"),
        (["_SUCCESS"], "unknown format"),
        ([".", "part-2.csv"], "given twice"),
    ]:
        with pytest.raises(TableError, match=message):
            read(*sources)


@pytest.mark.parametrize("source", ["data", "data/*", "data/**"])
def test_every_part_is_read_whatever_its_name(source):
    *_, parquet, arrow = save("data/a.csv", "data/b.csv.zst", "data/c.parquet", "data/d.arrow")
    parquet.rename("data/000001_0")
    arrow.rename("data/d.bin")
    assert read(source) == [2, 0, 1, 3]


@pytest.mark.parametrize("source", ["data", "data/*"])
@pytest.mark.parametrize("name", ["b.csv.lz4", "b.xlsx", "000001_0", "sub/README.md"])
def test_any_other_file_is_named(source, name):
    save("data/a.csv", f"data/{name}")
    with pytest.raises(TableError, match=f"{Path(name).name}: unknown format"):
        read(source)


@posix_only
def test_links_are_followed():
    save("data/a.csv", "elsewhere/b.csv", "c.csv")
    Path("data/b").symlink_to("../elsewhere")
    Path("data/c.csv").symlink_to("../c.csv")
    assert read("data") == [0, 1, 2]


@posix_only
@pytest.mark.parametrize("source", ["data", "data/*.csv"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.symlink_to("gone.csv"), "leads nowhere"),
        (lambda path: path.symlink_to(path.name), "leads nowhere"),
        (lambda path: path.symlink_to("."), "a folder that holds it"),
        (lambda path: path.symlink_to("a.csv"), "given twice"),
        (lambda path: os.mkfifo(path), "not a regular file"),
    ],
)
def test_what_cannot_be_followed_is_named(source, make, message):
    save("data/a.csv")
    make(Path("data/b.csv"))
    with pytest.raises(TableError, match=rf"b\.csv: .*{message}"):
        read(source)


@pytest.mark.parametrize(
    "source", ["sales", ".", "sales/data/day=1", "**/*.parquet", "sales/data/day=1/a.parquet"]
)
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v2.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(source, log, kind):
    save("sales/data/day=1/a.parquet", f"sales/{log}")
    with pytest.raises(TableError, match=f"sales: is an? {kind} table.*export it"):
        read(source)
