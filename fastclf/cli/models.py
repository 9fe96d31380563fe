"""Opening a model for a command, with the priors that the user gives."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastclf.arrays import Array
from fastclf.errors import listed, shown
from fastclf.model_file import SavedModel, read_model
from fastclf.spelling import UNKNOWN, Spellings

# Shares typed to three places, such as three of 0.333, still count as summing to 1.
_ROUNDING = 2e-3


def open_model(path: Path, priors: Sequence[str]) -> SavedModel:
    saved = read_model(path)
    if not priors:
        return saved
    shares = _given_shares(priors, labels_of(saved.state.classes))
    return replace(saved, state=saved.state.with_priors(_completed(shares, saved.state.priors)))


def labels_of(classes: Array) -> list[object]:
    """The classes as the Python values that a table's cells are."""
    if classes.dtype == "datetime64[ns]":
        # Python has no finer time, so `tolist` would give integers.
        classes = classes.astype("datetime64[us]")
    return [label.decode() if isinstance(label, bytes) else label for label in classes.tolist()]


def _given_shares(priors: Sequence[str], labels: Sequence[object]) -> dict[int, float]:
    shares = {}
    for prior in priors:
        # A class may itself hold an equals sign, as `<=50K` does.
        name, _, text = prior.rpartition("=")
        try:
            share = float(text)
        except ValueError:
            share = math.nan
        if not (name and 0 <= share <= 1):
            raise ValueError(f"--prior {shown(prior)} is not CLASS=P with P from 0 to 1")
        if (position := int(Spellings(labels).positions([name])[0])) == UNKNOWN:
            raise ValueError(f"--prior names {shown(name)}, but the classes are {listed(labels)}")
        if position in shares:
            raise ValueError(f"--prior names {shown(name)} twice; give each class once")
        shares[position] = share
    return shares


def _completed(shares: dict[int, float], fitted: Array) -> Array:
    """The classes that were not named divide what is left, in the proportions that they had."""
    priors, given = fitted.copy(), sum(shares.values())
    priors[list(shares)] = 0
    if given > 1 + _ROUNDING or (not priors.any() and given < 1 - _ROUNDING):
        raise ValueError(f"the shares given with --prior add up to {given:g}; make them add up to 1")
    priors *= max(1 - given, 0) / (priors.sum() or 1)
    priors[list(shares)] = list(shares.values())
    return np.asarray(priors)
