"""The epoch loop of mini-batch gradient ascent.

It ascends the log-likelihood by descending the loss, and every gradient here is that of the loss.

A *chain* is one sequence of steps. Several take their own shares of the rows from the same start, so that
threads can help. A *run* is some consecutive rows, and a mini-batch has runs from all over the data.
"""

import math
from collections.abc import Callable
from functools import cache

from fastclf.kernels.gradients import gradient_adder, slopes_adder
from fastclf.kernels.products import add_product, clear, fill
from fastclf.kernels.residuals import LOSS, TOTAL_WEIGHT, Labels
from fastclf.kernels.segment import GradientAreas, SegmentKernels, Span
from fastclf.machinery import target
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import Area, record
from fastclf.machinery.views import View, address_of, at, prefetch, reshaped, rows_of

# The cells of a chain's progress: what it has seen so far, and the rows in its present mini-batch.
N_STEPS, SEEN_LOSS, SEEN_WEIGHT, IN_STEP = range(4)
N_PROGRESS = 4
# A run of this length ends the mini-batch, full or not.
CLOSING = -1


@record
class Rule:
    """Step t goes down the mini-batch's mean gradient + pull + ridge theta, by rate / (1 + decay t)."""

    step_rows: int
    rate: float
    decay: float
    ridge: View
    # Whether the mean is over the mini-batch's own weight. If not, it is over its rows, and a short one's
    # step is short too.
    is_plain: bool
    # The average of the steps starts at this one, and leans to recent steps if `recency` is above 1.
    average_from: float
    recency: float
    # Weights whose gradient is taken off each mini-batch's, or none; and the slopes of all rows there.
    anchor: View
    pull: View


@record
class Preconditioning:
    """A step is `scales` (M slopes), over theta flattened and cut into pieces of `size`.

    M is the identity, the only one of the `inverses` for each piece, or each of them in turn. A step is cut
    where its squared length, in the metric that M inverts, would pass `longest_step`.
    """

    inverses: View
    size: int
    scales: View
    longest_step: float


@record
class Chains:
    """Each view has a part for each chain. An unfinished mini-batch stays in `gradients` and `totals`."""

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
    places: View
    labels: Labels
    # (chains, count, 2): each run's first row and length.
    runs: View
    rule: Rule
    preconditioning: Preconditioning
    chains: Chains


@record
class AscentAreas:
    gradient_areas: GradientAreas
    # The present theta, in the segment's layout.
    weights: Area
    slopes: Area
    steps: Area


def ascent_areas(
    gradient_areas: GradientAreas,
    weights_shape: tuple[int, int],
    theta_size: int,
    piece_size: int,
    itemsize: int,
) -> AscentAreas:
    steps = theta_size // piece_size, target.padded(piece_size, itemsize)
    return AscentAreas(
        gradient_areas=gradient_areas, weights=weights_shape, slopes=(1, theta_size), steps=steps
    )


@routine
def _descend(theta: View, slopes: View, rate: float, preconditioning: Preconditioning, steps: View) -> None:
    """theta -= rate times the preconditioned slopes."""
    inverses, size, scales = preconditioning.inverses, preconditioning.size, preconditioning.scales
    n_pieces = theta.rows * theta.stride // size
    if inverses.rows:
        fill(steps, n_pieces, size, 0.0)
        height = n_pieces if inverses.rows == size else 1
        for piece in range(0, n_pieces, height):
            pieces = reshaped(at(slopes, 0, piece * size), height, size)
            add_product(at(steps, piece, 0), pieces, at(inverses, piece * size, 0), height, size, size, 0, 0)
    length, longest = 0.0, preconditioning.longest_step
    for piece in range(n_pieces if longest < math.inf else 0):
        step = at(steps, piece, 0) if inverses.rows else at(slopes, 0, piece * size)
        for j in range(size):
            length += scales[piece * size + j] * step[j] * slopes[piece * size + j]
    if rate * rate * length > longest:
        rate = math.sqrt(longest / length)
    for piece in range(n_pieces):
        step = at(steps, piece, 0) if inverses.rows else at(slopes, 0, piece * size)
        for j in range(size):
            theta[piece * size + j] -= rate * scales[piece * size + j] * step[j]


@cache
def _stepper(segment: SegmentKernels) -> Callable[[int, View, View, View, AscentAreas, Ascent], None]:
    add_slopes, lay_out = slopes_adder(segment), segment.lay_out

    @inline
    def take_step(
        chain: int, theta: View, gradient: View, totals: View, scratch: AscentAreas, given: Ascent
    ) -> None:
        """Step on the mini-batch that has been added up, and bring the chain's average up to date."""
        rule, chains = given.rule, given.chains
        progress = part_of(chains.progress, chain, chains.n_chains)
        share = 1.0 if rule.is_plain else progress[IN_STEP] / rule.step_rows
        slopes = reshaped(scratch.slopes, theta.rows, theta.stride)
        for k in range(theta.rows):
            slopes[k, 0] = rule.pull[k, 0]
            for j in range(1, theta.stride):
                slopes[k, j] = rule.pull[k, j] + rule.ridge[j - 1] * theta[k, j]
        divisor = totals[TOTAL_WEIGHT] if rule.is_plain else share * rule.step_rows
        add_slopes(slopes, gradient, totals, given.centre, given.places, 1.0 / divisor)
        clear(gradient)

        rate = share * rule.rate / (1.0 + rule.decay * progress[N_STEPS])
        _descend(theta, scratch.slopes, rate, given.preconditioning, scratch.steps)
        lay_out(theta, given.centre, given.places, scratch.weights)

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
        """Take chain number `task` through its runs, a tile at a time, and step when a mini-batch is full."""
        rule, chains, n_chains = given.rule, given.chains, given.chains.n_chains
        theta = rows_of(part_of(chains.iterates, task, n_chains), 0, rule.pull.rows)
        totals = rows_of(part_of(chains.totals, task, n_chains), 0, theta.rows)
        gradient, progress = (
            part_of(chains.gradients, task, n_chains),
            part_of(chains.progress, task, n_chains),
        )
        runs, tile_rows = part_of(given.runs, task, n_chains), scratch.gradient_areas.scores.stride
        clear(scratch.weights)
        lay_out(theta, given.centre, given.places, scratch.weights)
        for run in range(runs.rows):
            first, left = runs[run, 0], runs[run, 1]
            while left:
                n_rows = (
                    0 if left == CLOSING else min(left, tile_rows, rule.step_rows - int(progress[IN_STEP]))
                )
                if n_rows:
                    following = first + n_rows if n_rows < left else runs[min(run + 1, runs.rows - 1), 0]
                    prefetch(address_of(at(given.labels.codes, 0, following)))
                    span = Span(given.source, first, n_rows, following, given.centre)
                    add_gradient(
                        span,
                        given.labels,
                        scratch.weights,
                        rule.anchor,
                        scratch.gradient_areas,
                        gradient,
                        totals,
                    )
                    progress[IN_STEP] += n_rows
                if left == CLOSING or progress[IN_STEP] == rule.step_rows:
                    if totals[TOTAL_WEIGHT] > 0.0:
                        take_step(task, theta, gradient, totals, scratch, given)
                    progress[SEEN_LOSS] += totals[LOSS]
                    progress[SEEN_WEIGHT] += totals[TOTAL_WEIGHT]
                    progress[IN_STEP] = 0.0
                    clear(totals)
                first, left = first + n_rows, max(0, left - n_rows)

    return ascend
