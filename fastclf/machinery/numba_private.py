"""All that fastclf takes from the parts of Numba that are not public.

tests/machinery/test_private.py tries each of them, so that a release of Numba that breaks one says which.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numba
from numba import types
from numba.core import cgutils, serialize
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.datamodel import DataModelManager
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing import templates
from numba.extending import lower_builtin
from numba.misc.appdirs import AppDirs

from fastclf.machinery.llvm_ir import Builder, Value, pointer_to

__all__ = ["CompileResult", "DataModelManager", "cgutils", "get_host_cpu_features"]

Context: TypeAlias = BaseContext
Signature: TypeAlias = templates.Signature
Lowering = Callable[[Context, Builder, Signature, Sequence[Value]], Value]

# The option that leaves out Numba's runtime, and with it all allocation and counting of references.
NO_RUNTIME = {"_nrt": False}
compiler_lock = global_compiler_lock


def renew_compiler_lock() -> None:
    compiler_lock.__init__()


def user_cache_folder() -> str:
    return str(AppDirs(appname="numba", appauthor=False).user_cache_dir)


def pickled(entry: object) -> bytes:
    """Numba's types, unlike machine code, need its own pickler."""
    return bytes(serialize.dumps(entry))


def reduced(result: CompileResult) -> tuple[object, ...]:
    """Machine code, in a form that can be pickled."""
    return tuple(result._reduce())


def rebuilt(parts: tuple[object, ...], has_runtime: bool) -> CompileResult:
    if has_runtime:
        rtsys.initialize(cpu_target.target_context)
    return CompileResult._rebuild(cpu_target.target_context, *parts)


def address_in_memory(result: CompileResult) -> int:
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def llvm_text(result: CompileResult) -> str:
    return str(result.library.get_llvm_str())


def dispatcher_of(function: Callable[..., object], result: CompileResult) -> Callable[..., object]:
    """For Python to call this one compilation of `function`. It refuses arguments of other types."""
    dispatcher = numba.njit(function)
    dispatcher.add_overload(result)
    dispatcher.disable_compile()
    return dispatcher  # type: ignore[no-any-return]


def define(
    name: Callable[..., object],
    signature_of: Callable[..., Signature | None],
    lower: Lowering,
    *matches: tuple[type[types.Type] | types.Type, ...],
) -> None:
    """Teach Numba a function or operator: its signature for given types, and how to emit a call."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = name
        prefer_literal = True

        def generic(self, arguments: Sequence[types.Type], keywords: object) -> Signature | None:
            return signature_of(*arguments)

    templates.infer_global(name, types.Function(Template))
    for match in matches or [(types.VarArg(types.Any),)]:
        lower_builtin(name, *match)(lower)


def call(
    context: Context, builder: Builder, callee: str | Value, signature: Signature, values: Sequence[Value]
) -> Value:
    """Emit a call to machine code that has Numba's calling convention, by its symbol or its address.

    That convention passes a tuple as its members, however they are nested or named.
    """
    convention = context.call_conv
    function_type = convention.get_function_type(signature.return_type, signature.args)
    if isinstance(callee, str):
        function = cgutils.get_or_insert_function(builder.module, function_type, callee)
    else:
        function = builder.inttoptr(callee, pointer_to(function_type))
    _, result = convention.call_function(builder, function, signature.return_type, signature.args, values)
    return result
