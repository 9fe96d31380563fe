"""The epoch loop of mini-batch gradient ascent.

A *chain* is one sequence of steps. Several take their own shares of the rows from the same start, so that
threads can help. A *run* is some consecutive rows, and a batch is made of runs from all parts of the data.
"""

import math
from collections.abc import Callable
from functools import cache

from fastclf.kernels.gradients import gradient_adder, slopes_adder
from fastclf.kernels.products import add_product, fill
from fastclf.kernels.residuals import LOSS, TOTAL_WEIGHT, Labels
from fastclf.kernels.segment import GradientAreas, SegmentKernels, Span
from fastclf.machinery import target
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import Area, record
from fastclf.machinery.views import View, address_of, at, prefetch, reshaped, rows_of

# The cells of a chain's progress: what it has seen so far, and the rows in its present batch.
N_STEPS, SEEN_LOSS, SEEN_WEIGHT, IN_BATCH = range(4)
N_PROGRESS = 4
# A run of this length ends the batch, full or not.
CLOSING = -1


@record
class Rule:
    """Step t goes down the batch's mean gradient + pull + ridge theta, by rate / (1 + decay t)."""

    batch_rows: int
    rate: float
    decay: float
    ridge: float
    # Whether the mean is over the batch's own weight. If not, it is over its rows, and a short batch's
    # step is short too.
    is_plain: bool
    # The average of the steps starts at this one, and leans to recent steps if `recency` is above 1.
    average_from: float
    recency: float
    # Weights whose gradient is taken off each batch's, or none; and that of all rows there, (logits, 1 + d).
    anchor: View
    pull: View


@record
class Preconditioning:
    """A step is `scales` (M slopes), over theta flattened and cut into blocks of `size`.

    M is the identity, the only one of the `inverses` for each block, or each of them in turn. A step is cut
    where its squared length, in the metric that M inverts, would pass `longest_step`.
    """

    inverses: View
    size: int
    scales: View
    longest_step: float


@record
class Chains:
    """Each view has a part for each chain. A batch that is not yet full stays in `gradients` and `totals`."""

    n_chains: int
    iterates: View
    averages: View
    progress: View
    gradients: View
    totals: View


@record
class Ascent:
    source: View
    centre: View
    labels: Labels
    # (chains, count, 2): each run's first row and length.
    runs: View
    rule: Rule
    preconditioning: Preconditioning
    chains: Chains


@record
class AscentAreas:
    tiles: GradientAreas
    # The present theta, in the segment's layout.
    weights: Area
    slopes: Area
    steps: Area


def ascent_areas(
    tiles: GradientAreas, weights_shape: tuple[int, int], theta_size: int, block_size: int, itemsize: int
) -> AscentAreas:
    steps = theta_size // block_size, target.padded(block_size, itemsize)
    return AscentAreas(tiles=tiles, weights=weights_shape, slopes=(1, theta_size), steps=steps)


@inline
def _clear(view: View) -> None:
    for cell in range(view.rows * view.stride):
        view[cell] = 0.0


@routine
def _descend(theta: View, slopes: View, rate: float, preconditioning: Preconditioning, steps: View) -> None:
    """theta -= rate times the preconditioned slopes."""
    inverses, size, scales = preconditioning.inverses, preconditioning.size, preconditioning.scales
    n_blocks = theta.rows * theta.stride // size
    if inverses.rows:
        fill(steps, n_blocks, size, 0.0)
        height = n_blocks if inverses.rows == size else 1
        for block in range(0, n_blocks, height):
            blocks = reshaped(at(slopes, 0, block * size), height, size)
            add_product(at(steps, block, 0), blocks, at(inverses, block * size, 0), height, size, size, 0, 0)
    length, longest = 0.0, preconditioning.longest_step
    for block in range(n_blocks if longest < math.inf else 0):
        step = at(steps, block, 0) if inverses.rows else at(slopes, 0, block * size)
        for j in range(size):
            length += scales[block * size + j] * step[j] * slopes[block * size + j]
    if rate * rate * length > longest:
        rate = math.sqrt(longest / length)
    for block in range(n_blocks):
        step = at(steps, block, 0) if inverses.rows else at(slopes, 0, block * size)
        for j in range(size):
            theta[block * size + j] -= rate * scales[block * size + j] * step[j]


@cache
def _stepper(segment: SegmentKernels) -> Callable[[int, View, View, View, AscentAreas, Ascent], None]:
    add_slopes, lay_out = slopes_adder(segment), segment.lay_out

    @inline
    def take_step(
        chain: int, theta: View, gradient: View, totals: View, scratch: AscentAreas, given: Ascent
    ) -> None:
        """Step on the batch that has been added up, and bring the chain's average up to date."""
        rule, chains = given.rule, given.chains
        progress = part_of(chains.progress, chain, chains.n_chains)
        share = 1.0 if rule.is_plain else progress[IN_BATCH] / rule.batch_rows
        slopes = reshaped(scratch.slopes, theta.rows, theta.stride)
        for k in range(theta.rows):
            slopes[k, 0] = rule.pull[k, 0]
            for j in range(1, theta.stride):
                slopes[k, j] = rule.pull[k, j] + rule.ridge * theta[k, j]
        divisor = totals[TOTAL_WEIGHT] if rule.is_plain else share * rule.batch_rows
        add_slopes(slopes, gradient, totals, given.centre, 1.0 / divisor)
        _clear(gradient)

        rate = share * rule.rate / (1.0 + rule.decay * progress[N_STEPS])
        _descend(theta, scratch.slopes, rate, given.preconditioning, scratch.steps)
        lay_out(theta, given.centre, scratch.weights)

        average, later = (
            part_of(chains.averages, chain, chains.n_chains),
            max(0.0, progress[N_STEPS] - rule.average_from),
        )
        blend = share * rule.recency / (later + share * rule.recency)
        for cell in range(theta.rows * theta.stride):
            average[cell] = theta[cell] + (1.0 - blend) * (average[cell] - theta[cell])
        progress[N_STEPS] += share

    return take_step


@cache
def ascent_kernel(segment: SegmentKernels) -> Kernel[AscentAreas, Ascent]:
    add_gradient, take_step, lay_out = gradient_adder(segment), _stepper(segment), segment.lay_out

    @Kernel
    def ascend(task: int, scratch: AscentAreas, given: Ascent) -> None:
        """Take chain number `task` through its runs, a tile at a time, and step when a batch is full."""
        rule, chains, n_chains = given.rule, given.chains, given.chains.n_chains
        theta = rows_of(part_of(chains.iterates, task, n_chains), 0, rule.pull.rows)
        totals = rows_of(part_of(chains.totals, task, n_chains), 0, theta.rows)
        gradient, progress = (
            part_of(chains.gradients, task, n_chains),
            part_of(chains.progress, task, n_chains),
        )
        runs, tile_rows = part_of(given.runs, task, n_chains), scratch.tiles.scores.stride
        _clear(scratch.weights)
        lay_out(theta, given.centre, scratch.weights)
        for run in range(runs.rows):
            first, left = runs[run, 0], runs[run, 1]
            while left:
                n_rows = (
                    0 if left == CLOSING else min(left, tile_rows, rule.batch_rows - int(progress[IN_BATCH]))
                )
                if n_rows:
                    following = first + n_rows if n_rows < left else runs[min(run + 1, runs.rows - 1), 0]
                    prefetch(address_of(at(given.labels.codes, 0, following)))
                    span = Span(given.source, first, n_rows, following, given.centre)
                    add_gradient(
                        span, given.labels, scratch.weights, rule.anchor, scratch.tiles, gradient, totals
                    )
                    progress[IN_BATCH] += n_rows
                if left == CLOSING or progress[IN_BATCH] == rule.batch_rows:
                    if totals[TOTAL_WEIGHT] > 0.0:
                        take_step(task, theta, gradient, totals, scratch, given)
                    progress[SEEN_LOSS] += totals[LOSS]
                    progress[SEEN_WEIGHT] += totals[TOTAL_WEIGHT]
                    progress[IN_BATCH] = 0.0
                    _clear(totals)
                first, left = first + n_rows, max(0, left - n_rows)

    return ascend
