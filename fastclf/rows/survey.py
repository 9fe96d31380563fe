"""Learning the levels of categorical columns, in one pass."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastclf.arrays import Array
from fastclf.levels import MOST_LEVELS
from fastclf.rows.codes import Codes, tallies_of
from fastclf.rows.dictionary import Dictionary, count_rows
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
    if weights.all():
        count_rows(dictionaries, n_jobs)
        counts = [each.counts for each in dictionaries]
    else:
        codes, sizes = [Codes(each.indexes) for each in dictionaries], [each.size for each in dictionaries]
        counts = [tally[:, 0] for tally in tallies_of(codes, sizes, n_jobs, np.sign(weights))]
    return Survey(list(map(partial(_seen, columns, trusted), columns.levels, dictionaries, counts)))


def _seen(columns: Columns, trusted: Collection[int], at: int, dictionary: Dictionary, counts: Array) -> Seen:
    used = np.flatnonzero(counts[:-1] > 0)
    n_judged = int(counts[:-1].sum()) * (dictionary.is_plain_text and at not in trusted)
    _check_count(columns.key(at), len(used), n_judged)
    order = dictionary.values_at(np.arange(dictionary.size)) if dictionary.is_ordered else None
    return Seen(
        columns.key(at),
        dictionary.values(used) + [None] * bool(counts[-1]),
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
