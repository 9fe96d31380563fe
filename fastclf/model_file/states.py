"""The fields and arrays that stand for each kind of fitted state."""

import math
from typing import TypeVar, cast

from fastclf.arrays import Array
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.search_results import SearchResults
from fastclf.gaussian.state import SCORER_TYPES, GaussianState, Likelihoods
from fastclf.logistic.state import LogisticState, Stream, is_sound_intercept
from fastclf.logistic.tuned import Tuned, TunedState
from fastclf.model_file.contents import Contents
from fastclf.priors import Priors
from fastclf.registry import ESTIMATORS
from fastclf.schema import Columns
from fastclf.scorers import CountedScorer, Scorer, logit_count

Kind = TypeVar("Kind", bound=Scorer)


def put_gaussian(contents: Contents, state: GaussianState) -> None:
    """The scorers are stored beside the moments, so that scores do not depend on the reader's LAPACK."""
    moments, likelihoods = state.moments, state.likelihoods
    if not moments.means.size:
        raise ValueError(
            f"this {state.name} has only assigned coefficients, and its file needs class means; "
            "assign them to a LogisticRegression, which scores alike"
        )
    contents.put(
        n_rows=int(moments.n_rows),
        priors=state.given_priors,
        marginalize=bool(state.marginalize),
        pooling=float(likelihoods.pooling),
        counts_levels=isinstance(likelihoods.scorer, CountedScorer),
    )
    contents.put_arrays(
        "moments",
        counts=moments.counts,
        means=moments.means,
        scatter=moments.scatter,
        rounding=moments.rounding,
        observed=moments.observed,
    )
    contents.put_arrays("model", covariance=likelihoods.covariance)
    contents.put_arrays("scorer", **vars(likelihoods.scorer))
    if likelihoods.density is not likelihoods.scorer:
        contents.put_arrays("density", **vars(likelihoods.density))
    if state.search:
        contents.put_arrays("search", **state.search._asdict())


def gaussian_state(contents: Contents, name: str, columns: Columns, classes: Array) -> GaussianState:
    k, d, covariance = len(classes), columns.n_features, ESTIMATORS[name].covariance
    square = {"pooled": (d, d), "full": (k, d, d), "diagonal": (k, d)}[covariance]
    # A model converted from scikit-learn has no scatter, and may have no covariance.
    absent = (0,)
    has_holes = "moments.observed" in contents.arrays
    moments = ClassMoments(
        covariance,
        columns,
        classes,
        contents.array("moments.counts", (k,), least=0),
        contents.array("moments.means", (k, d)),
        contents.array("moments.scatter", square, absent),
        contents.count("n_rows"),
        contents.array("moments.rounding", (d,), least=0),
        contents.array("moments.observed", (k, d), least=0) if has_holes else None,
    )
    if not moments.counts.any():
        raise ValueError("none of its classes has any weight")
    scorer_type, density_type = SCORER_TYPES[covariance]
    if columns.fills and moments.scatter.size:
        raise ValueError("it fills holes, which no Gaussian model does unless it was converted")
    if contents.value("counts_levels", bool):
        if covariance != "diagonal" or not columns.levels:
            raise ValueError("it counts levels, but is not naive Bayes on categorical columns")
        scorer_type = density_type = CountedScorer
    density = _scorer(contents, "scorer" if scorer_type is density_type else "density", density_type, k, d)
    scorer = density if scorer_type is density_type else _scorer(contents, "scorer", scorer_type, k, d)
    likelihoods = Likelihoods(
        scorer, density, contents.array("model.covariance", square, absent), contents.value("pooling", float)
    )
    search = _search_results(contents) if ESTIMATORS[name].has_search else None
    priors = cast(Priors, contents.value("priors", object))
    state = GaussianState(name, moments, likelihoods, priors, contents.value("marginalize", bool), search)
    # Resolving them checks them against the classes.
    _ = state.priors
    return state


def _scorer(contents: Contents, group: str, kind: type[Kind], k: int, d: int) -> Kind:
    scorer = kind(
        contents.array(f"{group}.centre", (d,)),
        contents.array(f"{group}.weights", (None, 1 + d)),
        contents.array(f"{group}.offsets", (k,)),
        contents.array(f"{group}.redundancies", (None, d)),
    )
    scorer.check()
    return scorer


def _search_results(contents: Contents) -> SearchResults:
    poolings = contents.array("search.poolings", (None,), least=0)
    # A held-out row of a class that its training set lacks has an infinite loss.
    scores = contents.array("search.scores", (len(poolings), None), finite=False)
    if not scores.size:
        raise ValueError("its search has no scores")
    return SearchResults(
        poolings,
        contents.array("search.shrinkages", poolings.shape, least=0),
        scores,
        contents.array("search.toward_diagonal", poolings.shape) != 0,
    )


def put_logistic(contents: Contents, state: LogisticState) -> None:
    contents.put(
        n_iter=int(state.n_iter),
        converged=bool(state.converged),
        penalised=bool(state.is_penalised),
        loss_curve=[float(loss) for loss in state.loss_curve],
    )
    contents.put_arrays(
        "model",
        coef=state.coef,
        intercept=state.fitted_intercept,
        centre=state.centre,
        priors=state.given_priors,
    )
    contents.put_arrays("training", shares=state.shares, means=state.means)
    if isinstance(state, TunedState):
        contents.put_arrays("search", **state.tuned._asdict())
    if stream := state.stream:
        contents.put(n_rows=int(stream.n_rows))
        contents.put_arrays(
            "stream", iterate=stream.iterate, counts=stream.counts, mean=stream.mean, scatter=stream.scatter
        )


def logistic_state(contents: Contents, name: str, columns: Columns, classes: Array) -> LogisticState:
    if len(classes) < 2:
        raise ValueError("it has only one class")
    n_logits, d = logit_count(len(classes)), columns.n_features
    stream = None
    if "stream.iterate" in contents.arrays:
        stream = Stream(
            contents.array("stream.iterate", (n_logits, 1 + d)),
            contents.count("n_rows"),
            contents.array("stream.counts", (len(classes),), least=0),
            contents.array("stream.mean", (d,)),
            contents.array("stream.scatter", (d, d), (d,)),
        )
    shares = _shares(contents, "training.shares", len(classes))
    priors = _shares(contents, "model.priors", len(classes))
    if priors is not None and (shares is None or priors[shares == 0].any()):
        raise ValueError("it has priors for classes that have no training shares")
    intercept = contents.array("model.intercept", (n_logits,), finite=False)
    if not is_sound_intercept(intercept):
        raise ValueError("array 'model.intercept' holds values that no fit gives")
    state = LogisticState(
        name,
        columns,
        classes,
        contents.array("model.coef", (n_logits, d)),
        intercept,
        contents.array("model.centre", (d,)),
        contents.count("n_iter"),
        contents.value("converged", bool),
        contents.value("penalised", bool),
        stream,
        tuple(map(float, contents.value("loss_curve", list))),
        shares,
        contents.array("training.means", (d,)) if "training.means" in contents.arrays else None,
        priors,
    )
    # A search whose coefficients were assigned has no results.
    has_results = ESTIMATORS[name].has_search and any(each.startswith("search.") for each in contents.arrays)
    return TunedState.of(state, _tuned(contents, n_logits, d)) if has_results else state


def _tuned(contents: Contents, n_logits: int, d: int) -> Tuned:
    Cs = contents.array("search.Cs", (None,), least=math.ulp(0), finite=False)
    l1_ratios = contents.array("search.l1_ratios", (None,), least=0)
    scores = contents.array("search.scores", (None, len(l1_ratios), len(Cs)), finite=False)
    if not scores.size:
        raise ValueError("its search has no scores")
    return Tuned(
        Cs,
        l1_ratios,
        scores,
        contents.array("search.n_steps", scores.shape, least=0),
        contents.array("search.paths", (*scores.shape, n_logits, d + 1), finite=False),
        "search.is_averaged" in contents.arrays and bool(contents.array("search.is_averaged", (1,))[0]),
    )


def _shares(contents: Contents, name: str, n_classes: int) -> Array | None:
    if name not in contents.arrays:
        return None
    shares = contents.array(name, (n_classes,), least=0)
    if not math.isclose(shares.sum(), 1):
        raise ValueError(f"array {name!r} does not add up to 1")
    return shares
