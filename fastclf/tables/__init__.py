"""Parquet, Arrow IPC, CSV and TSV files, read and written a chunk at a time."""

from fastclf.tables.chunk import Chunk, Selection
from fastclf.tables.errors import ColumnError, TableError
from fastclf.tables.formulas import FormulaGuard
from fastclf.tables.table import Table
from fastclf.tables.writer import refuse_overwriting, writing

__all__ = [
    "Chunk",
    "ColumnError",
    "FormulaGuard",
    "Selection",
    "Table",
    "TableError",
    "refuse_overwriting",
    "writing",
]
