"""Files that are damaged, cut short or misquoted at random never lose a row unsaid."""

import json
import random
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import fastclf
from fastclf.cli.main import run
from tests.tables import files

EXTENSIONS = ["parquet", "arrow", "arrows", "csv", "tsv", "csv.gz", "tsv.zst"]
COMMANDS = [
    "score model.npz {} --keep note -o out.parquet",
    "score model.npz {} --bad-rows flag -o out.parquet",
    "evaluate model.npz {} --label kind --json",
    "fit {} --label kind --drop note --model nb -o out.npz",
]


def cut(content, draw):
    del content[draw.randrange(len(content)) :]


def zero(content, draw):
    start = draw.randrange(len(content))
    part = slice(start, start + draw.choice([1, 8, 64, 512]))
    content[part] = bytes(len(content[part]))


def flip(content, draw):
    for _ in range(draw.randint(1, 3)):
        content[draw.randrange(len(content))] ^= 1 << draw.randrange(8)


def excise(content, draw):
    start = draw.randrange(len(content))
    del content[start : start + draw.choice([1, 8, 64])]


def misquote(content, draw):
    """Quotes go mostly to the edges of cells, where they can open and close one."""
    for _ in range(draw.randint(1, 4)):
        edges = [at + side for at, byte in enumerate(content) if byte in b",\t\n" for side in (0, 1)]
        content.insert(draw.choice(edges) if draw.random() < 0.8 else draw.randrange(len(content)), ord('"'))


def table_of(n_rows, draw):
    columns = {
        "a": [draw.gauss(0, 1) for _ in range(n_rows)],
        "b": [draw.randrange(1000) for _ in range(n_rows)],
        "kind": [["oak", "elm"][row % 2] for row in range(n_rows)],
        "note": draw.choices(["fine", "a note that is longer than twelve bytes", "é", None], k=n_rows),
    }
    return pl.DataFrame(columns, schema_overrides={"note": pl.String}).select(draw.sample(list(columns), 4))


def rows_used(command, printed):
    if command.startswith("score"):
        return pq.read_table("out.parquet").num_rows
    if command.startswith("evaluate"):
        return json.loads(printed)["rows"]
    return fastclf.load("out.npz").class_count_.sum()


def check(extension, seed, n_rows, capsys):
    draw = random.Random(f"{extension} {seed}")
    path = files.write(table_of(n_rows, draw), Path(f"data.{extension}"), group_rows=n_rows // 5)
    damage = draw.choice([cut, zero, flip, excise, *[misquote] * 4 * (extension in ("csv", "tsv"))])
    damage(content := bytearray(path.read_bytes()), draw)
    path.write_bytes(content)
    command = draw.choice(COMMANDS).format(path)
    case = f"seed {seed}, {damage.__name__}: {command}"

    status = run(command.split())
    printed, messages = capsys.readouterr()
    assert all(line.startswith("fastclf: ") for line in messages.splitlines()), case
    if status:
        assert (status, len(messages.splitlines()), printed) == (1, 1, ""), case
        assert {each.name for each in Path().iterdir()} == {"model.npz", path.name}, case
    elif (used := rows_used(command, printed)) < n_rows:
        # Stray quotes can make a shorter file that is valid, but one whose rows are still to be seen.
        assert damage is not misquote and used == files.count_rows(path), case
    for each in {*Path().iterdir()} - {Path("model.npz")}:
        each.unlink()


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize(
    ("n_seeds", "n_rows"),
    [
        (40, 30),
        pytest.param(1500, 30, marks=pytest.mark.slow),
        pytest.param(100, 20_000, marks=pytest.mark.slow),
    ],
)
def test_no_row_is_lost_unsaid(extension, n_seeds, n_rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), ["a", "b"])
    fastclf.GaussianNB().fit(X, ["oak", "elm"] * 10).save("model.npz")
    for seed in range(n_seeds):
        check(extension, seed, n_rows, capsys)
