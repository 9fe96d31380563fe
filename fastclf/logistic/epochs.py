"""One epoch of mini-batch steps: the order of the rows, and launching the kernel on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels import ascent, residuals
from fastclf.kernels.ascent import Ascent, Chains, Preconditioning, Rule, ascent_areas
from fastclf.kernels.residuals import Labels
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.preconditioners import Preconditioner
from fastclf.logistic.prepared import Point, Prepared
from fastclf.machinery import target
from fastclf.machinery.parts import zeroed_parts
from fastclf.machinery.records import scratch
from fastclf.machinery.threads import CALL_WORK
from fastclf.rows.base import COPY_BYTES, Block
from fastclf.rows.labelled import Batch
from fastclf.rows.segments import Use

# What a step costs for each coefficient, in flops, before any preconditioning.
UPDATE_WORK = 100
# Jumping to a run costs about as much as reading this many rows.
_RUN_START_ROWS = 32
# Rows that are taken in order are cut into runs only so that a launch can end between two.
_UNSHUFFLED_RUN_ROWS = 4096


class Schedule(NamedTuple):
    """`ascent.Rule` explains the rate and the averaging, and `ascent.Preconditioning` the longest step.

    Each of `n_chains` takes its share of the mini-batches from the same start, and their ends are averaged.
    That is what lets an epoch use several threads. Rows are shuffled `run_rows` at a time, so that memory
    is still read in order.
    """

    step_rows: int
    run_rows: int
    rate: float
    n_chains: int = 1
    average_from: float = np.inf
    # The plain rule divides a mini-batch's gradient by its own weight. Dividing by the average is unbiased.
    is_plain: bool = False
    # Only `partial_fit` sets these.
    decay: float = 0.0
    steps_before: float = 0.0
    recency: float = 1.0
    longest_step: float = np.inf


class Epoch(NamedTuple):
    iterate: Array
    average: Array
    n_steps: float
    # The mean loss of the rows, each as it stood when its mini-batch came up.
    mean_loss: float


def run_epoch(
    data: Prepared,
    penalty: Penalty,
    schedule: Schedule,
    random: np.random.Generator | None,
    theta: Array,
    *,
    average: Array | None = None,
    preconditioner: Preconditioner | None = None,
    anchor: Point | None = None,
) -> Epoch:
    """Update on every row once, in order if `random` is None.

    With an `anchor`, each step follows the mini-batch's gradient less the same rows' at the anchor, plus
    that of all rows there. That has the same mean, and a variance that vanishes near the anchor (SVRG).
    """
    layout, n_chains = data.layout, schedule.n_chains
    inverses, size, scales = _matrices(data, preconditioner)
    preconditioning = Preconditioning(
        inverses=inverses, size=size, scales=scales, longest_step=schedule.longest_step
    )
    rule = _rule(data, penalty, schedule, anchor)

    iterates, averages = zeroed_parts(n_chains, *theta.shape), zeroed_parts(n_chains, *theta.shape)
    progress = zeroed_parts(n_chains, 1, ascent.N_PROGRESS)
    iterates[:, : len(theta)], averages[:, : len(theta)] = theta, theta if average is None else average
    progress[:, 0, ascent.N_STEPS] = schedule.steps_before
    chains = Chains(
        n_chains=n_chains,
        iterates=iterates,
        averages=averages,
        progress=progress,
        gradients=zeroed_parts(n_chains, *layout.gradient_shape()),
        totals=zeroed_parts(n_chains, len(theta), residuals.N_TOTALS),
    )
    weights_rows, weights_stride = layout.weights(theta).shape
    areas = scratch(
        layout.real,
        ascent_areas(layout.areas(), (weights_rows, weights_stride), theta.size, size, layout.itemsize),
    )
    kernel = ascent.ascent_kernel(layout.segment.kernels)

    def take(source: Array, labels: Labels, runs: Array, work: float) -> None:
        given = Ascent(
            source=source,
            centre=layout.kernel_centre,
            places=layout.segment.number_places,
            labels=labels,
            runs=np.ascontiguousarray(runs),
            rule=rule,
            preconditioning=preconditioning,
            chains=chains,
        )
        kernel.run(areas, given, n_tasks=n_chains, work=work, n_jobs=layout.n_jobs)

    row_work = (
        layout.row_work + theta.size * (UPDATE_WORK + 2 * size * bool(len(inverses))) / schedule.step_rows
    )
    for batch, (start, stop, source, _), runs in _blocks_and_runs(data, schedule, random):
        labels = Labels(
            codes=batch.codes[start:stop], weights=batch.weights[start:stop], lookup=layout.lookup(batch)
        )
        run_work = n_chains * row_work * (_RUN_START_ROWS + runs[:, :, 1].max())
        most_runs = int(CALL_WORK // run_work) + 1
        for first in range(0, runs.shape[1], most_runs):
            some = runs[:, first : first + most_runs]
            take(source, labels, some, run_work * some.shape[1])
    # Each chain steps on its last, short mini-batch.
    take(source, labels, np.full((n_chains, 1, 2), [0, ascent.CLOSING], np.int64), 0)

    seen = progress[:, 0].mean(axis=0)
    iterate, average = (each[:, : len(theta)].mean(axis=0) for each in (iterates, averages))
    return Epoch(
        iterate, average, seen[ascent.N_STEPS], seen[ascent.SEEN_LOSS] / (seen[ascent.SEEN_WEIGHT] or 1)
    )


def _rule(data: Prepared, penalty: Penalty, schedule: Schedule, anchor: Point | None) -> Rule:
    layout, n_rows = data.layout, data.n_rows
    ridge = np.full(len(layout.centre), penalty.ridge / n_rows)
    pull, anchor_weights = np.zeros(data.shape), np.empty((0, 0), layout.real)
    if anchor:
        # The kernel adds the penalty's gradient at each step, so the anchor's is taken out.
        pull, anchor_weights = anchor.gradient / n_rows, layout.weights(anchor.theta)
        pull[:, 1:] -= ridge * anchor.theta[:, 1:]
    return Rule(
        step_rows=schedule.step_rows,
        rate=schedule.rate,
        decay=schedule.decay,
        ridge=ridge,
        is_plain=schedule.is_plain,
        average_from=schedule.average_from,
        recency=schedule.recency,
        anchor=anchor_weights,
        pull=pull,
    )


def _matrices(data: Prepared, preconditioner: Preconditioner | None) -> tuple[Array, int, Array]:
    """As the kernel takes them, for gradients that are means and not sums."""
    real, (n_logits, size) = data.layout.real, data.shape
    if preconditioner is None:
        return np.empty((0, 0, 0), real), size, np.tile(data.is_free.astype(np.float64), n_logits)
    given = preconditioner.inverses
    count, size, _ = given.shape
    if size > data.shape[1]:
        # The whole Hessian's steps are right only up to a shift of every class, which the penalty would feel.
        blocks = given.reshape(*data.shape, *data.shape)
        blocks = blocks - blocks.mean(axis=0)
        given = (blocks - blocks.mean(axis=2, keepdims=True)).reshape(given.shape)
    inverses = np.zeros((count, size, target.padded(size, data.layout.itemsize)), real)
    inverses[:, :, :size] = data.n_rows * given
    return inverses, size, preconditioner.scales.ravel() * (1.0 if count else data.n_rows)


def _blocks_and_runs(
    data: Prepared, schedule: Schedule, random: np.random.Generator | None
) -> Iterator[tuple[Batch, Block, Array]]:
    """Blocks of rows, each with the runs in which the chains are to take it."""
    layout, run_rows = data.layout, schedule.run_rows

    def blocks_of(batch: Batch) -> Iterator[Block]:
        return batch.rows.blocks_as(layout.segment, Use.GRADIENT, layout.real, batch.rows.n_rows)

    for batch in data.rows.mixed(random):
        n_rows = batch.rows.n_rows
        mixes = iter([batch])
        if random and next(blocks_of(batch)).stop < n_rows:
            # Runs are drawn from one block at a time, so copy them into blocks that are each a fair mix.
            starts = _shuffled_runs(n_rows, schedule._replace(n_chains=1), random)[0, :, 0]
            groups = np.array_split(
                starts, min(len(starts), 8 * n_rows * layout.segment.cells_per_row // COPY_BYTES + 1)
            )
            indexes = ((np.sort(group)[:, None] + np.arange(run_rows)).ravel() for group in groups)
            mixes = (batch.take(some[some < n_rows]) for some in indexes)
        for mix in mixes:
            for block in blocks_of(mix):
                yield mix, block, _shuffled_runs(block.stop - block.start, schedule, random)


def _shuffled_runs(n_rows: int, schedule: Schedule, random: np.random.Generator | None) -> Array:
    """(chains, count, 2) first rows and lengths. Some at the end are empty.

    A mini-batch takes one run from each of several equal stretches, so it is a fair mix even if the rows
    are sorted.
    """
    run_rows = schedule.run_rows if random else _UNSHUFFLED_RUN_ROWS
    per_step = -(-min(schedule.step_rows, n_rows) // run_rows)
    n_steps = target.round_up(-(-n_rows // (run_rows * per_step)), schedule.n_chains)
    order = np.arange(per_step * n_steps, dtype=np.int64)
    if random:
        order = random.permuted(order.reshape(per_step, n_steps), axis=1).T
    starts = order.reshape(schedule.n_chains, -1) * run_rows
    return np.stack([starts, (n_rows - starts).clip(0, run_rows)], axis=-1)
