"""All that is taken from scikit-learn's private parts: its checks of parameters, and its taking of rows."""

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


class CheckedEstimator(BaseEstimator):  # type: ignore[misc]
    _parameter_constraints: ClassVar[Constraints]

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn inspects the signature at every fit, which is a tenth of a small one."""
        return list(super()._get_param_names())

    def _check_parameters(self) -> None:
        self._validate_params()
