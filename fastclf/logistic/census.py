"""The exact class weights and column means of rows whose statistics came from a sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.rows.labelled import Dataset


class Population(NamedTuple):
    """Each class's weight, and each feature's weighted mean."""

    counts: Array
    mean: Array


@dataclass(eq=False)
class Census:
    """A pass of its own would add a third to a quick fit, so the solver's first over all `rows` takes it."""

    rows: Dataset
    population: Population | None = None

    def is_due(self, rows: Dataset) -> bool:
        return self.population is None and rows is self.rows

    def note(self, population: Population) -> None:
        """A pass that came to NaN is made again, or ends the fit."""
        if np.isfinite(population.mean).all():
            self.population = population
