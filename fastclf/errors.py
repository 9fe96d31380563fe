"""The error and the warning for a model's bad rows, and how users' text is shown in any message."""

import os
from collections.abc import Callable, Sequence


class BadRowError(ValueError):
    """One row cannot be used; the others may be fine.

    Kernels count rows from 0 within a batch. Whatever supplied that can restate `row` in its own terms.
    """

    def __init__(self, row: int, problem: str, file: os.PathLike[str] | None = None) -> None:
        super().__init__(row, problem, file)
        self.row, self.problem, self.file = row, problem, file

    def __str__(self) -> str:
        return f"{f'{self.file}: ' if self.file else ''}row {self.row}{self.problem}"


def shown(value: object) -> str:
    """Quote a cell or name, cut short and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[object], show: Callable[[object], str] = shown) -> str:
    """Quote the first few names and count the rest."""
    rest = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(show, names[:8])) + rest


class UnseenLevelWarning(UserWarning):
    """Some rows had a level, or a null, that the fit never saw. They were scored without it."""
