"""Recognising a label or level that two sources write in different ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation

import numpy as np

# In some countries 1.000 is a thousand.
_WHOLE_FLOAT = re.compile(r"(?:-?(0)|(-?[1-9][0-9]*))\.(?!000$)0+")
# As `numpy.savetxt` writes every number.
_SAVED_FLOAT = re.compile(r"-?[0-9]\.[0-9]{18}e\+[01][0-9]")


def positions_among(known: Sequence[object], values: Iterable[object]) -> list[int | None]:
    """Where each value is in `known`, or None.

    The same text matches first. Then comes the only one that looks the same, that is the same
    `without_point`, or that is the same number or moment. Two texts are never compared as numbers:
    "01" is not "1", nor "1.10" "1.1".
    """
    by_text = {str(each): at for at, each in enumerate(known)}
    alike: dict[object, list[int]] = defaultdict(list)
    whole: dict[str, list[int]] = defaultdict(list)
    for at, each in enumerate(known):
        whole[without_point(appearance(each))].append(at)
        alike[appearance(each)].append(at)
        alike[_meaning(each)].append(at)
    alike.pop(None, None)

    def position(value: object) -> int | None:
        if str(value) in by_text:
            return by_text[str(value)]
        found = (
            alike.get(appearance(value))
            or whole.get(without_point(appearance(value)))
            or [
                at
                for at in alike.get(_meaning(value), ())
                if not (isinstance(value, str) and isinstance(known[at], str))
            ]
            or alike.get(_meaning(as_typed(value)) if isinstance(value, float) else None, [])
        )
        return found[0] if len(found) == 1 else None

    return [None if value is None else position(value) for value in values]


def appearance(value: object) -> str:
    """The text without what a reader cannot see: stray spaces, and how its accents are composed."""
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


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
