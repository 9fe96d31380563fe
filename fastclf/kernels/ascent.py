"""The epoch loop of mini-batch gradient ascent."""

import math
from collections.abc import Callable
from functools import cache

from fastclf.kernels.gradients import FACTS, N_AREAS, add_dense_gradient, add_slopes, add_sparse_gradient
from fastclf.kernels.products import add_product, fill
from fastclf.kernels.residuals import LOSS, N_TALLIES, TOTAL_WEIGHT, read_labels
from fastclf.machinery.compiling import routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.views import View, address_of, at, lines_of, prefetch, reshaped

WEIGHTS, SLOPES, STEPS = range(N_AREAS, N_AREAS + 3)
# The settings. Step t has the rate RATE / (1 + DECAY t). The average starts at step AVERAGE_FROM, and
# leans to recent steps if RECENCY is above 1. A DIVISOR of 0 stands for the batch's own weight.
RATE, DECAY, AVERAGE_FROM, RECENCY, DIVISOR, RIDGE, LONGEST_STEP = range(7)
# What a chain has seen so far, and the rows in its present batch.
N_STEPS, SEEN_LOSS, SEEN_WEIGHT, IN_BATCH = range(4)


@routine
def _publish(theta: View, centre: View, is_sparse: bool, weights: View) -> None:
    for k in range(theta.rows):
        if is_sparse:
            shift = 0.0
            for j in range(1, theta.stride):
                weights[j, k] = theta[k, j]
                shift += theta[k, j] * centre[j - 1]
            weights[0, k] = theta[k, 0] - shift
        else:
            for j in range(theta.stride):
                weights[k, j] = theta[k, j]


@routine
def _collect(
    gradient: View,
    tallies: View,
    centre: View,
    is_sparse: bool,
    scale: float,
    theta: View,
    pull: View,
    ridge: float,
    slopes: View,
) -> None:
    """slopes = scale (the batch's gradient) + pull + ridge theta, flat, and clear the gradient."""
    lines = reshaped(slopes, theta.rows, theta.stride)
    for k in range(theta.rows):
        lines[k, 0] = pull[k, 0]
        for j in range(1, theta.stride):
            lines[k, j] = pull[k, j] + ridge * theta[k, j]
    add_slopes(lines, gradient, tallies, centre, is_sparse, scale)
    for cell in range(gradient.rows * gradient.stride):
        gradient[cell] = 0.0


@routine
def _descend(
    theta: View,
    slopes: View,
    inverses: View,
    size: int,
    scales: View,
    rate: float,
    longest: float,
    steps: View,
) -> None:
    """theta -= rate scales (M slopes).

    M is the identity, one of `inverses` repeated, or all of them in turn. The rate is cut where the step's
    squared length, in the metric that M inverts, would pass `longest`.
    """
    n_segments = theta.rows * theta.stride // size
    if inverses.rows:
        fill(steps, n_segments, size, 0.0)
        height = n_segments if inverses.rows == size else 1
        for segment in range(0, n_segments, height):
            parts = reshaped(at(slopes, 0, segment * size), height, size)
            add_product(
                at(steps, segment, 0), parts, at(inverses, segment * size, 0), height, size, size, 0, 0
            )
    length = 0.0
    for segment in range(n_segments if longest < math.inf else 0):
        step = at(steps, segment, 0) if inverses.rows else at(slopes, 0, segment * size)
        for j in range(size):
            length += scales[segment * size + j] * step[j] * slopes[segment * size + j]
    if rate * rate * length > longest:
        rate = math.sqrt(longest / length)
    for segment in range(n_segments):
        step = at(steps, segment, 0) if inverses.rows else at(slopes, 0, segment * size)
        for j in range(size):
            theta[segment * size + j] -= rate * scales[segment * size + j] * step[j]


@cache
def ascent_kernel(is_sparse: bool) -> Kernel:
    add_gradient: Callable[..., None] = add_sparse_gradient if is_sparse else add_dense_gradient

    @Kernel
    def ascend(
        task: int,
        scratch: tuple[View, ...],
        source: View,
        functions: View,
        codes: View,
        row_weights: View,
        lookup: View,
        centre: View,
        runs: View,
        batch_rows: int,
        settings: View,
        anchor: View,
        pull: View,
        inverses: View,
        size: int,
        scales: View,
        n_chains: int,
        iterates: View,
        averages: View,
        progress: View,
        gradients: View,
        tallies: View,
    ) -> None:
        """Take chain number `task` through its runs (chains, count, 2), each a first row and a length.

        After every `batch_rows` rows it steps down the batch's gradient, less that at `anchor`, plus `pull`
        and the penalty's. iterates and averages are (chains, lines, 1 + d). A batch that is not yet full
        stays in gradients and tallies, and a run of length -1 ends it.
        """
        n_lines, facts, count, weights = pull.rows, scratch[FACTS], runs.rows // n_chains, scratch[WEIGHTS]
        theta = lines_of(part_of(iterates, task, n_chains), 0, n_lines)
        average = part_of(averages, task, n_chains)
        gradient = lines_of(part_of(gradients, task, n_chains), 0, pull.stride - 1 if is_sparse else n_lines)
        tallies, seen = part_of(tallies, task, n_chains), part_of(progress, task, n_chains)
        runs = part_of(runs, task, n_chains)
        fill(weights, 1, weights.rows * weights.stride, 0.0)
        _publish(theta, centre, is_sparse, weights)
        for run in range(count):
            first, left = runs[run, 0], runs[run, 1]
            while left:
                n_rows = max(0, min(left, facts.stride, batch_rows - int(seen[IN_BATCH])))
                if n_rows:
                    following = first + n_rows if n_rows < left else runs[min(run + 1, count - 1), 0]
                    prefetch(address_of(at(codes, 0, following)))
                    read_labels(codes, row_weights, lookup, first, n_rows, facts)
                    add_gradient(
                        source,
                        functions,
                        first,
                        n_rows,
                        following,
                        centre,
                        weights,
                        anchor,
                        scratch[:N_AREAS],
                        gradient,
                        tallies,
                    )
                first, left = first + n_rows, max(0, left - n_rows)
                seen[IN_BATCH] += n_rows
                if n_rows and seen[IN_BATCH] < batch_rows:
                    continue
                if tallies[TOTAL_WEIGHT] > 0.0:
                    # A short batch takes a short step, unless the rule says that every batch is a mean.
                    share = seen[IN_BATCH] / batch_rows if settings[DIVISOR] else 1.0
                    scale = 1.0 / (share * settings[DIVISOR] if settings[DIVISOR] else tallies[TOTAL_WEIGHT])
                    _collect(
                        gradient,
                        tallies,
                        centre,
                        is_sparse,
                        scale,
                        theta,
                        pull,
                        settings[RIDGE],
                        scratch[SLOPES],
                    )
                    rate = share * settings[RATE] / (1.0 + settings[DECAY] * seen[N_STEPS])
                    _descend(
                        theta,
                        scratch[SLOPES],
                        inverses,
                        size,
                        scales,
                        rate,
                        settings[LONGEST_STEP],
                        scratch[STEPS],
                    )
                    _publish(theta, centre, is_sparse, weights)
                    later = max(0.0, seen[N_STEPS] - settings[AVERAGE_FROM])
                    blend = share * settings[RECENCY] / (later + share * settings[RECENCY])
                    for cell in range(n_lines * theta.stride):
                        average[cell] = theta[cell] + (1.0 - blend) * (average[cell] - theta[cell])
                    seen[N_STEPS] += share
                seen[SEEN_LOSS] += tallies[LOSS]
                seen[SEEN_WEIGHT] += tallies[TOTAL_WEIGHT]
                seen[IN_BATCH] = 0.0
                for cell in range(n_lines * N_TALLIES):
                    tallies[cell] = 0.0

    return ascend
