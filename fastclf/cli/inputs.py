"""Opening the files that a command is given."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from fastclf.cli.terminal import tell
from fastclf.errors import listed
from fastclf.rows.unseen import describe_unseen
from fastclf.schema import Columns
from fastclf.scoring.files import ScoredTable
from fastclf.scoring.predictor import Predictor
from fastclf.tables import ColumnError, Table, numerals


@dataclass(frozen=True)
class Files:
    sources: Sequence[str]
    encoding: str
    decimal: numerals.DecimalMark | None

    def open(self, needed: Sequence[str]) -> Table:
        return Table(self.sources, needed, encoding=self.encoding, decimal=self.decimal)


@contextmanager
def opened_for(
    predictor: Predictor, files: Files, others: Sequence[str], flag: bool
) -> Iterator[ScoredTable]:
    """`others` are the columns that are needed besides the model's."""
    with files.open([*(predictor.columns.names or ()), *others]) as table:
        if predictor.columns.names is None:
            predictor = replace(predictor, columns=_by_position(table, others, predictor.columns))
        yield (scored := ScoredTable(table, predictor, flag))
    if scored.unseen:
        tell(f"warning: {describe_unseen(predictor.columns, scored.unseen)}")


def _by_position(table: Table, others: Sequence[str], columns: Columns) -> Columns:
    names, count = table.names_except(others), columns.count
    if len(names) != count:
        raise ColumnError(
            f"the model was fitted on {count} unnamed columns, and {table.paths[0]} has {len(names)}: "
            f"{listed(names)}; name any others with --keep or --label, or fit on a table with names"
        )
    if names != list(map(str, range(count))) and not numerals.is_text(pl.Series(names)):
        raise ColumnError(f"{table.paths[0]}: starts with numbers; add a header that names its columns")
    tell(f"the model's columns have no names, so these are taken in order: {listed(names)}")
    return replace(columns, names=tuple(names))
