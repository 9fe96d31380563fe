"""`Summary`: the coefficients of an unpenalised fit with their tests, as arrays, text or a frame."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastclf.arrays import Array
from fastclf.errors import listed

if TYPE_CHECKING:
    import pandas as pd

# The standard normal's 97.5th percentile.
_Z_95 = 1.959963984540054
_ESTIMATED = "estimated"
_COV_NAMES = {
    "model": "from the model (inverse Hessian)",
    "robust": "robust (sandwich)",
    "clustered": "clustered (sandwich) in {n_groups:,} groups",
}


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The coefficients of an unpenalised fit, with their standard errors and tests.

    `coef`, its statistics and `separated` are (1 + d,), in the order of `names`: the intercept first. With
    K > 2 classes they are (K - 1, 1 + d): each against the first class. `covariance` is that of
    `coef.ravel()`. `identified` and `reference` are always (1 + d,).

    A `reference` level, or a column that is constant or follows from earlier ones, is false in `identified`:
    its coefficient is 0 and its statistics are NaN. A `separated` coefficient has no finite estimate, and is
    NaN too. `cov` says which standard errors these are: "model", "robust", or "clustered" in `n_groups`.
    """

    names: tuple[str, ...]
    classes: Array
    coef: Array
    covariance: Array
    identified: Array
    reference: Array
    separated: Array
    n_separated_rows: int
    deviance: float
    null_deviance: float
    aic: float
    cov: str
    n_groups: int | None

    @property
    def std_err(self) -> Array:
        # With few groups a variance can be zero, and round to less.
        return np.asarray(np.sqrt(self.covariance.diagonal().clip(min=0)).reshape(self.coef.shape))

    @property
    def z(self) -> Array:
        return np.asarray(self.coef / self.std_err)

    @property
    def p_value(self) -> Array:
        from scipy.special import ndtr

        return np.asarray(2 * ndtr(-np.abs(self.z)))

    @property
    def conf_int(self) -> Array:
        """The 95% interval, with the low and the high end on the last axis."""
        return np.asarray(self.coef[..., None] + self.std_err[..., None] * [-_Z_95, _Z_95])

    @property
    def odds_ratio(self) -> Array:
        """exp(coef): 1 for a reference level, and NaN for anything else that has no estimate."""
        return np.where(self.identified | self.reference, _exp(self.coef), np.nan)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas row for each coefficient, indexed by name, or with K > 2 classes by class and name."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas; install it, or read the summary's arrays") from error

        columns = self._statistics()
        columns |= {
            "odds_ratio": self.odds_ratio,
            "odds_ratio_low": _exp(columns["conf_low"]),
            "odds_ratio_high": _exp(columns["conf_high"]),
            "status": self._statuses(),
        }
        index = (
            pd.Index(self.names, name="name")
            if self.coef.ndim == 1
            else pd.MultiIndex.from_product([self.classes[1:], self.names], names=["class", "name"])
        )
        return pd.DataFrame({title: column.ravel() for title, column in columns.items()}, index=index)

    def _statistics(self) -> dict[str, Array]:
        low, high = np.moveaxis(self.conf_int, -1, 0)
        tests = {"coef": self.coef, "std_err": self.std_err, "z": self.z, "p_value": self.p_value}
        return tests | {"conf_low": low, "conf_high": high}

    def _statuses(self) -> Array:
        """(K - 1, 1 + d)."""
        is_intercept = np.arange(len(self.names)) == 0
        return np.select(
            [np.atleast_2d(self.separated), self.identified, self.reference, is_intercept],
            ["separated", _ESTIMATED, "reference", "not fitted"],
            "not identified",
        )

    def __repr__(self) -> str:
        width, (first, *others) = max(map(len, self.names)), self.classes.tolist()
        titles = "coef", "std err", "z", "p", "[2.5%", "97.5%]"
        header = " " * width + "".join(f"{title:>13}" for title in titles)
        blocks = np.stack([*self._statistics().values()], axis=-1).reshape(-1, len(self.names), len(titles))
        lines = []
        for label, statuses, block in zip(others, self._statuses().tolist(), blocks, strict=True):
            lines += [f"Log-odds of {label!r} against {first!r}", header]
            for name, status, row in zip(self.names, statuses, block, strict=True):
                cells = "".join(f"{cell:>13.5g}" for cell in row) if status == _ESTIMATED else f"{status:>26}"
                lines.append(f"{name:<{width}}{cells}")
            lines.append("")
        if self.separated.any():
            names = [self.names[at] for at in np.flatnonzero(np.atleast_2d(self.separated).any(axis=0))]
            lines.append(
                f"No finite estimate for {listed(names)}: a class is ruled out in {self.n_separated_rows:,} "
                "of the rows. The other estimates are at their limits."
            )
        lines.append(
            f"Deviance {self.deviance:.2f}, null deviance {self.null_deviance:.2f}, AIC {self.aic:.2f}"
        )
        return "\n".join([*lines, f"Standard errors: {_COV_NAMES[self.cov].format(n_groups=self.n_groups)}"])


def _exp(log_odds: Array) -> Array:
    """A column in tiny units has an odds ratio beyond float64, which is no cause for a warning."""
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(log_odds))
