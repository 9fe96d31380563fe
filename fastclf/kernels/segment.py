"""What a kind of segment supplies to the kernels of linear models, and the scratch that it may use.

A model has a *logit* for each class, or only one for two classes, and theta (logits, 1 + d) on centred rows.
Each kind keeps its `weights` and its `gradient` in the layout that suits it.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, NoAreas, record
from fastclf.machinery.views import View


class Span(NamedTuple):
    """Rows `first` to `first + n_rows` of a source, taken less `centre`. Row `following` is read soon."""

    source: View
    first: int
    n_rows: int
    following: int
    centre: View


class Gram(NamedTuple):
    """A matrix that rows are being added to.

    Its columns are 1 and then all of the rows' own, unless there are `places`, which give each column's
    position among `size` or else 0. A segment may hold rows back in `waiting`, which has `n_waiting` so far.
    """

    matrix: View
    factors: View
    places: View
    size: int
    waiting: View
    n_waiting: int


@record
class GradientAreas:
    """For a tile of T rows."""

    # The rows as they are fetched, and centred: (T, d), (1 + d, T) with ones first, and (T, d).
    staging: Area
    columns: Area
    rows: Area
    # (K, T), (logits, T), and the rows that `fastclf.kernels.residuals` names.
    scores: Area
    residuals: Area
    per_row: Area
    # A cell for each class, and with categorical columns for each row too.
    per_class: Area
    # (categorical columns, T), as `fastclf.kernels.codes` reads them.
    slots: Area


class SegmentKernels(NamedTuple):
    # (theta, centre, places, weights): weights = theta, in this kind's layout. The places are the segment's.
    lay_out: Callable[[View, View, View, View], None]
    # (span, weights, is_repeated, scratch): scratch.scores = the product. A repeat is of the same span.
    multiply: Callable[[Span, View, bool, GradientAreas], None]
    # (span, scratch, gradient): gradient += the transposed product with scratch.residuals, after `multiply`.
    add_transposed: Callable[[Span, GradientAreas, View], None]
    # (slopes, gradient, logit, residual_sum, centre, places, scale): slopes[logit, 1 + j] += scale times
    # the gradient on centred column j.
    add_slopes: Callable[[View, View, int, float, View, View, float], None]
    # The rest measure curvature, after `multiply`.
    # (span, scratch, sums): add to the sums of residuals times z, z^2 and |z|^3, with z = x - centre. This
    # may spoil the tile.
    add_powers: Callable[[Span, GradientAreas, View], None]
    # (span, gains, scratch, out): out[i] = the sum over j of gains[1 + j] z[i, j]^2, or of x[i, j]^2.
    weigh_squares: Callable[[Span, View, GradientAreas, View], None]
    # (span, i, gram, scratch) -> n_waiting: gram.matrix += v v', on and above the diagonal, where v is row
    # i's (1, z) or (1, x) times each of the factors in turn.
    add_outer: Callable[[Span, int, Gram, GradientAreas], int]


@record
class LayingOut:
    theta: View
    centre: View
    places: View
    weights: View


@cache
def laying_kernel(segment: SegmentKernels) -> Kernel[NoAreas, LayingOut]:
    lay_out = segment.lay_out

    @Kernel
    def lay_out_theta(task: int, scratch: NoAreas, given: LayingOut) -> None:
        lay_out(given.theta, given.centre, given.places, given.weights)

    return lay_out_theta
