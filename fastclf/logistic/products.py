"""Products of the loss's Hessian with vectors. No matrix is formed, so they serve any size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.hessian_products import Product, product_kernel
from fastclf.kernels.residuals import Labels
from fastclf.kernels.thinned_products import (
    Entries,
    ThinnedProduct,
    Thinning,
    add_thinned_product,
    thin,
    thinned_areas,
)
from fastclf.logistic.passes import BatchPass, Kept, Layout, Request
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.prepared import Point, Prepared
from fastclf.machinery.parts import part_count
from fastclf.machinery.records import scratch
from fastclf.rows.base import Block
from fastclf.rows.labelled import Batch
from fastclf.rows.segments import Use

# A lone probability costs about as much as this many in a matrix product, which reuses what it loads.
_ENTRY_COST = 5


class Cuts(NamedTuple):
    """As in `fastclf.kernels.thinned_products.Thinning`. A `most_curvature` of 0 keeps every probability."""

    most_curvature: float = 0.0
    most_cut: float = 0.0


@dataclass(frozen=True)
class Multiplied:
    product: Array
    work: float

    def __add__(self, other: "Multiplied") -> "Multiplied":
        return Multiplied(self.product + other.product, self.work + other.work)


class _Thinned(NamedTuple):
    entries: Entries
    work: float


def _can_thin(layout: Layout) -> bool:
    """It multiplies whole rows, and each row keeps two classes at least."""
    return layout.segment.reads_every_cell and len(layout.classes) > 2 * _ENTRY_COST


def thinning_pays(data: Prepared, penalty: Penalty, point: Point) -> bool:
    """Whether rows are so certain that a product is likely to cost much less than a pass."""
    return (
        bool(penalty.l2)
        and _can_thin(data.layout)
        and point.curvature.totals.sum() < data.n_rows / _ENTRY_COST
    )


class BatchProducts:
    """Gives one batch's product, and the flops that it took."""

    def __init__(self, layout: Layout, theta: Array, cuts: Cuts, kept: Kept | None, batch: Batch) -> None:
        kept = kept or BatchPass(layout, batch)(theta, Request(keeps_probabilities=True)).kept
        assert kept is not None
        self._layout, self._batch, self._kept = layout, batch, kept
        self._areas, work = scratch(layout.real, layout.areas()), batch.rows.n_rows * layout.row_work
        self._n_parts = part_count(work, 8 * math.prod(layout.gradient_shape()), work // 8)
        can_thin = cuts.most_curvature and _can_thin(layout)
        self._thinned = [self._thin(cuts, *each) if can_thin else None for each in self._blocks()]

    def _blocks(self) -> Iterator[tuple[Block, Labels, Array]]:
        blocks = self._layout.blocks(self._batch, Use.GRADIENT, self._kept.row_work)
        return ((*pair, kept) for pair, kept in zip(blocks, self._kept.blocks, strict=True))

    def _thin(self, cuts: Cuts, block: Block, labels: Labels, kept: Array) -> _Thinned | None:
        """None if too many probabilities matter."""
        layout, n_parts = self._layout, self._n_parts
        shape = n_parts, kept.size // (_ENTRY_COST * n_parts) + len(layout.classes)
        counts = np.empty(n_parts, np.int64)
        entries = Entries(
            counts=counts,
            rows=np.empty(shape, np.int32),
            classes=np.empty(shape, np.int32),
            shares=np.empty(shape, layout.real),
        )
        given = Thinning(
            source=block.source,
            centre=layout.kernel_centre,
            labels=labels,
            kept=kept,
            most_curvature=cuts.most_curvature,
            most_cut=cuts.most_cut,
            entries=entries,
        )
        work = (block.stop - block.start) * layout.row_work
        thin.run(self._areas, given, n_tasks=n_parts, work=work, n_jobs=layout.n_jobs)
        share = counts.sum() * _ENTRY_COST / kept.size
        return _Thinned(entries, share * work) if counts.max() <= shape[1] else None

    def __call__(self, vector: Array) -> Multiplied:
        layout, n_parts, total = self._layout, self._n_parts, 0.0
        sums, weights, centre = layout.zeroed_sums(n_parts), layout.weights(vector), layout.kernel_centre
        for (block, labels, kept), thinned in zip(self._blocks(), self._thinned, strict=True):
            work = thinned.work if thinned else (block.stop - block.start) * layout.row_work
            if thinned:
                some = ThinnedProduct(
                    source=block.source, centre=centre, weights=weights, entries=thinned.entries, sums=sums
                )
                areas = thinned_areas(len(vector), len(layout.centre), layout.itemsize)
                add_thinned_product.run(
                    scratch(layout.real, areas), some, n_tasks=n_parts, work=work, n_jobs=layout.n_jobs
                )
            else:
                given = Product(
                    source=block.source, centre=centre, labels=labels, weights=weights, kept=kept, sums=sums
                )
                product_kernel(layout.segment.kernels).run(
                    self._areas, given, n_tasks=n_parts, work=work, n_jobs=layout.n_jobs
                )
            total += work
        return Multiplied(layout.collected(sums)[1], total)


class HessianProducts:
    """Multiplies by the Hessian at a point, plus a diagonal. `work` counts the flops so far."""

    def __init__(self, data: Prepared, point: Point, diagonal: Array, cuts: Cuts = Cuts()) -> None:  # noqa: B008
        self._multiply = data.rows.repeatable(
            partial(BatchProducts, data.layout, point.theta, cuts, point.kept)
        )
        self._diagonal, self._reading = diagonal, data.pass_work - data.n_rows * data.layout.row_work
        self.work, self.count = 0.0, 0

    def __call__(self, vector: Array) -> Array:
        multiplied = self._multiply(vector)
        self.work, self.count = self.work + self._reading + multiplied.work, self.count + 1
        return np.asarray(multiplied.product + self._diagonal * vector)
