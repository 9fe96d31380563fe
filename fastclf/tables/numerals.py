"""Numbers written as text: decimal marks, grouped thousands and truth values."""

from typing import Literal

import polars as pl

DecimalMark = Literal[".", ","]

# 1.234 and 1,234 are a little over one, or over a thousand, depending on who wrote them.
AMBIGUOUS = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
NUMERAL = r"^\s*[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?\s*$"
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?")
# No letter but an exponent's.
_WORDLESS = r"^[^a-df-zA-DF-Z]*$"
_DATE = r"^\s*\d{4}-\d\d-\d\d([T ]\d|\s*$)"
# Reading a cell both ways is slow, and this many, spread evenly, show a majority.
_MOST_VOTERS = 1000


def parse(text: pl.Expr, mark: DecimalMark, *, certain: bool = False) -> pl.Expr:
    """Read text as float64, giving null where it is no number.

    A cell that has the other mark and could be read in two ways is no number, unless the user has
    said which mark is the decimal one (`certain`).
    """
    other = "," if mark == "." else "."
    text = text.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True).str.to_lowercase()
    separator = rf"[{other}'\s]"
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{mark}]\d*)?$")
    if not certain:
        grouped &= ~text.str.contains(AMBIGUOUS)
    digits = (
        pl.when(grouped)
        .then(text.str.replace_all(separator, ""))
        .when(~text.str.contains(other, literal=True))
        .then(text)
    )
    number = digits.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    return pl.when(text == "true").then(1.0).when(text == "false").then(0.0).otherwise(number)


def parse_columns(cells: pl.DataFrame, mark: DecimalMark, *, certain: bool = False) -> pl.DataFrame:
    """Parse each column of text, by a plain cast where that reads every cell."""
    text = pl.all() if mark == "." else pl.all().str.replace_many([",", "."], [".", ","])
    numbers = cells.select(text.cast(pl.Float64, strict=False))
    return numbers.with_columns(
        cells.select(
            parse(pl.col(name), mark, certain=certain).alias(name)
            for name in cells.columns
            if numbers[name].null_count() > cells[name].null_count()
        )
    )


def evident_mark(cells: pl.Series) -> DecimalMark | None:
    """Return the decimal mark of most of the cells that can be read in only one way."""
    text = pl.first()
    point, comma = parse(text, ".").is_not_null(), parse(text, ",").is_not_null()
    voters = cells.filter(cells.str.contains(_WORDLESS) & ~cells.str.contains(AMBIGUOUS))
    voters = voters.gather_every(len(voters) // _MOST_VOTERS + 1)
    lead = voters.to_frame().select((point.cast(pl.Int64) - comma.cast(pl.Int64)).sum()).item()
    return None if lead == 0 else "." if lead > 0 else ","


def non_numbers(cells: pl.Series) -> str | None:
    """What a column of text holds, unless that is numbers."""
    if not is_text(cells):
        return None
    is_date = cells.alias("cells").cast(pl.String).drop_nulls().str.contains(_DATE)
    return "dates or times" if 2 * is_date.sum() > len(is_date) else "text"


def is_text(cells: pl.Series) -> bool:
    """Whether most filled cells are words. A stray word among numbers is only a bad cell, and `NA` a hole."""
    cells = cells.alias("cells").cast(pl.String).drop_nulls()
    if 2 * cells.cast(pl.Float64, strict=False).null_count() <= len(cells):
        return False
    cells = cells.str.strip_chars()
    filled = cells.filter(~cells.str.to_lowercase().is_in(MISSING)).to_frame()
    if not filled.height:
        return cells.filter(cells != "").n_unique() > 1
    either = pl.coalesce(parse(pl.first(), "."), parse(pl.first(), ","))
    return bool(2 * filled.select(either.null_count()).item() > filled.height)
