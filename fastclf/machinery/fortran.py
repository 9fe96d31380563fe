"""Calling SciPy's BLAS and LAPACK from kernels, so that a stack of matrices costs one launch, on any thread.

They read a C-ordered lower triangle as an upper one.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from fastclf.machinery.compiling import primitive
from fastclf.machinery.views import BYTES, INT

# Places in `addresses()`.
POTRF, TRTRI, TRSV, TRSM = range(4)
UPPER, LEFT, TRANSPOSED, PLAIN = map(ord, "ULTN")


@cache
def addresses() -> Any:
    names = ("lapack", "dpotrf"), ("lapack", "dtrtri"), ("blas", "dtrsv"), ("blas", "dtrsm")
    found = [get_cython_function_address(f"scipy.linalg.cython_{library}", name) for library, name in names]
    return np.array(found, np.int64)


@primitive(lambda *_: types.int64)
def call_fortran(builder: Any, address: Any, *arguments: Any) -> Any:
    """Pass views by their cells and numbers by reference. Gives the last one, where LAPACK puts a status.

    Integers and letters take eight bytes, which a little-endian routine may read as fewer.
    """
    places = [
        builder.extract_value(argument, 0)
        if isinstance(argument.type, ir.LiteralStructType)
        else cgutils.alloca_once_value(builder, argument)
        for argument in arguments
    ]
    function = ir.FunctionType(ir.VoidType(), [BYTES] * len(places)).as_pointer()
    builder.call(builder.inttoptr(address, function), [builder.bitcast(place, BYTES) for place in places])
    return builder.load(places[-1]) if arguments[-1].type == INT else INT(0)
