"""Exact logistic fits on shapes drawn from a seed.

A third each are tall (to 500,000 rows), wide (more columns than rows, to 20,000) and many-class (to 200);
dense or sparse, and with classes that overlap or are nearly separable. Half are ridge fits, with C from 0.001
to 10,000. The rest are lasso and elastic-net fits, with C from 2 to 1,000 times the one at which every
coefficient is zero. Peers must reach a gap of 1e-4, or 1e-6 with an L1 penalty, and are stopped after 20 s
or five times fastclf's time, if longer. No fit that takes its fastest peer over 5 ms may be slower than that
peer, and the geometric mean must be at least 5x.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.lines import Case, Line, Options
from benchmarks.logistic_jobs import EXACT_GAP, L1_RATIOS, LOOSE_GAP, Problem, exact_fit
from benchmarks.random_shapes import Draw, Shape
from benchmarks.workloads import MIN_CLASS_ROWS, Data

MEAN_FLOOR = 5
NEGLIGIBLE_SECONDS = 5e-3
# The least and the most rows, columns and classes.
FAMILIES = {
    "tall": ((2000, 4, 2), (500_000, 500, 10)),
    "wide": ((40, 1000, 2), (2000, 20_000, 10)),
    "many-class": ((1000, 8, 11), (50_000, 500, 200)),
}
# Entries times lines of coefficients. Beyond this most peers would be stopped, which shows only a bound.
MOST_PRODUCTS = 5e7


class LogisticDraw(Draw):
    def __init__(self, seed: int, count: int) -> None:
        super().__init__(seed, count, ("C", "Fortran", "sparse"))
        self.dtypes = self.deal(["float32", "float64"])
        # Weights would leave skglm out.
        self.weighted = [False] * count
        # Dealt as pairs, so that every family meets every penalty.
        pairs = [(family, penalty) for penalty in ("ridge", *L1_RATIOS) for family in FAMILIES]
        self.families, self.penalties = zip(*self.deal(pairs), strict=True)
        self.separable, self.binary = self.deal([False, True]), self.deal([False, True, True])
        self.weakness = (self.rng.permutation(count) + self.rng.random(count)) / count

    def size(self, i: int) -> tuple[int, int, int]:
        family = self.families[i]
        while True:
            rows, columns, classes = np.exp(self.rng.uniform(*np.log(FAMILIES[family]))).round()
            if self.binary[i] and family != "many-class":
                classes = 2
            entries = rows * columns / (10 if self.containers[i] == "sparse" else 1)
            # A peer's exponential of a score costs about as much as twenty products.
            affordable = (entries + 20 * rows) * (classes - 1) <= MOST_PRODUCTS
            if affordable and rows >= MIN_CLASS_ROWS * classes and (columns > rows) == (family == "wide"):
                return int(rows), int(columns), int(classes)


def cases(options: Options) -> Iterator[Case]:
    draw = LogisticDraw(options.seed, options.shapes)
    for i, shape in enumerate(draw.shapes(options)):
        shape = replace(shape, workload=replace(shape.workload, separable=draw.separable[i]))
        name = f"{i}: {draw.families[i]} {shape} {draw.penalties[i]}"
        yield name, partial(_measure, shape, L1_RATIOS[draw.penalties[i]], draw.weakness[i])


def _measure(shape: Shape, l1_ratio: float, weakness: float) -> Line:
    data = shape.data()
    C = 2 * 500**weakness * _least_lasso_C(data) * l1_ratio if l1_ratio else 1e-3 * 1e7**weakness
    problem = Problem(data, shape.options, float(f"{C:.2g}"), l1_ratio)
    with threadpool_limits(shape.options.threads):
        line = exact_fit(problem, EXACT_GAP if l1_ratio else LOOSE_GAP, lead=MEAN_FLOOR)
    line.notes.append(f"C={problem.C:g}")
    return line.require_speedup(1) if (line.other_seconds or 0) > NEGLIGIBLE_SECONDS else line


def _least_lasso_C(data: Data) -> float:
    """Up to this C every coefficient is zero."""
    indicators = data.y[:, None] == np.unique(data.y)
    return 1 / float(np.abs(data.values.T @ (indicators - indicators.mean(axis=0))).max())
