"""Recognising a label or level that one source gives as text and another as a number or truth value."""

from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation


def positions_among(known: Sequence[object], values: Iterable[object]) -> list[int | None]:
    """Where each value is in `known`, or None. Text equals only the same text: "01" is not "1"."""
    by_text = {str(each): at for at, each in enumerate(known)}
    by_number: dict[Decimal | None, list[int]] = {}
    for at, each in enumerate(known):
        by_number.setdefault(_number(each), []).append(at)
    by_number.pop(None, None)

    def position(value: object) -> int | None:
        if value is None or str(value) in by_text:
            return None if value is None else by_text[str(value)]
        equal = by_number.get(_number(value), [])
        if len(equal) != 1 or (isinstance(value, str) and isinstance(known[equal[0]], str)):
            return None
        return equal[0]

    return list(map(position, values))


def _number(value: object) -> Decimal | None:
    text = str(value).strip().lower()
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
