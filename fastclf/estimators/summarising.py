"""`summary`, for the estimator that reaches an optimum exactly."""

from collections.abc import Callable

import numpy as np

from fastclf.estimators.base import Classifier
from fastclf.logistic.inference import summarise
from fastclf.logistic.problem import Problem
from fastclf.logistic.state import LogisticState
from fastclf.logistic.summary import Summary
from fastclf.rows.groups import encode_groups
from fastclf.rows.labelled import Batch
from fastclf.rows.labels import require_two_classes
from fastclf.rows.named import split_named
from fastclf.rows.sources import as_dataset, is_dask, unwrapped


class Summarising(Classifier[LogisticState]):
    _problem: Callable[..., Problem]

    def summary(
        self, X: object, y: object, sample_weight: object = None, *, cov: str = "auto", groups: object = None
    ) -> Summary:
        """Standard errors and tests of an unpenalised fit. Pass the rows that it was fitted on.

        `cov` is "model", which reads weights as counts of rows, or "robust", the sandwich, which reads them
        as sampling weights. "auto" is the sandwich if there are class weights or fractional weights.

        `groups` gives each row's group, or names the column of X that does. The sandwich is then clustered,
        under "auto" and "robust" alike: rows of one group need not be independent.
        """
        state = self._sorted_state("summary")
        if state.is_penalised:
            raise ValueError(
                "summary needs an unpenalised fit: a penalty biases the coefficients, so these standard "
                "errors and p-values would be wrong; fit with C=numpy.inf"
            )
        self._check_parameters()
        require_two_classes(state.classes[state.is_possible])
        state = state.of_possible_classes()
        if cov not in ("auto", "model", "robust"):
            raise ValueError(
                f'cov is {cov!r}; pass "auto", "model" or "robust", and for clustered errors pass groups'
            )
        if cov == "model" and groups is not None:
            raise ValueError(
                'cov="model" takes all rows as independent, and would ignore groups; '
                "leave out cov for clustered errors, or leave out groups"
            )
        X, y, sample_weight, groups = split_named(
            X, state.columns, y=y, sample_weight=sample_weight, groups=groups
        )
        data = as_dataset(X, y, sample_weight, state.columns, self.n_jobs, state.name)
        problem = self._problem()._replace(C=np.inf)
        if groups is None:
            return summarise(state, data, problem, cov)
        if not isinstance(data, Batch) or is_dask(groups):
            raise ValueError(
                "clustered errors need X and groups in memory, since a group may span partitions; "
                'call .compute() or .collect() on them, or pass cov="robust" without groups'
            )
        return summarise(state, data, problem, cov, encode_groups(unwrapped(groups), data.rows.n_rows))
