"""Launching `fastclf.kernels.stacks` on one batch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels.stacks import (
    LEAST_LOGITS,
    StackAreas,
    StackPass,
    StackScoring,
    stack_kernel,
    stack_scoring_kernel,
)
from fastclf.logistic.passes import Layout, Sums
from fastclf.machinery.parts import part_count
from fastclf.machinery.records import scratch
from fastclf.machinery.threads import CALL_WORK
from fastclf.rows.base import Block
from fastclf.rows.labelled import Batch
from fastclf.rows.segments import Use

# With more logits, a product reuses what it loads no better, and a tile's scores leave the cache.
MOST_LOGITS = 64


class Stacked(NamedTuple):
    """A model whose gradient is wanted. theta is for the centre that the whole stack has."""

    training_set: int
    layout: Layout
    theta: Array


def _as_one_model(shared: Layout, theta: Array, real: Real) -> tuple[Layout, Array]:
    """The layout and weights of a model with all those logits."""
    theta = np.vstack([theta, np.zeros((max(0, LEAST_LOGITS - len(theta)), theta.shape[1]))])
    layout = replace(shared, classes=np.arange(len(theta)), real=real)
    return layout, layout.weights(theta)


def gradients(shared: Layout, models: Sequence[Stacked], batch: Batch, row_weights: Array) -> list[Sums]:
    """The models are alike in their number of logits and their dtype."""
    n_logits, n_rows = len(models[0].theta), batch.rows.n_rows
    layout, weights = _as_one_model(shared, np.vstack([each.theta for each in models]), models[0].layout.real)
    lookups = [each.layout.lookup(batch) for each in models]
    if any(each.shape[1] > 1 for each in lookups):
        lookups = [np.array(each.layout.classes_of(batch)) for each in models]
    work = n_rows * layout.row_work
    n_parts = part_count(work, 8 * math.prod(layout.gradient_shape()), work // 8)
    sums = layout.zeroed_sums(n_parts)
    areas = scratch(layout.real, StackAreas(gradient_areas=layout.areas(), pair=(2, layout.tile_rows)))
    for block in batch.rows.blocks_as(
        layout.segment, Use.GRADIENT, layout.real, CALL_WORK // layout.row_work + 1
    ):
        given = StackPass(
            source=block.source,
            centre=layout.kernel_centre,
            weights=weights,
            codes=batch.codes[block.start : block.stop],
            row_weights=row_weights,
            start=block.start,
            sets=np.array([each.training_set for each in models]),
            lookups=np.vstack(lookups),
            n_logits=n_logits,
            sums=sums,
        )
        stack_kernel(layout.segment.kernels).run(
            areas, given, n_tasks=n_parts, work=work, n_jobs=layout.n_jobs
        )
    totals, slopes = layout.collected(sums)
    spans = (slice(start, start + n_logits) for start in range(0, len(models) * n_logits, n_logits))
    return [Sums(totals[span], slopes[span], np.empty(0), np.empty(0)) for span in spans]


class StackScorer:
    """Gives the logits of a block's rows in float64, for any number of models."""

    def __init__(self, shared: Layout, theta: Array) -> None:
        pieces = np.array_split(theta, -(-len(theta) // MOST_LOGITS))
        self._pieces = [(len(piece), *_as_one_model(shared, piece, np.float64)) for piece in pieces]
        self._n_logits = len(theta)

    @staticmethod
    def blocks(shared: Layout, batch: Batch, most_rows: int) -> Iterator[Block]:
        return batch.rows.blocks_as(shared.segment, Use.GRADIENT, np.float64, most_rows)

    def __call__(self, block: Block) -> Array:
        n_rows, start = block.stop - block.start, 0
        out = np.empty((self._n_logits, n_rows))
        for count, layout, weights in self._pieces:
            work = n_rows * layout.row_work // 2
            n_parts = part_count(work, 1, work)
            given = StackScoring(
                source=block.source,
                centre=layout.kernel_centre,
                weights=weights,
                n_parts=n_parts,
                out=out[start : (start := start + count)],
            )
            stack_scoring_kernel(layout.segment.kernels).run(
                scratch(np.float64, layout.areas()), given, n_tasks=n_parts, work=work, n_jobs=layout.n_jobs
            )
        return out
