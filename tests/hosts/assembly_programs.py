"""Compiles the matrix products for the CPU that the environment names, and runs none of them."""

import re

from numba import types

from fastclf.kernels import products
from fastclf.machinery import compiling, target
from fastclf.machinery.views import ViewType

# A label, and a jump back to it with no other label between.
_INNER_LOOP = re.compile(r"^(\.?LBB\w+):\n((?:\t.*\n)*?)\tj\w+\s+\1$", re.MULTILINE)
# A vector that is stored anywhere, or read from the stack.
_SPILL = re.compile(r"^.*(?:%[xyz]mm\d+, \S*\(.*|\(%rsp\).*%[xyz]mm.*)$", re.MULTILINE)


def inner_loops(routine, real):
    kinds = routine.__annotations__
    arguments = [types.int64 if kinds[name] is int else ViewType(real) for name in kinds if name != "return"]
    assembly = compiling.compiled(routine, tuple(arguments)).result.library.get_asm_str()
    return [body for _, body in _INNER_LOOP.findall(assembly) if "vfmadd" in body]


def tile_loops():
    """Each loop's accumulators and spills, and then those of a tile too tall for any CPU."""
    report = {"heights": dict(target.TILE_HEIGHTS), "accumulators": [], "spills": []}
    register = {32: "ymm", 64: "zmm"}[target.VECTOR_BYTES]
    for real in (types.float32, types.float64):
        for routine in (products.add_product, products.add_gram, products.add_distances):
            loops = inner_loops(routine, real)
            sums = [set(re.findall(rf"vfmadd.*%({register}\d+)$", loop, re.MULTILINE)) for loop in loops]
            report["accumulators"].append(max(map(len, sums), default=0))
            report["spills"] += [line for loop in loops for line in _SPILL.findall(loop)]

    @compiling.routine
    def too_tall(c: ViewType, a: ViewType, b: ViewType, depth: int) -> None:
        products.add_wide_tile(c, a, b, 9, depth, 0, 0)

    target.TILE_HEIGHTS[4] = 9
    report["too tall"] = sum(len(_SPILL.findall(loop)) for loop in inner_loops(too_tall, types.float32))
    return report
