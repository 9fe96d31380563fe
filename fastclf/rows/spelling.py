"""Recognising a label or level that two sources write in different ways."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation


def positions_among(known: Sequence[object], values: Iterable[object]) -> list[int | None]:
    """Where each value is in `known`, or None.

    The same text matches first. Then comes the only one that looks the same, or that is the same
    number. Two texts are never compared as numbers: "01" is not "1".
    """
    by_text = {str(each): at for at, each in enumerate(known)}
    alike: dict[str | Decimal | None, list[int]] = defaultdict(list)
    for at, each in enumerate(known):
        alike[appearance(each)].append(at)
        alike[_number(each)].append(at)
    alike.pop(None, None)

    def position(value: object) -> int | None:
        if str(value) in by_text:
            return by_text[str(value)]
        found = alike.get(appearance(value)) or [
            at
            for at in alike.get(_number(value), ())
            if not (isinstance(value, str) and isinstance(known[at], str))
        ]
        return found[0] if len(found) == 1 else None

    return [None if value is None else position(value) for value in values]


def appearance(value: object) -> str:
    """The text without what a reader cannot see: stray spaces, and how its accents are composed."""
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def _number(value: object) -> Decimal | None:
    text = str(value).strip().lower()
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
