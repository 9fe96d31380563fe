"""A pass gives all the rows that a file had when it was opened, or an error that names the file."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fastclf.errors import BadRowError
from fastclf.tables import Chunk, Selection, Table, TableError
from fastclf.tables.accounting import Account, Section
from tests.tables import files

FRAME = pl.DataFrame({"x": np.random.default_rng(0).random(7000)})
WANTED = Selection(["x"])
PASSES = [Table.chunks, Table.mixed_chunks]


def rewrite(path):
    """The same size and inode, a second later, since a file system's clock may be coarse."""
    earlier = path.stat().st_mtime_ns
    path.write_bytes(path.read_bytes())
    os.utime(path, ns=(earlier, earlier + 10**9))


CHANGES = {
    "grows": lambda path: files.write(pl.concat([FRAME, FRAME]), path),
    "shrinks": lambda path: files.write(FRAME[:100], path),
    "is replaced": lambda path: files.write(FRAME.reverse(), path.with_name(f"new-{path.name}")).replace(
        path
    ),
    "is rewritten": rewrite,
    "is removed": Path.unlink,
}


@pytest.mark.parametrize("make_pass", PASSES)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("extension", ["parquet", "arrow", "csv", "tsv.gz"])
def test_a_change_between_passes_is_named(tmp_path, extension, change, make_pass):
    path = files.write(FRAME, tmp_path / f"data.{extension}")
    with Table([path], ["x"]) as table:
        list(make_pass(table, WANTED))
        CHANGES[change](path)
        with pytest.raises(TableError, match=f"data.{extension}: changed while it was being read"):
            next(make_pass(table, WANTED))


@pytest.mark.parametrize("make_pass", PASSES)
@pytest.mark.parametrize("extension", ["parquet", "arrow", "csv"])
def test_a_change_during_a_pass_is_named(tmp_path, extension, make_pass):
    path = files.write(FRAME, tmp_path / f"data.{extension}")
    chunks = make_pass(Table([path], ["x"], chunk_bytes=500), WANTED)
    next(chunks)
    with path.open("ab") as file:
        file.write(b"\n1")
    with pytest.raises(TableError, match=f"data.{extension}: changed"):
        list(chunks)


@pytest.mark.parametrize("make_pass", PASSES)
@pytest.mark.parametrize("extension", ["parquet", "arrows", "csv", "csv.gz", "csv.zst", "csv.bz2", "csv.xz"])
def test_zeroed_bytes_are_an_error(tmp_path, extension, make_pass):
    path = files.write(FRAME, tmp_path / f"data.{extension}", group_rows=300)
    files.zero_the_middle(path)
    with pytest.raises((TableError, BadRowError), match=f"data.{extension}: "):
        list(make_pass(Table([path], ["x"]), WANTED))


@pytest.mark.parametrize("lost", [1, 8, 100])
@pytest.mark.parametrize(
    "extension", ["parquet", "arrow", "arrows", "tsv.gz", "csv.zst", "csv.bz2", "csv.xz"]
)
def test_a_file_cut_short_is_named(tmp_path, extension, lost):
    path = files.write(FRAME, tmp_path / f"cut.{extension}")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(TableError, match=f"cut.{extension}: "):
        list(Table([path], ["x"]).chunks(WANTED))


@pytest.mark.parametrize("extension", ["parquet", "arrow"])
@pytest.mark.parametrize("lowered", [lambda byte: 0, lambda byte: max(byte - 2, 0)], ids=["to 0", "by 2"])
def test_no_lowered_byte_loses_rows(tmp_path, extension, lowered):
    """Among these bytes are the counts of the file's rows, and of each group's."""
    path = files.write(FRAME[:6], tmp_path / f"data.{extension}", group_rows=3)
    whole, lengths = path.read_bytes(), set()
    for at in np.flatnonzero(list(whole)):
        path.write_bytes(whole[:at] + bytes([lowered(whole[at])]) + whole[at + 1 :])
        with suppress(TableError, BadRowError):
            length = sum(map(len, Table([path], ["x"]).chunks(WANTED)))
            lengths.add(length)
            assert length == 6 or length == files.count_rows(path), at
    assert 6 in lengths


def test_nothing_may_follow_the_end_of_a_stream(tmp_path):
    path = files.write(FRAME, tmp_path / "two.arrows")
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(TableError, match="is not one whole Arrow stream"):
        Table([path], ["x"])


@pytest.mark.parametrize("declared", [4, 6])
def test_a_reader_is_held_to_the_rows_that_it_declares(declared):
    chunk = Chunk(FRAME[:3], *[pl.DataFrame()] * 3, Path("t"), range(1, 4), 0, n_empty=2)
    account = Account(Path("t"), lambda: None)
    assert len(list(account.chunks([Section(1, 5, lambda: [chunk])]))) == 1
    with pytest.raises(TableError, match=f"t: is damaged: 5 rows were read where it has {declared}"):
        list(account.chunks([Section(1, declared, lambda: [chunk])]))
