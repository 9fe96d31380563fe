"""`Columns`: what a model expects of its input, wherever that comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastclf.arrays import Array
from fastclf.errors import listed


@dataclass(frozen=True)
class Columns:
    """A column in `levels` holds categories, and is one feature for each. Any other is one, of numbers."""

    count: int
    names: tuple[str, ...] | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Whether a missing number is read as NaN, for a model that can use such a row.
    allows_holes: bool = field(default=False, compare=False)

    @property
    def numeric_names(self) -> list[str]:
        return [name for name in self.names or () if name not in self.levels]

    @property
    def n_features(self) -> int:
        return self.count + sum(len(levels) - 1 for levels in self.levels.values())

    def feature_names(self) -> list[str]:
        names = self.names or [f"x{column}" for column in range(self.count)]
        return [
            feature
            for name in names
            for feature in (
                [f"{name}={level}" for level in self.levels[name]] if name in self.levels else [name]
            )
        ]

    def listed(self, is_named: Array) -> str:
        """The features in this mask, for a message."""
        names, features = self.feature_names(), np.flatnonzero(is_named)
        return listed([names[at] for at in features]) if self.names else listed(features.tolist(), str)
