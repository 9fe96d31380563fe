"""The two jobs: the path of all rows, and the search for the penalty that does best on held-out ones."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.folds import Split
from fastclf.logistic.exact import Fit
from fastclf.logistic.features import scoring_centre
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.problem import Problem
from fastclf.logistic.solution import Limits, Outcome
from fastclf.logistic.state import LogisticState, with_impossible_classes
from fastclf.logistic.tuned import Tuned
from fastclf.rows.labelled import Dataset
from fastclf.tuning.fits import Fits
from fastclf.tuning.grid import AutoGrid, Range, ranges_of
from fastclf.tuning.judging import BRIER, LOG_LOSS, Judge
from fastclf.tuning.training import Candidate, CertainSet, Model, TrainingSet

# Given a split's number and its model, the score of its held-out rows.
Scorer = Callable[[int, LogisticState], float]
# Told of each candidate and its mean score.
Progress = Callable[[Candidate, float], None]
# After the likely end of a grid, files are read for this many more Cs at a time.
_LATER_STEPS = 9
# Shares of the tolerance, which by default leave under 1e-5 in a score. The squared slope goes as the
# coefficients for each row, and is kept between these by the penalty.
_AMPLE_ROWS, _LEAST_SHARE, _MOST_SHARE = 100, 1e-3, 0.05


class Task(NamedTuple):
    """`Cs` is None for those that suit the data."""

    name: str
    problem: Problem
    fills_holes: bool
    limits: Limits
    Cs: Array | None
    l1_ratios: Sequence[float]

    def ranges(self, fits: Fits) -> list[Range]:
        return ranges_of(fits.whole.data, fits.whole.penalty(Candidate(1, 0)).scales, self.l1_ratios)


@serial_blas
@np.errstate(all="ignore")
def fit_path(data: Dataset, task: Task) -> tuple[Array, list[Model]]:
    fits = Fits(data, [], task.problem, task.fills_holes)
    Cs = task.ranges(fits)[0].for_a_path() if task.Cs is None else task.Cs
    ascending, places = np.unique(Cs, return_inverse=True)
    (models,) = fits.of(ascending.tolist(), task.l1_ratios, task.limits)
    for at, model in enumerate(models):
        coef, intercept = with_impossible_classes(
            model.coef, model.intercept, fits.whole.classes, fits.whole.statistics.labels
        )
        models[at] = model._replace(coef=coef, intercept=intercept)
    return Cs, [models[place] for place in places]


class Searched(NamedTuple):
    fit: Fit
    tuned: Tuned
    outcomes: Counter[Outcome]


class _Step(NamedTuple):
    """Of one C. Arrays start (splits, ratios), and `scores` is the log-probability's and the scoring's."""

    scores: Array
    n_steps: Array
    paths: Array
    outcomes: list[Outcome]


@serial_blas
@np.errstate(all="ignore")
def search(
    data: Dataset, cv: int | Sequence[Split], task: Task, scoring: str | Scorer, progress: Progress | None
) -> Searched:
    fits = Fits(data, cv, task.problem, task.fills_holes)
    judge = Judge(fits.shared, fits.splits, scoring if isinstance(scoring, str) else LOG_LOSS)
    if task.Cs is None:
        grid = AutoGrid(task.ranges(fits))
        Cs, steps = grid.Cs, list[_Step]()
    else:
        grid, Cs, steps = None, np.unique(task.Cs), []
    while len(steps) < len(Cs):
        if fits.follows:
            # Scoring many at once reads the rows less often, unless someone is waiting for each score.
            count = 1 if grid or progress else len(Cs)
        else:
            count = len(Cs) if not grid else _LATER_STEPS if steps else grid.n_likely
        for step in _steps(fits, judge, Cs[len(steps) :][:count].tolist(), task, scoring):
            if progress:
                for ratio, score in zip(task.l1_ratios, step.scores[1].mean(axis=0), strict=True):
                    progress(Candidate(float(Cs[len(steps)]), ratio), score)
            steps.append(step)
            if grid and grid.has_ended(np.stack([each.scores.mean(axis=1) for each in steps], axis=-1)):
                Cs = Cs[: len(steps)]
                break

    outcomes = Counter(outcome for step in steps for outcome in step.outcomes)
    if task.Cs is not None:
        Cs, steps = task.Cs, [steps[place] for place in Cs.searchsorted(task.Cs)]
    by_step = [(step.scores[1], step.n_steps, step.paths) for step in steps]
    scores, n_steps, paths = (np.stack(each, axis=2) for each in zip(*by_step, strict=True))
    tuned = Tuned(Cs, np.array(task.l1_ratios), scores, n_steps, paths)
    if np.isnan(scores.mean(axis=0)).all():
        raise ValueError(
            f"the scorer gave NaN for split {np.isnan(scores).sum(axis=(1, 2)).argmax()} of cv, so no "
            "candidate has a mean score; use splits that hold out every class, or another scoring"
        )
    near = tuned.paths[:, *tuned.best()].mean(axis=0)
    return Searched(
        fits.whole.refit(task.name, Candidate(**tuned.chosen()), near, task.limits), tuned, outcomes
    )


def _steps(fits: Fits, judge: Judge, Cs: list[float], task: Task, scoring: str | Scorer) -> list[_Step]:
    by_split = fits.of(Cs, task.l1_ratios, _for_scoring(task.limits, fits.whole.data, scoring))
    classes = fits.whole.classes
    paths = np.array(
        [
            [_for_all(classes, own, model) for model in models]
            for own, models in zip(fits.sets, by_split, strict=True)
        ]
    )
    # With the intercepts first, they are a theta for rows that are not centred.
    origins = [fits.shared.coordinates(own.columns, np.zeros(paths.shape[-1] - 1)) for own in fits.sets]
    thetas = [
        [origin.to_shared(each) for each in np.roll(own, 1, axis=-1)]
        for origin, own in zip(origins, paths, strict=True)
    ]
    scores = judge(np.array(thetas))
    if not isinstance(scoring, str):
        scores[1] = [
            [scoring(split, _state_of(task.name, classes, fits.sets[split], each)) for each in own]
            for split, own in enumerate(paths)
        ]
    n_steps = np.array([[model.n_steps for model in models] for models in by_split])
    spans = [
        slice(start, start + len(task.l1_ratios)) for start in range(0, len(by_split[0]), len(task.l1_ratios))
    ]
    return [
        _Step(
            scores[:, :, span],
            n_steps[:, span],
            paths[:, span],
            [model.outcome for models in by_split for model in models[span]],
        )
        for span in spans
    ]


def _for_scoring(limits: Limits, data: Prepared, scoring: str | Scorer) -> Limits:
    """Held-out rows are not at an optimum, so their score is off by the gap's square root, times their slope.

    Other scores than losses do not shrink with the coefficients, which a strong penalty leaves tiny.
    """
    share = data.n_rows / (_AMPLE_ROWS * math.prod(data.shape)) if scoring in (LOG_LOSS, BRIER) else 0
    return limits._replace(tolerance=limits.tolerance * min(max(share, _LEAST_SHARE), _MOST_SHARE))


def _for_all(classes: Array, own: TrainingSet | CertainSet, model: Model) -> Array:
    """The coefficients and then the intercepts, with a logit for each of all the rows' classes."""
    parameters = np.column_stack([model.coef, model.intercept])
    if len(own.classes) == len(classes):
        return parameters
    widened, positions = np.zeros((len(classes), parameters.shape[1])), classes.searchsorted(own.classes)
    widened[:, -1] = -np.inf
    widened[positions, -1] = 0
    widened[positions[-len(parameters) :]] = parameters
    return np.diff(widened, axis=0) if len(classes) == 2 else widened


def _state_of(name: str, classes: Array, own: TrainingSet | CertainSet, parameters: Array) -> LogisticState:
    """For scoring alone, from the coefficients and then the intercepts."""
    centre = scoring_centre(own.columns, own.centre, own.centre, is_penalised=True)
    return LogisticState(
        name, own.columns, classes, parameters[:, :-1], parameters[:, -1], centre, 0, True, True
    )
