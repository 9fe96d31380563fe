"""Learning the levels of categorical columns, in one pass."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastclf.arrays import Array
from fastclf.levels import MOST_LEVELS
from fastclf.machinery.threads import map_on_threads
from fastclf.rows.coded import TALLY_WORK
from fastclf.rows.codes import Codes, Dictionary
from fastclf.rows.suspect_text import check_identifier, check_numbers
from fastclf.schema import Columns


@dataclass(frozen=True)
class Seen:
    """What one column holds in the rows that have weight."""

    key: str | int
    # Perhaps with repeats, if they are a list.
    values: list[object] | dict[object, None]
    # All the values of an ordered type.
    order: list[object] | None
    # The filled cells, if the column is plain text that nobody has declared categorical.
    n_judged: int
    is_untyped: bool

    def __add__(self, other: "Seen") -> "Seen":
        """It adds to its own values in place, so that many batches take no more than linear time."""
        values = self.values if isinstance(self.values, dict) else dict.fromkeys(self.values)
        values.update(dict.fromkeys(other.values))
        order = self.order or other.order
        if self.order and other.order and self.order != other.order:
            longer, shorter = sorted([self.order, other.order], key=len, reverse=True)
            order = list(dict.fromkeys(longer + shorter))
        _check_count(self.key, len(values), self.n_judged + other.n_judged)
        return Seen(
            self.key, values, order, self.n_judged + other.n_judged, self.is_untyped or other.is_untyped
        )


@dataclass(frozen=True)
class Survey:
    columns: list[Seen]

    def __add__(self, other: "Survey") -> "Survey":
        return Survey([own + theirs for own, theirs in zip(self.columns, other.columns, strict=True)])

    def added_to(self, columns: Columns) -> Columns:
        """Text is judged only while a column has no levels, and so once for a fit."""
        levels = {}
        for (at, known), seen in zip(columns.levels.items(), self.columns, strict=True):
            own = known.including(list(seen.values), seen.order)
            levels[at] = own.as_integers() if seen.is_untyped else own
            if seen.n_judged and not len(known):
                check_numbers(seen.key, own.values)
                check_identifier(seen.key, len(own), seen.n_judged)
            _check_count(seen.key, len(own), 0)
        return replace(columns, levels=levels)


def survey_of(
    dictionaries: Sequence[Dictionary],
    weights: Array,
    columns: Columns,
    trusted: Collection[int],
    n_jobs: int | None,
) -> Survey:
    """The columns at the `trusted` positions are categorical whatever they look like."""
    has_weight = np.empty(0) if weights.all() else np.sign(weights)
    work = TALLY_WORK * sum(len(each.indexes) for each in dictionaries)
    pairs = list(zip(columns.levels, dictionaries, strict=True))
    return Survey(map_on_threads(partial(_seen, columns, trusted, has_weight), pairs, work, n_jobs))


def _seen(
    columns: Columns, trusted: Collection[int], has_weight: Array, pair: tuple[int, Dictionary]
) -> Seen:
    at, dictionary = pair
    counts = (
        Codes(dictionary.indexes).tally(dictionary.size, has_weight)[:, 0]
        if len(has_weight)
        else dictionary.counts
    )
    used = np.flatnonzero(counts[:-1] > 0)
    n_judged = int(counts[:-1].sum()) * (dictionary.is_plain_text and at not in trusted)
    _check_count(columns.key(at), len(used), n_judged)
    order = dictionary.values_at(np.arange(dictionary.size)) if dictionary.is_ordered else None
    return Seen(
        columns.key(at),
        dictionary.values_at(used) + [None] * bool(counts[-1]),
        order,
        n_judged,
        dictionary.is_untyped,
    )


def _check_count(key: str | int, count: int, n_judged: int) -> None:
    if count > MOST_LEVELS:
        check_identifier(key, count, n_judged)
        raise ValueError(
            f"column {key!r} has more than {MOST_LEVELS:,} levels; merge the rare ones, or drop it"
        )
