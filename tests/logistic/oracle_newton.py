"""The oracle's Newton steps, which polish a fit until a dual point near it is tight."""

import time

import numpy as np

from tests.logistic.oracle_hessian import Hessian


def centred(objective, theta):
    """Shifted in every class alike to where the penalty is least, if that has a closed form."""
    if len(theta) == 2 or (objective.l1.any() and objective.l2.any()):
        return theta
    return theta - (np.sort(theta, axis=0)[len(theta) // 2] if objective.l1.any() else theta.mean(axis=0))


def newton_step(objective, theta, p, tolerance, deadline):
    """Lowers the quadratic model, keeping signs: a coefficient that reaches zero is left there."""
    o, hessian = objective, Hessian(objective, p, deadline)
    gradient = o.residuals(p) @ o.design + o.l2 * theta
    signs = np.where(theta, np.sign(theta), -np.sign(gradient)) * (o.l1 > 0)
    free = o.movable & ((theta != 0) | (o.l1 == 0))
    # Few enter at once, since more columns than rows would make the lasso's Hessian singular.
    excess = np.where(o.movable & ~free, np.abs(gradient) - o.l1, 0) / np.sqrt(hessian.diagonal + 1e-200)
    n_entering = min(excess.size, 10 + free.sum() // 4)
    free |= (excess > 0) & (excess >= np.partition(excess.ravel(), -n_entering)[-n_entering])
    gradient += o.l1 * signs
    step, slope = np.zeros(theta.shape), gradient
    for _ in range(50):
        move, here = hessian.solve(-slope, free, tolerance), theta + step
        crossing = signs * (here + move) < 0
        if not crossing.any():
            return step + move
        if (crossing & (here == 0)).any():
            free &= ~(crossing & (here == 0))
            continue
        first = (-here[crossing] / move[crossing]).min() * (1 + 1e-12)
        for length in np.geomspace(1, first, 5):
            stopped = signs * (here + length * move) < 0
            trial = np.where(stopped, -here, length * move)
            bend = hessian.times(trial)
            if np.vdot(trial, slope + bend / 2) < 0:
                break
        step, slope, free = np.where(stopped, -theta, step + trial), slope + bend, free & ~stopped
    return step


def search(objective, theta, value, step):
    """Halves a step until it gains, or doubles it while it does: rows being saturated make it too short."""
    for length in 0.5 ** np.arange(80):
        trial = objective.evaluate_upward(theta + length * step)
        if trial[0] <= value * (1 + 1e-13):
            break
    else:
        return theta, *objective.evaluate_upward(theta)
    while 1 <= length < 64:
        longer = objective.evaluate_upward(theta + 2 * length * step)
        if not longer[0] < trial[0] * (1 - 1e-13):
            break
        length, trial = 2 * length, longer
    return theta + length * step, *trial


def polish(objective, theta, n_steps, deadline):
    """Yields (theta, its objective, a floor under the optimum), ever closer to the optimum."""
    theta = centred(objective, theta)
    value, p = objective.evaluate_upward(theta)
    yield theta, value, objective.dual(p, theta)
    tolerance = 1e-3
    for _ in range(n_steps):
        if time.process_time() > deadline:
            return
        step = newton_step(objective, theta, p, tolerance, deadline)
        # Unlike those at theta + step, these probabilities meet the dual's constraints as well as the
        # linear system was solved, whatever the rounding of the scores.
        yield theta, value, objective.dual(p + objective.change(p, step), theta)
        before = value
        theta, value, p = search(objective, theta, value, step)
        theta = centred(objective, theta)
        yield theta, value, -np.inf
        tolerance = 1e-2 if value < before * (1 - 1e-6) else max(tolerance * 1e-2, 1e-9)
