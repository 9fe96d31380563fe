"""All that is taken from scikit-learn's private parts: how it lists and checks an estimator's parameters."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

__all__ = ["CheckedEstimator", "Constraints", "HasMethods", "Interval", "StrOptions"]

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
