"""Parameters and labels as JSON, keeping the types that JSON lacks.

Such a value becomes an object of one key, which names its type. NumPy's go among the file's arrays.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from fastclf.arrays import Array
from fastclf.model_file.archive import PLAIN_KINDS


class UnstorableError(TypeError):
    """Only pickle could store this value."""


def encode(value: object, name: str, arrays: dict[str, Array]) -> object:
    """The JSON for `value`. Its arrays are added to `arrays`, under names that start with `name`."""

    def each(items: Iterable[object]) -> list[object]:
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
        case _ if hasattr(value, "__array__") and np.asarray(value).ndim == 1:
            return encode(np.asarray(value), name, arrays)
    raise UnstorableError(f"a model file cannot hold a {type(value).__name__}")


def decode(stored: object, arrays: Mapping[str, Array]) -> object:
    match stored:
        case list():
            return [decode(item, arrays) for item in stored]
        case {"array": str(name)} if name in arrays:
            return arrays[name]
        case {"scalar": str(name)} if name in arrays:
            return arrays[name][()]
        case {"objects": list(items)}:
            return np.fromiter((decode(item, arrays) for item in items), object, len(items))
        case {"float": str(text)}:
            return float(text)
        case {"bytes": str(text)}:
            return bytes.fromhex(text)
        case {"tuple": list(items)}:
            return tuple(decode(item, arrays) for item in items)
        case {"dict": list(pairs)}:
            return {decode(key, arrays): decode(value, arrays) for key, value in pairs}
        case dict():
            raise ValueError(f"its header refers to {str(stored)[:60]}, which it does not hold")
    return stored


def is_storable(value: object) -> bool:
    try:
        encode(value, "", {})
    except UnstorableError:
        return False
    return True
