"""`Columns`: what a model expects of its input, wherever that comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.errors import listed
from fastclf.levels import Levels


class Places(NamedTuple):
    """Where each number lies among the features, and where each categorical column's levels do."""

    numbers: Array
    starts: Array
    sizes: Array

    @property
    def n_features(self) -> int:
        return len(self.numbers) + int(self.sizes.sum())

    def spans(self) -> list[slice]:
        return [
            slice(*ends)
            for ends in zip(self.starts.tolist(), (self.starts + self.sizes).tolist(), strict=True)
        ]

    def is_level(self) -> Array:
        is_level = np.ones(self.n_features, bool)
        is_level[self.numbers] = False
        return is_level

    def among(self, features: Array) -> "Places":
        """Those of some ascending features. A categorical column may be left with no levels."""
        starts = features.searchsorted(self.starts)
        sizes = features.searchsorted(self.starts + self.sizes) - starts
        return Places(np.flatnonzero(np.isin(features, self.numbers)), starts, sizes)


@dataclass(frozen=True)
class Columns:
    """The features are the columns in order, a categorical one as its levels, and then the marks of holes."""

    count: int
    names: tuple[str, ...] | None = None
    # By position, in ascending order.
    levels: Mapping[int, Levels] = field(default_factory=dict)
    # What a hole reads as in each numeric column, if it does. `marked` counts those columns alone.
    # A converted model has NaN for a column in which a hole is still an error.
    fills: tuple[float, ...] | None = field(default=None, compare=False)
    marked: tuple[int, ...] = ()
    refuses_unseen: bool = field(default=False, compare=False)
    # The column that held the labels, if the model was fitted on files.
    label: str | None = field(default=None, compare=False)
    # Whether a missing number in a file is read as NaN, for a model that can use such a row.
    allows_holes: bool = field(default=False, compare=False)

    @cached_property
    def numeric(self) -> list[int]:
        return [at for at in range(self.count) if at not in self.levels]

    @property
    def numeric_names(self) -> list[str]:
        return [self.names[at] for at in self.numeric] if self.names else []

    @property
    def categorical_names(self) -> list[str]:
        return [self.names[at] for at in self.levels] if self.names else []

    @cached_property
    def n_features(self) -> int:
        return self.count + sum(len(levels) - 1 for levels in self.levels.values()) + len(self.marked)

    @cached_property
    def places(self) -> Places:
        widths, categorical = np.ones(self.count + len(self.marked), np.int64), list(self.levels)
        widths[categorical] = list(map(len, self.levels.values()))
        starts = widths.cumsum() - widths
        return Places(np.delete(starts, categorical), starts[categorical], widths[categorical])

    def key(self, column: int) -> str | int:
        """What users call it."""
        return self.names[column] if self.names else column

    def feature_names(self) -> list[str]:
        names, features = self.names or [f"x{column}" for column in range(self.count)], []
        for at, name in enumerate(names):
            if at not in self.levels:
                features.append(name)
                continue
            values = self.levels[at].values
            features += [f"{name} is missing" if each is None else f"{name}={each}" for each in values]
        return features + [f"{names[self.numeric[at]]} is missing" for at in self.marked]

    def listed(self, is_named: Array) -> str:
        """The features in this mask, for a message."""
        names, features = self.feature_names(), np.flatnonzero(is_named)
        is_plain = not (self.names or self.levels or self.marked)
        return listed(features.tolist(), str) if is_plain else listed([names[at] for at in features])

    def with_levels_of(self, other: "Columns") -> "Columns":
        """These columns, with the levels of both."""
        merged = {
            at: own.including(theirs.values, theirs.values if theirs.is_ordered else None)
            for at, own in self.levels.items()
            if (theirs := other.levels[at]) is not own
        }
        return replace(self, levels={**self.levels, **merged})

    def features_in(self, wider: "Columns") -> Array:
        """Where each feature is among those of the same columns with more levels or marks."""
        own, places, positions = self.places, wider.places, np.empty(self.n_features, np.intp)
        marks = len(self.numeric) + np.searchsorted(wider.marked, self.marked)
        positions[own.numbers] = places.numbers[np.append(range(len(self.numeric)), marks).astype(np.intp)]
        for at, span, start in zip(self.levels, own.spans(), places.starts, strict=True):
            positions[span] = start + self.levels[at].positions_in(wider.levels[at])
        return positions

    def widened(self, array: Array, wider: "Columns", n_axes: int = 1) -> Array:
        """With zeros for the `wider` columns' other features, along the last axis or the last two."""
        spread: Array = np.zeros(array.shape[:-n_axes] + (wider.n_features,) * n_axes)
        positions = self.features_in(wider)
        if n_axes == 1:
            spread[..., positions] = array
        else:
            spread[..., positions[:, None], positions] = array
        return spread
