"""The greatest contributions of CSR rows, at a cost that follows their entries and not their width.

A column with no entry contributes the same to every row of a class, so those are ranked beforehand.
"""

import math

import numpy as np

from fastclf.kernels.contributions import CONSTANT, HOLE, N_TERMS, SLOPE, SQUARE, Reasons, Terms, class_of
from fastclf.kernels.products import clear
from fastclf.machinery.compiling import inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record
from fastclf.machinery.views import View, at


@record
class CsrExplaining:
    # Entries may be unsorted or repeated.
    row_starts: View
    features: View
    values: View
    task_rows: int
    terms: Terms
    # For each column, the feature that is its mark, or else 0.
    marks: View
    # (K, columns) each: the contributions to a row of zeros from the greatest down, and their columns.
    at_zero: View
    ranked: View
    reasons: Reasons


@record
class CsrExplainingAreas:
    # One row's features, and 1 for each column that has an entry there. Both are zero between rows.
    cells: Area
    is_stored: Area
    # The greatest contributions so far, (1, k).
    greatest: Area


@inline
def _contribution(own: View, centre: View, cells: View, feature: int) -> float:
    z = cells[feature] - centre[feature]
    value = (own[SQUARE, feature] * z + own[SLOPE, feature]) * z + own[CONSTANT, feature]
    return float(value if z == z else own[HOLE, feature])


@inline
def _column_of(feature: int, terms: Terms) -> int:
    n_columns = terms.entries.stride
    return int(feature if feature < n_columns else terms.marked[feature - n_columns])


@inline
def _insert(value: float, column: int, n_held: int, greatest: View, columns: View) -> int:
    """Keep both in order, with ties to the first column. Gives how many they then hold."""
    place, k = n_held, greatest.stride
    while place and (
        value > greatest[place - 1] or (value == greatest[place - 1] and column < columns[place - 1])
    ):
        if place < k:
            greatest[place], columns[place] = greatest[place - 1], columns[place - 1]
        place -= 1
    if place < k:
        greatest[place], columns[place] = value, column
    return min(n_held + 1, k)


@Kernel
def explain_csr_rows(task: int, scratch: CsrExplainingAreas, given: CsrExplaining) -> None:
    """Write the reasons for one task's rows. An entry out of range makes its row unreliable."""
    terms, reasons, cells, is_stored = given.terms, given.reasons, scratch.cells, scratch.is_stored
    greatest, width = scratch.greatest, np.uint64(terms.n_numbers)
    clear(cells)
    clear(is_stored)
    for i in range(task * given.task_rows, min((task + 1) * given.task_rows, reasons.columns.rows)):
        start, stop, size = given.row_starts[i], given.row_starts[i + 1], 0.0
        for entry in range(start, stop):
            feature = np.int64(given.features[entry])
            if np.uint64(feature) >= width:
                stop, size = entry, math.nan
                break
            cells[feature] += given.values[entry]
            is_stored[_column_of(int(feature), terms)] = 1

        towards, columns, n_held, rank = class_of(reasons.towards, i), at(reasons.columns, i, 0), 0, 0
        while n_held < greatest.stride and rank < given.ranked.stride:
            if not is_stored[given.ranked[towards, rank]]:
                greatest[n_held], columns[n_held] = given.at_zero[towards, rank], given.ranked[towards, rank]
                size, n_held = size + abs(greatest[n_held]), n_held + 1
            rank += 1

        own = at(terms.of_numbers, N_TERMS * towards, 0)
        for entry in range(start, stop):
            column = _column_of(int(given.features[entry]), terms)
            if is_stored[column]:
                value, mark = _contribution(own, terms.centre, cells, column), given.marks[column]
                if mark:
                    value += _contribution(own, terms.centre, cells, mark)
                    cells[mark] = 0
                is_stored[column] = cells[column] = 0
                size, n_held = size + abs(value), _insert(value, column, n_held, greatest, columns)
        for place in range(n_held):
            reasons.contributions[i, place] = greatest[place]
        if not size < reasons.limit:
            reasons.unreliable[i] = reasons.unreliable[reasons.columns.rows] = 1
