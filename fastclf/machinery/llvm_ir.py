"""The names that emitted code is written with, and all that depends on llvmlite's typed pointers.

LLVM has dropped those, and llvmlite will. tests/machinery/test_private.py says when.
"""

from typing import TypeAlias

from llvmlite import ir

Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
LlvmType: TypeAlias = ir.Type

INT = ir.IntType(64)
INT32 = ir.IntType(32)
BYTE = ir.IntType(8)


def pointer_to(target: LlvmType) -> LlvmType:
    return target.as_pointer()


def target_of(pointer_type: LlvmType) -> LlvmType:
    return pointer_type.pointee


def retyped(builder: Builder, pointer: Value, target: LlvmType) -> Value:
    """The same address, as a pointer to `target`."""
    return builder.bitcast(pointer, pointer_to(target))
