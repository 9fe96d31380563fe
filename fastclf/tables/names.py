"""Column names, matched whatever their letter case and stray spaces."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fastclf.errors import listed, shown
from fastclf.tables.errors import ColumnError


def tidied(name: str) -> str:
    """Drop outer and repeated spaces, and the invisible characters that come with pasted text."""
    if not name.isascii():
        name = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
    return " ".join(name.split())


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", tidied(name)).casefold()


class Names:
    """The names in one file's header, and after them the `keys` of its folders that the header lacks."""

    def __init__(self, path: Path, spellings: Sequence[str], keys: Mapping[str, str | None]) -> None:
        self.path = path
        self.spellings = list(spellings)
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(spellings):
            self._positions[_folded(name)].append(position)
        self.keys = {name: keys[name] for name in self.missing(keys)}
        for position, name in enumerate(self.keys, len(spellings)):
            self._positions[_folded(name)].append(position)
        self.all = [*self.spellings, *self.keys]

    @property
    def named(self) -> list[str]:
        """The header's tidied names, without the blank ones."""
        return [name for name in map(tidied, self.spellings) if name]

    def missing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if _folded(name) not in self._positions]

    def require(self, names: Iterable[str]) -> None:
        if missing := self.missing(names):
            present = listed([*self.named, *self.keys])
            raise ColumnError(f"{self.path}: has no column {listed(missing)}; it has {present}")

    def position(self, name: str) -> int:
        """Find a column. Letter case decides only between columns that differ in nothing else."""
        self.require([name])
        alike = self._positions[_folded(name)]
        found = [at for at in alike if tidied(self.all[at]) == tidied(name)] or alike
        if len(found) > 1:
            raise ColumnError(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both named {shown(name)}; "
                "rename one"
            )
        return found[0]
