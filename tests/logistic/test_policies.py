"""Each of the solver's judgements by itself, against its equations."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from fastclf.kernels.lasso import Lasso, SupportSolve, solve_on_support
from fastclf.kernels.logistic import CROSSED, DIAGONAL, NO_HESSIAN, POOLED
from fastclf.logistic import line_search, stopping
from fastclf.logistic.conjugate import conjugate_gradients
from fastclf.logistic.curvature import drift
from fastclf.logistic.line_search import Trial
from fastclf.logistic.passes import Request
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import Effort, first_plan, next_plan, plan_for
from fastclf.logistic.preconditioners import floor_of, preconditioner_of, summing_to_zero
from fastclf.logistic.quasi_newton import QuasiNewton
from fastclf.machinery import fortran
from fastclf.machinery.records import NO_SCRATCH
from tests import datasets, reference
from tests.kernels.test_factors import definite
from tests.logistic.test_far_cells import coded
from tests.logistic.test_passes import prepared_in

RIDGE = Penalty(1.0, 0.0)


def prepared(rows=200, columns=4, classes=3):
    return prepared_in(np.float64, *datasets.correlated(rows, columns, classes))


@pytest.mark.parametrize("n_steps", [1, 3, 25])
def test_quasi_newton_steps_are_the_bfgs_update_of_the_latest(n_steps):
    data, random = prepared(), np.random.default_rng(0)
    point, scales = data.evaluate(data.start(), RIDGE), random.uniform(1, 2, data.shape)
    method, moves = (
        QuasiNewton(data, RIDGE, lambda slopes: slopes * scales, True),
        random.standard_normal((n_steps, 15)),
    )
    changes, origin = moves @ definite(1, 15)[0], point._replace(theta=0, gradient=0)
    for move, change in zip(moves, changes, strict=True):
        method.learn(origin, point._replace(theta=move, gradient=change))
    inverse = np.diag(scales.ravel())
    inverse *= moves[-1] @ changes[-1] / (changes[-1] @ inverse @ changes[-1])
    for move, change in list(zip(moves, changes, strict=True))[-len(method._moves) :]:
        turn = np.eye(15) - np.outer(change, move) / (move @ change)
        inverse = turn.T @ inverse @ turn + np.outer(move, move) / (move @ change)
    assert_allclose(method.step(point, 0, 0).move.ravel(), -inverse @ point.gradient.ravel(), rtol=1e-9)


def test_conjugate_gradients_solve_in_as_many_steps_as_there_are_unknowns():
    matrix, slopes = definite(1, 6)[0], np.arange(6.0)
    iterates = conjugate_gradients(
        lambda vector: matrix @ vector, lambda vector: vector / matrix.diagonal(), slopes
    )
    last = [next(iterates) for _ in range(6)][-1]
    assert_allclose(last.move, -np.linalg.solve(matrix, slopes))
    assert last.gain == pytest.approx(-slopes @ last.move / 2)


def test_the_whole_preconditioner_gives_newtons_step():
    data = prepared()
    point, floor = data.evaluate(data.start(), RIDGE, Request(CROSSED)), floor_of(data, RIDGE, 0.0)
    move = summing_to_zero(preconditioner_of(data, point.curvature, floor, data.is_free))(point.gradient)
    hessian = point.curvature.sums[0] + np.diag(np.tile(floor, 3))
    assert_allclose(hessian @ move.ravel(), point.gradient.ravel(), atol=1e-9)


def test_the_diagonal_preconditioner_is_exact_for_one_column_wherever_the_centre_is():
    data = prepared(columns=1, classes=2).centred_at(np.array([50.0]))
    diagonal, whole = (
        preconditioner_of(
            data,
            data.evaluate(data.start(), RIDGE, Request(kind)).curvature,
            floor_of(data, RIDGE, 0),
            data.is_free,
        )
        for kind in (DIAGONAL, POOLED)
    )
    assert_allclose(diagonal(np.array([[1.0, 2.0]])), whole(np.array([[1.0, 2.0]])), rtol=1e-7)


@pytest.mark.parametrize("rank", [12, 5])
def test_a_solve_on_the_support_ends_at_the_least_of_a_face(rank):
    random = np.random.default_rng(rank)
    root, theta, slopes = random.standard_normal((12, rank)), *random.standard_normal((2, 12))
    hessian, signs, start, given_slopes = (
        root @ root.T + 1e-9 * np.eye(12),
        np.sign(theta),
        theta.copy(),
        slopes.copy(),
    )
    lasso = Lasso(hessian=hessian, penalties=np.full(12, 2.0), theta=theta, slopes=slopes)
    given = SupportSolve(
        lasso=lasso, routines=fortran.addresses(), support=np.arange(12), memory=np.empty((15, 12))
    )
    solve_on_support.run(NO_SCRATCH, given)
    assert 0 < np.count_nonzero(theta) < 12
    assert (theta * signs >= 0).all()
    assert_allclose(slopes, given_slopes + hessian @ (theta - start), atol=1e-9)
    assert_allclose((slopes + 2 * signs)[theta != 0], 0, atol=1e-5)


SHAPES = {
    "a parabola": (lambda t: 1 + (t - 0.01) ** 2, lambda t: 2 * (t - 0.01), 4),
    "a wall": (
        lambda t: 2 - t + np.logaddexp(0, 1e9 * (t - 0.3)),
        lambda t: -1 + 5e8 * (1 + math.tanh(5e8 * (t - 0.3))),
        12,
    ),
    "an overflow": (lambda t: 1 + (t - 1e-4) ** 2 if t < 0.1 else math.nan, lambda t: 2 * (t - 1e-4), 4),
    "rounding": (lambda t: 1.0, lambda t: 1e-20 * (t - 0.4), 3),
}


@pytest.mark.parametrize("shape", list(SHAPES))
def test_the_line_search_uses_up_the_slope_in_few_tries(shape):
    (value, slope, most_tries), tried = SHAPES[shape], []

    def try_length(length):
        tried.append(length)
        return Trial(length, value(length), slope(length))

    found = line_search.search(try_length, Trial(0, value(0), slope(0)), 1.0, True)
    assert found.value <= value(0)
    assert found.slope > 0.9 * slope(0)
    assert len(tried) <= most_tries


def test_the_line_search_doubles_along_a_loss_that_only_dies_away():
    found = line_search.search(
        lambda t: Trial(t, 1 + math.exp(-t), -math.exp(-t)), Trial(0, 2, -1), 1.0, True
    )
    assert found.length == 16


def test_damping_would_have_made_the_step_as_short_as_it_was_cut():
    assert 2.0 / (2.0 + line_search.next_damping(0.0, 0.01, 2.0, 0)) == pytest.approx(0.01)
    assert line_search.next_damping(1.0, 1.0, 2.0, 5) == 0


@pytest.mark.parametrize("penalty", [Penalty(5.0, 0.0), Penalty(2.0, 3.0), Penalty(0.0, 3.0)])
def test_the_proven_gap_is_no_less_than_the_true_one(penalty):
    data = prepared(classes=2)
    best = minimize(
        lambda theta: data.evaluate(theta[None], penalty).value, np.zeros(5), method="Powell", tol=1e-10
    )
    for theta in best.x + np.random.default_rng(0).normal(0, 0.05, (20, 5)):
        point = data.evaluate(theta[None], penalty)
        assert stopping.proven_gap(data, penalty, point) >= 1 - best.fun / point.value


def test_a_steady_rate_gives_the_sum_of_the_gaps_to_come():
    assert stopping.expected_gap([8.0, 4.0, 2.0]) == pytest.approx(4)
    assert stopping.steps_left([8.0, 4.0, 2.0], 0.25) == pytest.approx(3)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@np.errstate(all="ignore")
def test_rows_that_are_becoming_certain_are_seen_to_hide_a_gap_in_any_unit(unit):
    X, y = coded(1e8)
    is_coded = X[:, 0] == 1e8
    others, intercept = reference.logistic_optimum(X[~is_coded, 1:], y[~is_coded], C=np.inf)
    data, none = prepared_in(np.float64, X * unit, y), Penalty(0.0, 0.0)
    coef = np.column_stack([[25 / 1e8], others]) / unit
    point = data.evaluate(data.theta_of(coef, intercept), none, Request(DIAGONAL))
    data = data.centred_at(data.layout.centre + drift(point.curvature))
    point = data.evaluate(data.theta_of(coef, intercept), none, Request(DIAGONAL))
    hidden = stopping.hidden_gaps(data, none, point, point.curvature)[0]
    assert hidden[1] > 1
    assert np.delete(hidden, 1).max() < 1e-8


def test_a_better_hessian_is_bought_once_making_do_has_cost_as_much():
    data = prepared(2000, 1000, 2)
    simple, whole = first_plan(data, RIDGE, data.curvature_at_start()), plan_for(data, POOLED)
    assert simple.kind == NO_HESSIAN
    bought = [
        next_plan(data, RIDGE, simple, Effort(spent * whole.cost, 1, ahead * whole.cost), 0.0, False)
        for spent, ahead in [(0.9, 100), (1.1, 1), (1.1, 100)]
    ]
    assert bought == [None, None, whole]
