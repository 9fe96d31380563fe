"""Scoring held-out rows under every candidate: the families laid out for the kernel, and its launch."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.gaussian.candidates import Family
from fastclf.kernels.held_out import Judging, PackedFamily, judge_rows, judging_areas
from fastclf.machinery import target
from fastclf.machinery.records import scratch
from fastclf.machinery.threads import CALL_WORK, CELL_WORK, THREAD_WORK
from fastclf.rows.base import COPY_BYTES, Rows
from fastclf.rows.labelled import Batch

# With terms of this size, float32 leaves about 1e-5 in a row's score, and far less in a mean over rows.
_MOST_SINGLE_TERM = 200.0
_MOST_TASKS = 64


class Candidates(NamedTuple):
    """All the models of one training set, which has these `classes`."""

    classes: Array
    families: list[Family]


def total_scores(
    candidates: Candidates, batch: Batch, indexes: Array, scoring: str, n_jobs: int | None
) -> Array:
    """Each candidate's weighted sum of scores over the given rows, and then the sum of their weights."""
    classes, families = candidates
    if len(batch.weights):
        indexes = indexes[batch.weights[indexes] > 0]
    # A class that training never saw gets a label that no score has.
    label_of = np.where(np.isin(batch.classes, classes), classes.searchsorted(batch.classes), -1)
    # scikit-learn's log loss clips probabilities by the rounding of their dtype.
    clip = float(np.finfo(batch.real).eps) if scoring == "neg_log_loss" else 0.0
    totals = np.zeros(sum(len(family.members) for family in families) + 1)
    step = COPY_BYTES // (8 * batch.rows.n_columns) + 1
    for start in range(0, len(indexes), step):
        part = batch.take(indexes[start : start + step])
        weights = part.weights if len(part.weights) else np.ones(part.rows.n_rows)
        held_out = part.rows, label_of[part.codes], weights, clip, n_jobs
        for family in families:
            real = part.real if family.term_size < _MOST_SINGLE_TERM else np.float64
            sums = _judge(family, real, *held_out)
            if real is np.float32 and np.isnan(sums).any():
                sums = _judge(family, np.float64, *held_out)
            totals[family.members] += sums
        totals[-1] += weights.sum()
    return totals


def _packed(family: Family, real: Real) -> PackedFamily:
    d = len(family.centre)
    centre = np.zeros(target.padded(d, np.dtype(real).itemsize), real)
    centre[:d] = family.centre
    shifts = family.shifts + np.einsum("kij,j->ki", family.bases, centre[:d] - family.centre)
    offsets = family.offsets - family.offsets.max(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        return PackedFamily(
            centre=centre,
            bases=np.ascontiguousarray(family.bases, real),
            shifts=np.ascontiguousarray(shifts, real),
            gains=np.ascontiguousarray(family.gains / -2, real),
            offsets=np.ascontiguousarray(offsets, real),
        )


def _judge(
    family: Family, real: Real, rows: Rows, labels: Array, weights: Array, clip: float, n_jobs: int | None
) -> Array:
    (n_classes, n_members, rank), d, itemsize = family.gains.shape, rows.n_columns, np.dtype(real).itemsize
    tile_rows = target.tile_rows(d, itemsize)
    areas = scratch(real, judging_areas(tile_rows, d, rank, n_classes * n_members, itemsize))
    row_work = (family.bases.size + family.gains.size + CELL_WORK * (d + family.offsets.size)) * itemsize // 2
    least_loss, most_loss = (-math.log1p(-clip), -math.log(clip)) if clip else (0.0, 0.0)
    packed, sums = _packed(family, real), np.zeros(n_members)
    for start, stop, source, _ in rows.blocks(real, CALL_WORK // row_work + 2 * tile_rows):
        n_rows = stop - start
        task_rows = target.round_up(max(THREAD_WORK // row_work, n_rows // _MOST_TASKS, 1), tile_rows)
        parts = np.zeros((-(-n_rows // task_rows), n_members))
        given = Judging(
            source=source,
            task_rows=task_rows,
            labels=labels[start:stop],
            weights=weights[start:stop],
            family=packed,
            least_loss=least_loss,
            most_loss=most_loss,
            totals=parts,
        )
        judge_rows.run(areas, given, n_tasks=len(parts), work=n_rows * row_work, n_jobs=n_jobs)
        sums += parts.sum(axis=0)
    return sums
