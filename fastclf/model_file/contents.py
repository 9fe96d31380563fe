"""`Contents`: a file's header and arrays, which gives out only what has the type and shape asked for."""

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from fastclf.arrays import Array
from fastclf.model_file.values import decode, encode

Value = TypeVar("Value")


@dataclass
class Contents:
    header: dict[str, object] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def put(self, **values: object) -> None:
        for name, value in values.items():
            self.header[name] = encode(value, name, self.arrays)

    def put_arrays(self, group: str, **arrays: Array | None) -> None:
        for name, array in arrays.items():
            if array is not None:
                self.arrays[f"{group}.{name}"] = np.ascontiguousarray(array, np.float64)

    def value(self, name: str, kind: type[Value]) -> Value:
        if name not in self.header:
            raise ValueError(f"its header has no {name!r}")
        if not isinstance(value := decode(self.header[name], self.arrays), kind):
            raise ValueError(f"its header's {name!r} is of type {type(value).__name__}")
        return value

    def optional(self, name: str, kind: type[Value]) -> Value | None:
        return None if self.header.get(name, ...) is None else self.value(name, kind)

    def count(self, name: str) -> int:
        if not 0 <= (count := self.value(name, int)) < 2**63:
            raise ValueError(f"its header's {name!r} is not a count")
        return int(count)

    def array(
        self, name: str, *shapes: tuple[int | None, ...], least: float = -np.inf, finite: bool = True
    ) -> Array:
        """float64 values in one of the `shapes`, where None stands for any length."""
        if name not in self.arrays:
            raise ValueError(f"it has no array {name!r}")
        array = self.arrays[name]
        if array.dtype != np.float64 or not any(_fits(array.shape, shape) for shape in shapes):
            raise ValueError(
                f"array {name!r} is {array.dtype} of shape {array.shape}, where its header calls for "
                f"float64 of shape {shapes[0]}"
            )
        if (finite and not np.isfinite(array).all()) or array.min(initial=np.inf) < least:
            raise ValueError(f"array {name!r} holds values that no fit gives")
        return array


def _fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(shape) == len(wanted) and all(b in (a, None) for a, b in zip(shape, wanted, strict=True))
