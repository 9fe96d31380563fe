"""The mode for testing, under NUMBA_BOUNDSCHECK=1, in which every read and write of a view is checked.

A view then carries the extent of the array or scratch area that it came from. Kernels cannot raise, so an
access outside that goes to a trap instead, and the launch raises afterwards.
"""

import numba
import numpy as np
from llvmlite import binding, ir

from fastclf.machinery.llvm_ir import INT, Builder, Value

CHECKS_BOUNDS = bool(numba.config.BOUNDSCHECK)

_SYMBOL = "bounds_trap_of_fastclf"
# A cell for accesses within bounds to write to, one for the others, and room for the widest vector.
_trap = np.zeros(2 + 64, np.int64)
binding.add_symbol(_SYMBOL, _trap.ctypes.data)


def emit_check(builder: Builder, pointer: Value, n_bytes: Value, low: Value, high: Value) -> Value:
    """`pointer` if its bytes lie from the address `low` up to `high`, and otherwise the trap's room."""
    module, start = builder.module, builder.ptrtoint(pointer, INT)
    trap = module.globals.get(_SYMBOL) or ir.GlobalVariable(module, ir.ArrayType(INT, len(_trap)), _SYMBOL)
    is_outside = builder.and_(
        builder.or_(
            builder.icmp_signed("<", start, low), builder.icmp_signed(">", builder.add(start, n_bytes), high)
        ),
        builder.icmp_signed(">", n_bytes, INT(0)),
    )
    builder.store(INT(1), builder.gep(trap, [INT(0), builder.zext(is_outside, INT)]))
    room = builder.inttoptr(builder.ptrtoint(builder.gep(trap, [INT(0), INT(2)]), INT), pointer.type)
    return builder.select(is_outside, room, pointer)


def raise_if_trapped(kernel: str) -> None:
    if _trap[1]:
        _trap[1] = 0
        raise IndexError(f"the kernel {kernel} read or wrote outside one of its arrays or scratch areas")
