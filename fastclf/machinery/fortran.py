"""Calling SciPy's LAPACK from kernels, so that a stack of matrices costs one launch, on any thread.

It reads a C-ordered lower triangle as an upper one.
"""

from functools import cache

import numpy as np
from llvmlite import ir
from numba.extending import get_cython_function_address

from fastclf.arrays import Array
from fastclf.machinery.compiling import primitive
from fastclf.machinery.llvm_ir import BYTE, INT, Builder, Value, pointer_to, retyped
from fastclf.machinery.numba_private import cgutils
from fastclf.machinery.views import View, is_view, pointer

# Places in `addresses()`.
POTRF, TRTRI = range(2)
UPPER, LOWER, PLAIN = map(ord, "ULN")


@cache
def addresses() -> Array:
    found = [get_cython_function_address("scipy.linalg.cython_lapack", name) for name in ("dpotrf", "dtrtri")]
    return np.array(found, np.int64)


@primitive(int)
def call_fortran(builder: Builder, address: int, *arguments: View | float) -> Value:
    """Pass views by their cells and numbers by reference. Gives the last one, where LAPACK puts a status.

    Integers and letters take eight bytes, which a little-endian routine may read as fewer.
    """
    places = [
        pointer(builder, each, INT(0), INT(0)) if is_view(each) else cgutils.alloca_once_value(builder, each)
        for each in arguments
    ]
    function = pointer_to(ir.FunctionType(ir.VoidType(), [pointer_to(BYTE)] * len(places)))
    builder.call(builder.inttoptr(address, function), [retyped(builder, place, BYTE) for place in places])
    return builder.load(places[-1]) if places[-1].type == pointer_to(INT) else INT(0)
