"""Parquet, Arrow IPC, CSV and TSV files, read and written a batch at a time."""

from fastclf.tables.batch import Batch, Selection
from fastclf.tables.errors import ColumnError, TableError
from fastclf.tables.formulas import FormulaGuard
from fastclf.tables.table import Table
from fastclf.tables.writer import refuse_overwriting, writing

__all__ = [
    "Batch",
    "ColumnError",
    "FormulaGuard",
    "Selection",
    "Table",
    "TableError",
    "refuse_overwriting",
    "writing",
]
