"""Keeps a spreadsheet from running the text of a CSV or TSV file as formulas."""

import polars as pl

from fastclf.tables.chunk import TEXT_TYPES

_FORMULA = r"^\s*[=+\-@]"
# To call anything, a formula needs a name that is followed by a bracket, a bar or an exclamation mark.
_WORD = r"[+\-@][\w.\-]*"
_NUMBER_OR_PHONE = r"[+\-][\d\s().,'/\-]*([eE][+\-]?\d+)?%?"
_HARMLESS = rf"^\s*({_WORD}|{_NUMBER_OR_PHONE})\s*$"


class FormulaGuard:
    """Puts an apostrophe before each cell that could run, and counts them."""

    def __init__(self) -> None:
        self.count = 0

    def guarded(self, cells: pl.Series) -> pl.Series:
        if cells.dtype not in TEXT_TYPES:
            return cells
        text = cells.cast(pl.String).alias("text")
        # Spaces, plus and minus sort before the digits. This is twice as quick as a pattern.
        suspects = ((text < "0") | text.str.starts_with("=") | text.str.starts_with("@")).arg_true()
        if suspects.is_empty():
            return cells
        found = text.gather(suspects)
        formulas = suspects.filter(found.str.contains(_FORMULA) & ~found.str.contains(_HARMLESS))
        self.count += len(formulas)
        return text.scatter(formulas, "'" + text.gather(formulas)).alias(cells.name)
