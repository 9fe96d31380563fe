"""Plain text that is no category: numbers that were not read as such, and identifiers."""

import re
from collections.abc import Sequence

from fastclf.errors import listed

_CURRENCY = r"(?:[A-Z]{0,2}[$¢£¤¥\u20a0-\u20cf]|USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł)"
_SIGN = r"[-+\u2212]?"
_DIGITS = r"(?:\d+(?:[.,'\u2019 ]\d+)*\.?|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBER = rf"\(?{_SIGN}(?:{_CURRENCY} ?{_SIGN}{_DIGITS}[kKmM]?|{_DIGITS}(?: ?%| ?{_CURRENCY}|-)?)\)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?"
_DAY = "|".join(
    [
        r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])",
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}",
        rf"(?:\d\d?[- ])?{_MONTH}[- ](?:\d\d?, )?(?:\d\d){{1,2}}",
    ]
)
_KINDS = {"dates or times": rf"(?:{_DAY})(?:[T ]{_TIME})?|{_TIME}", "numbers": _NUMBER}
# This many, spread evenly, show a majority.
_MOST_VOTERS = 1000
_FEWEST_CELLS, _MOST_DISTINCT = 1000, 0.9


class SuspectTextError(ValueError):
    """The command has its own words for the way out."""

    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return f"{self.finding}; convert it, drop it, or name it in categorical_features"


def check_numbers(key: str | int, values: Sequence[object]) -> None:
    voters = [str(value) for value in values[:: len(values) // _MOST_VOTERS + 1] if value is not None]
    found = {kind: list(filter(re.compile(pattern).fullmatch, voters)) for kind, pattern in _KINDS.items()}
    if 2 * len(suspects := set().union(*found.values())) > len(voters):
        kind = max(found, key=lambda kind: len(found[kind]))
        others = [text for text in voters if text not in suspects][:3]
        beside = f", beside {listed(others)}" if others else ""
        raise SuspectTextError(
            f"column {key!r} holds {kind} as text, such as {listed(found[kind][:3])}{beside}"
        )


def check_identifier(key: str | int, n_distinct: int, n_cells: int) -> None:
    if n_cells >= _FEWEST_CELLS and n_distinct > _MOST_DISTINCT * n_cells:
        raise SuspectTextError(
            f"column {key!r} looks like an identifier, with {n_distinct:,} different texts in {n_cells:,} "
            "cells"
        )
