"""All that is taken from scikit-learn's private parts: checks, taking rows, and what steps have learnt."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import HasMethods, Hidden, Interval, StrOptions

__all__ = [
    "CheckedEstimator",
    "Constraints",
    "HasMethods",
    "Hidden",
    "Interval",
    "StrOptions",
    "safe_indexing",
]

# For each parameter, the kinds of value that it may have.
Constraints: TypeAlias = dict[str, Sequence[object]]


def inputs_of(column_transformer: BaseEstimator, name: str) -> list[int]:
    """The positions of the columns that one of its transformers takes, however they were selected."""
    return list(column_transformer._transformer_to_input_indices[name])


def fills_of(imputer: BaseEstimator) -> list[object]:
    """Its `statistics_`, as later releases round them for a fit on float32."""
    statistics, dtype = imputer.statistics_, getattr(imputer, "_fill_dtype", None)
    return list(statistics.astype(dtype) if dtype is not None and dtype.kind == "f" else statistics)


class CheckedEstimator(BaseEstimator):  # type: ignore[misc]
    _parameter_constraints: ClassVar[Constraints]

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn inspects the signature at every fit, which is a tenth of a small one."""
        return list(super()._get_param_names())

    def _check_parameters(self) -> None:
        self._validate_params()
