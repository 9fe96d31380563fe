"""Parameters and labels as JSON, keeping the types that JSON lacks.

Such a value becomes an object of one key, which names its type. NumPy's go among the file's arrays.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastclf.arrays import Array
from fastclf.model_file.archive import PLAIN_KINDS


class UnstorableError(TypeError):
    """Only pickle could store this value."""


def encode(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """The JSON for `value`. Its arrays are added to `arrays`, under names that start with `name`."""

    def each(items: Any) -> list[Any]:
        return [encode(item, f"{name}.{at}", arrays) for at, item in enumerate(items)]

    match value:
        case np.ndarray() | np.generic() if value.dtype.kind in PLAIN_KINDS:
            arrays[name] = np.asarray(value)
            return {"array" if isinstance(value, np.ndarray) else "scalar": name}
        case np.ndarray() if value.ndim == 1:
            return {"objects": each(value)}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case bytes():
            return {"bytes": value.hex()}
        case list():
            return each(value)
        case tuple() | range():
            return {"tuple": each(value)}
        case _ if hasattr(value, "items"):
            return {"dict": each(map(list, value.items()))}
        case _ if hasattr(value, "__array__") and np.ndim(value) == 1:
            return encode(np.asarray(value), name, arrays)
    raise UnstorableError(f"a model file cannot hold a {type(value).__name__}")


def decode(stored: Any, arrays: Mapping[str, Array]) -> Any:
    match stored:
        case list():
            return [decode(item, arrays) for item in stored]
        case {"array": str(name)} if name in arrays:
            return arrays[name]
        case {"scalar": str(name)} if name in arrays:
            return arrays[name][()]
        case {"objects": list(items)}:
            return np.fromiter(decode(items, arrays), object, len(items))
        case {"float": str(text)}:
            return float(text)
        case {"bytes": str(text)}:
            return bytes.fromhex(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, arrays))
        case dict():
            raise ValueError(f"its header refers to {str(stored)[:60]}, which it does not hold")
    return stored


def is_storable(value: Any) -> bool:
    try:
        encode(value, "", {})
    except UnstorableError:
        return False
    return True
