"""One epoch of mini-batch steps: the order of the rows, and launching the kernel on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf.kernels import ascent, residuals
from fastclf.logistic.objective import Objective, Point
from fastclf.logistic.preconditioners import Preconditioner
from fastclf.machinery import target
from fastclf.machinery.launch import scratch
from fastclf.machinery.parts import zeroed_parts
from fastclf.machinery.threads import CALL_WORK
from fastclf.rows.base import COPY_BYTES, Array, Block
from fastclf.rows.labelled import Batch

# What a step costs for each coefficient, in flops, before any preconditioning.
UPDATE_WORK = 100


class Schedule(NamedTuple):
    """`fastclf.kernels.ascent` explains the rate and the averaging.

    Each of `n_chains` takes its own share of the batches from the same start, and their ends are averaged.
    That is what lets an epoch use several threads. Rows are shuffled `run_rows` at a time, so that memory
    is still read in order.
    """

    batch_rows: int
    run_rows: int
    rate: float
    n_chains: int = 1
    decay: float = 0.0
    steps_before: float = 0.0
    average_from: float = np.inf
    recency: float = 1.0
    longest_step: float = np.inf
    # The plain rule divides a batch's gradient by its own weight. Dividing by the average is unbiased.
    is_plain: bool = False


class Epoch(NamedTuple):
    iterate: Array
    average: Array
    n_steps: float
    # The mean loss of the rows, each as it stood when its batch came up.
    mean_loss: float


def run_epoch(
    objective: Objective,
    schedule: Schedule,
    random: np.random.Generator | None,
    theta: Array,
    *,
    average: Array | None = None,
    preconditioner: Preconditioner | None = None,
    anchor: Point | None = None,
    n_rows: float | None = None,
) -> Epoch:
    """Update on every row once, in order if `random` is None.

    `n_rows` is the weight that the penalty is set against.

    With an `anchor`, each step follows the batch's gradient less the same batch's at the anchor, plus
    that of all rows there. That has the same mean, and a variance that vanishes near the anchor (SVRG).
    """
    layout, n_chains, n_rows = objective.layout, schedule.n_chains, n_rows or objective.n_rows
    ridge, pull, anchored = objective.l2 / n_rows, np.zeros_like(theta), np.empty((0, 0), layout.real)
    if anchor:
        pull, anchored = anchor.gradient / n_rows, layout.weights(anchor.theta)
        pull[:, 1:] -= ridge * anchor.theta[:, 1:]
    inverses, size, scales = _matrices(objective, preconditioner)
    divisor = 0 if schedule.is_plain else schedule.batch_rows
    settings = np.array(
        [
            schedule.rate,
            schedule.decay,
            schedule.average_from,
            schedule.recency,
            divisor,
            ridge,
            schedule.longest_step,
        ],
        np.float64,
    )

    shapes = theta.shape, theta.shape, (1, 4), layout.gradient_shape(), (len(theta), residuals.N_TALLIES)
    all_iterates, all_averages, all_progress, *_ = chains = [
        zeroed_parts(n_chains, *shape) for shape in shapes
    ]
    iterates, averages = all_iterates[:, : len(theta)], all_averages[:, : len(theta)]
    progress = all_progress[:, 0]
    iterates[:], averages[:] = theta, theta if average is None else average
    progress[:, ascent.N_STEPS] = schedule.steps_before
    steps = theta.size // size, target.padded(size, layout.itemsize)
    areas = scratch(layout.real, *layout.areas(), layout.weights(theta).shape, (1, theta.size), steps)
    kernel = ascent.ascent_kernel(layout.is_sparse)
    rule = schedule.batch_rows, settings, anchored, pull, inverses, size, scales
    model = *rule, n_chains, *chains

    for batch, block, runs in _pieces(objective, schedule, random):
        step_work = theta.size * (UPDATE_WORK + 2 * size * bool(len(inverses)))
        row_work = layout.row_work + step_work / schedule.batch_rows
        run_work = row_work * (32 + runs[:, :, 1].max()) * n_chains
        span = slice(block.start, block.stop)
        labels = batch.codes[span], batch.weights[span], layout.lookup(batch)
        given = block.source, layout.functions(batch), *labels, layout.padded_centre
        most_runs = int(CALL_WORK // run_work) + 1
        for start in range(0, runs.shape[1], most_runs):
            some = np.ascontiguousarray(runs[:, start : start + most_runs])
            kernel.run(n_chains, run_work * some.shape[1], layout.n_jobs, areas, *given, some, *model)
    # A run of length -1 makes each chain step on its last batch, full or not.
    closing = np.tile(np.array([0, -1], np.int64), (n_chains, 1, 1))
    kernel.run(n_chains, 0, 1, areas, *given, closing, *model)

    n_steps, loss, weight, _ = progress.mean(axis=0)
    return Epoch(iterates.mean(axis=0), averages.mean(axis=0), n_steps, loss / (weight or 1))


def _matrices(objective: Objective, preconditioner: Preconditioner | None) -> tuple[Array, int, Array]:
    """As the kernel takes them, for gradients that are means and not sums."""
    real, (n_lines, size) = objective.layout.real, objective.shape
    if preconditioner is None:
        return np.empty((0, 0, 0), real), size, np.tile(objective.is_free.astype(np.float64), n_lines)
    given = preconditioner.inverses()
    count, size, _ = given.shape
    inverses = np.zeros((count, size, target.padded(size, objective.layout.itemsize)), real)
    inverses[:, :, :size] = preconditioner.n_rows * given
    return inverses, size, preconditioner.scales.ravel() * (1 if count else preconditioner.n_rows)


def _pieces(
    objective: Objective, schedule: Schedule, random: np.random.Generator | None
) -> Iterator[tuple[Batch, Block, Array]]:
    """Blocks of rows, each with the runs in which the chains are to take it."""
    real, run_rows = objective.layout.real, schedule.run_rows
    for batch in objective.data.mixed(random):
        n_rows = batch.rows.n_rows
        parts = iter([batch])
        if random and next(batch.rows.blocks(real, n_rows)).stop < n_rows:
            # Runs are drawn from one block at a time, so copy them into blocks that are each a fair mix.
            starts = _shuffled_runs(n_rows, schedule._replace(n_chains=1), random)[0, :, 0]
            groups = np.array_split(
                starts, min(len(starts), 8 * n_rows * batch.rows.n_columns // COPY_BYTES + 1)
            )
            indexes = ((np.sort(group)[:, None] + np.arange(run_rows)).ravel() for group in groups)
            parts = (batch.take(some[some < n_rows]) for some in indexes)
        for part in parts:
            for block in part.rows.blocks(real, n_rows):
                yield part, block, _shuffled_runs(block.stop - block.start, schedule, random)


def _shuffled_runs(n_rows: int, schedule: Schedule, random: np.random.Generator | None) -> Array:
    """(chains, count, 2) first rows and lengths. Some at the end are empty.

    A batch takes one run from each of several equal stretches, so it is a fair mix even if the rows
    are sorted.
    """
    run_rows = schedule.run_rows if random else 4096
    per_batch = -(-schedule.batch_rows // run_rows)
    n_batches = target.round_up(-(-n_rows // (run_rows * per_batch)), schedule.n_chains)
    order = np.arange(per_batch * n_batches, dtype=np.int64)
    if random:
        order = random.permuted(order.reshape(per_batch, n_batches), axis=1).T
    starts = order.reshape(schedule.n_chains, -1) * run_rows
    return np.stack([starts, (n_rows - starts).clip(0, run_rows)], axis=-1)
