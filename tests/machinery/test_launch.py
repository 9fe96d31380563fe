"""Records reach a kernel by name, and the bounds-checked mode catches planted overruns."""

import numpy as np
import pytest

from fastclf.machinery.bounds import CHECKS_BOUNDS
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record, scratch
from fastclf.machinery.simd import broadcast, lanes, load, load_up_to, store
from fastclf.machinery.views import View, at

pytestmark = pytest.mark.usefixtures("uncached")
STORE_CELL, STORE_VECTOR, LOAD_VECTOR, LOAD_PART, READ_ARRAY = range(5)


@record
class InnerAreas:
    second: Area


@record
class Areas:
    first: Area
    inner: InnerAreas


@record
class Place:
    access: int
    # How many cells past the last that are allowed.
    excess: int


@record
class Probe:
    out: View
    place: Place
    scale: float


@Kernel
def probe(task: int, scratch: Areas, given: Probe) -> None:
    area, access, excess = scratch.first, given.place.access, given.place.excess
    last_row, end = at(area, area.rows - 1, 0), area.stride + excess
    if access == STORE_CELL:
        last_row[end - 1] = 1.0
    elif access == STORE_VECTOR:
        store(last_row, 0, end - lanes(area), broadcast(area, 1.0, 1))
    elif access == LOAD_VECTOR:
        store(area, 0, 0, load(last_row, 0, end - lanes(area), 1))
    elif access == LOAD_PART:
        store(area, 0, 0, load_up_to(last_row, 0, end - 1, end, 1))
    else:
        area[0] = given.out[-excess]
    given.out[0], given.out[1] = given.scale * area.rows, scratch.inner.second.stride


def run(access, excess):
    out, areas = np.zeros(2), Areas(inner=InnerAreas(second=(1, 5)), first=(3, 16))
    probe.run(scratch(np.float64, areas), Probe(scale=2, place=Place(excess=excess, access=access), out=out))
    return out.tolist()


@pytest.mark.parametrize("access", range(5))
def test_fields_arrive_by_name_and_the_last_cells_are_within_bounds(access):
    assert run(access, 0) == [6, 5]


@pytest.mark.skipif(not CHECKS_BOUNDS, reason="needs NUMBA_BOUNDSCHECK=1, which `make test-bounds` sets")
@pytest.mark.parametrize("access", range(5))
def test_an_overrun_by_one_cell_fails(access):
    with pytest.raises(IndexError, match="the kernel probe read or wrote outside"):
        run(access, 1)
    assert run(access, 0) == [6, 5]
