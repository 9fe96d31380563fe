import io
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from fastclf.cli.main import run
from tests import datasets


class Outcome(NamedTuple):
    out: str
    err: str

    def table(self, **options):
        return pl.read_csv(io.StringIO(self.out), **options)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder. The first argument is split at spaces, and the others are not."""
    monkeypatch.chdir(tmp_path)

    def command(line, *others, status=0):
        actual = run([*line.split(), *map(str, others)])
        outcome = Outcome(*capsys.readouterr())
        assert actual == status, outcome.err
        return outcome

    return command


@pytest.fixture
def refusal(command):
    """The one line with which the command fails."""

    def refusal(line, *others, status=1):
        (message,) = command(line, *others, status=status).err.splitlines()
        return message

    return refusal


@pytest.fixture
def trees(command):
    """Three columns of numbers and three kinds, also written to trees.csv."""
    X, y = datasets.correlated(rows=300, columns=3)
    table = pl.DataFrame(X, ["a", "b", "c"]).with_columns(kind=np.array(["01", "NA", "oak"])[y])
    table.write_csv("trees.csv")
    return table
