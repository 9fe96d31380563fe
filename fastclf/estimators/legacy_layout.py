"""A search's attributes under `use_legacy_attributes=True`: by class, with the ratios after the Cs."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.scorers import logit_count


class LegacyLayout(NamedTuple):
    """Its methods take arrays that start (splits, ratios, Cs)."""

    classes: Array
    # Without `l1_ratios`, scikit-learn leaves that axis out.
    has_ratios: bool

    def _turned(self, array: Array) -> Array:
        return array.swapaxes(1, 2) if self.has_ratios else array[:, 0]

    @property
    def _labels(self) -> list[Hashable]:
        return list(self.classes[-logit_count(len(self.classes)) :])

    def choice(self, value: float) -> Array:
        return np.full(len(self._labels), value)

    def scores(self, scores: Array) -> dict[Hashable, Array]:
        return dict.fromkeys(self._labels, self._turned(scores))

    def steps(self, steps: Array) -> Array:
        return self._turned(steps)[None]

    def paths(self, paths: Array) -> dict[Hashable, Array]:
        return {label: self._turned(paths[:, :, :, logit]) for logit, label in enumerate(self._labels)}
