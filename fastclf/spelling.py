"""Recognising a label or level that two sources write in different ways."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import count, repeat
from typing import cast

import numpy as np

from fastclf.arrays import Array

# In some countries 1.000 is a thousand.
_WHOLE_FLOAT = re.compile(r"(?:-?(0)|(-?[1-9][0-9]*))\.(?!000$)0+")
# As `numpy.savetxt` writes every number.
_SAVED_FLOAT = re.compile(r"-?[0-9]\.[0-9]{18}e\+[01][0-9]")
UNKNOWN = -1
_Index = dict[object, list[int]]


class Spellings:
    """Finds values among the `known` ones.

    The same value or text matches first. Then comes the only one that looks the same, that is the same
    `without_point`, or that is the same number or moment. Two texts are never compared as numbers:
    "01" is not "1", nor "1.10" "1.1". A null, NaN or blank is None.
    """

    def __init__(self, known: Sequence[object]) -> None:
        self._known = known
        self.exact = dict(zip(known, count()))

    def positions(self, values: Sequence[object]) -> Array:
        """int32, with UNKNOWN for a value that is not there."""
        found = np.fromiter(map(self.exact.get, values, repeat(UNKNOWN)), np.int32, len(values))
        missed = [at for at in np.flatnonzero(found == UNKNOWN).tolist() if values[at] is not None]
        others = [values[at] for at in missed]
        if others and not (self._tidy_type and tidy_type(others) is self._tidy_type):
            found[missed] = list(map(self._position, others))
        return found

    @cached_property
    def _tidy_type(self) -> type | None:
        return tidy_type(self._known[:-1] if None in self.exact else self._known)

    def _index(self, key: Callable[[object], object]) -> _Index:
        index: _Index = defaultdict(list)
        for at, each in enumerate(self._known):
            if each is not None:
                index[key(each)].append(at)
        index.pop(None, None)
        return index

    @cached_property
    def _by_text(self) -> tuple[_Index, _Index, _Index]:
        return (
            self._index(str),
            self._index(appearance),
            self._index(lambda it: without_point(appearance(it))),
        )

    @cached_property
    def _by_meaning(self) -> _Index:
        return self._index(_meaning)

    def _position(self, value: object) -> int:
        if is_null(value):
            return self.exact.get(None, UNKNOWN)
        (same, alike, whole), text = self._by_text, appearance(value)
        found = same.get(str(value)) or alike.get(text) or whole.get(without_point(text))
        if not (found or (isinstance(value, str) and self._tidy_type is str)):
            found = [
                at
                for at in self._by_meaning.get(_meaning(value), ())
                if not (isinstance(value, str) and isinstance(self._known[at], str))
            ] or self._by_meaning.get(_meaning(as_typed(value)) if isinstance(value, float) else None)
        return found[0] if found and len(found) == 1 else UNKNOWN


def is_null(value: object) -> bool:
    if isinstance(value, str | bytes):
        return not value.strip()
    return value is None or (isinstance(value, float | np.floating | Decimal) and math.isnan(value))


def tidy_type(values: Sequence[object]) -> type | None:
    """int or str, if all are of that type and none could be spelt more plainly. It is quick on millions."""
    if (types := set(map(type, values))) != {str}:
        return int if types == {int} else None
    # A bar within a text can only raise a false alarm.
    text = f"|{'|'.join(cast(Sequence[str], values))}|"
    has_slack = any(sign in text for sign in ("  ", "| ", " |", "||", ".0", "e+"))
    return str if text.isprintable() and not has_slack and unicodedata.is_normalized("NFC", text) else None


def appearance(value: object) -> str:
    """The text without what a reader cannot see: stray spaces, and how its accents are composed."""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    # pandas has its own way of writing a duration.
    text = timedelta.__str__(value) if isinstance(value, timedelta) else text
    return " ".join(unicodedata.normalize("NFC", text).split())


def without_point(text: str) -> str:
    """A whole number as it was written before its column became floats: 1 for 1.0. Other text stays."""
    if _SAVED_FLOAT.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return match[1] or match[2] if (match := _WHOLE_FLOAT.fullmatch(text)) else text


def as_typed(value: float) -> float:
    """0.1 for the float32 that stands for it. Any other number stays."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return float(str(single)) if float(single) == value and not value.is_integer() else value


def has_two_spellings(texts: Set[str]) -> bool:
    """Whether some whole number is there both as 1 and as 1.0, or the like."""
    return len(set(map(without_point, texts))) < len(texts)


def _meaning(value: object) -> Decimal | datetime | None:
    text = str(value).strip()
    with suppress(InvalidOperation):
        number = Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
        return number if number.is_finite() else None
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        # NumPy keeps a zoned time as UTC, without the zone.
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
