"""Shapes drawn from a seed, and the target that a call on any of them must meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.lines import Line, Options
from benchmarks.workloads import MIN_CLASS_ROWS, Data, Workload, generate

IN_MEMORY = ("C", "C", "sparse", "C", "Fortran", "strided", "pandas", "polars")


@dataclass(frozen=True)
class Shape:
    workload: Workload
    options: Options
    serial: bool

    def __str__(self) -> str:
        return f"{self.workload}{' one thread' * self.serial}"

    def data(self, least_rows: int = 0) -> Data:
        """The shape's rows, and more if a fit needs them."""
        rows = max(self.workload.rows, MIN_CLASS_ROWS * self.workload.classes, least_rows)
        return generate(replace(self.workload, rows=rows))


class Draw:
    """`count` shapes. A `budget` below 1 shrinks the largest, for jobs on which peers are slow."""

    def __init__(
        self, seed: int | Sequence[int], count: int, containers: Sequence[str] = IN_MEMORY, budget: float = 1
    ) -> None:
        self.rng, self.count, self.budget = np.random.default_rng(seed), count, budget
        self.dtypes = self.deal(["float32", "float32", "float64", "float64", "int32", "int64"])
        self.containers = self.deal(containers)
        self.skewed, self.text, self.weighted, self.serial = (
            self.deal([False, False, True]) for _ in range(4)
        )

    def deal(self, choices: Sequence[Any]) -> list[Any]:
        """A choice for each shape, with every choice about equally often."""
        return [choices[i] for i in self.rng.permutation(max(self.count, len(choices))) % len(choices)]

    def shapes(self, options: Options) -> Iterator[Shape]:
        for i in range(self.count):
            rows, columns, classes = self.size(i)
            sparse = self.containers[i] == "sparse"
            workload = Workload(
                rows,
                columns,
                classes,
                self.dtypes[i],
                container="C" if sparse else self.containers[i],
                skewed=self.skewed[i],
                text_labels=self.text[i] and rows <= 1e6,
                weighted=self.weighted[i],
                entries_per_row=max(1, columns // 10) if sparse else None,
                seed=int(self.rng.integers(1 << 31)),
            )
            setting = replace(options, threads=1) if self.serial[i] else options
            yield Shape(workload.sized(options.tiny), setting, self.serial[i])

    def size(self, i: int) -> tuple[int, int, int]:
        """Draw the rows, columns and classes of shape `i`."""
        # One shape from each equal part of the logarithmic range, so that large sizes always appear.
        rows = round((1e7 * self.budget) ** ((i + self.rng.random()) / self.count))
        while True:
            columns, classes = (np.array([2000, 1000]) ** self.rng.random(2)).round()
            classes = max(classes, 2)
            scores = max(rows, MIN_CLASS_ROWS * classes) * classes
            costs = scores / 2e7, scores * columns / 6e7, scores * columns**2 / 1e10
            if max(*costs, classes * columns**3 / 1.6e10) <= self.budget:
                return rows, int(columns), int(classes)


def require_lead(line: Line) -> Line:
    """2x the peer; or a tie if it takes microseconds, or 1.5x the limit if it is itself near the limit."""
    if line.other_seconds is None:
        return line
    if line.other_seconds < 20e-6:
        return line.require_speedup(1)
    if line.limit and line.other_seconds <= 3 * line.limit and line.other_seconds < 2 * line.seconds:
        line.targets["within 1.5x of the limit"] = line.seconds <= 1.5 * line.limit
        return line
    return line.require_speedup(2)
