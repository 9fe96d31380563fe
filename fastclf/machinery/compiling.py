"""The one JIT policy, and the three kinds of function that kernels are made of.

primitive  emits LLVM instructions where it is called.
inline     a few lines of Python that are compiled into each caller.
routine    is compiled and cached by itself, once for each set of argument types, and called through
           the linker. Numba would otherwise optimise it again inside every caller.

Compiled code allocates nothing and raises nothing: it writes into arrays that Python gives it.
"""

import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import numba
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, register_jitable

from fastclf.machinery import cache

Function = TypeVar("Function", bound=Callable[..., Any])

# These two flags let sums vectorise. The others would delete the checks for NaN and infinity.
POLICY = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy", "boundscheck": False}
_INTERNAL = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class Compiled(NamedTuple):
    result: Any
    symbol: str
    address: int
    # The module, name and argument types from which another process can get the same function.
    recipe: tuple[str, str, tuple[Any, ...]]


_compiled: dict[str, Compiled] = {}

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would wait on this lock for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=lambda: global_compiler_lock.__init__(),
    )


def full_name(function: Any) -> str:
    """A name that tells apart the closures of one factory."""
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    variant = [full_name(cell) if isinstance(cell, FunctionType) else str(cell) for cell in cells]
    return ".".join([function.__module__, function.__name__, *variant])


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """An exception in one of LLVM's calls back into Python leaves it half way, and the process crashes."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pressed = []
    signal.signal(signal.SIGINT, lambda _, frame: pressed.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(signal.SIGINT, pressed[0])


def compiled(function: Any, argument_types: tuple[Any, ...], **options: Any) -> Compiled:
    """`function` in machine code: from this process, from the disk cache, or compiled now."""
    if numba.config.DISABLE_JIT:
        raise ValueError(
            "NUMBA_DISABLE_JIT is set, and fastclf's kernels exist only as compiled code; "
            "unset it, or set it to 0, in processes that fit or score"
        )
    symbol = f"fastclf_{function.__name__}_{cache.digest(full_name(function), str(argument_types))}"
    with global_compiler_lock, _ctrl_c_deferred():
        if symbol not in _compiled:
            result = _load(symbol) or _compile(function, argument_types, symbol, options or _INTERNAL)
            address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
            binding.add_symbol(symbol, address)
            _compiled[symbol] = Compiled(
                result, symbol, address, (function.__module__, function.__name__, argument_types)
            )
        return _compiled[symbol]


def _load(symbol: str) -> Any:
    if (entry := cache.load(symbol)) is None:
        return None
    callees, options, reduced = entry
    for module, name, argument_types in callees:
        compiled(getattr(sys.modules[module], name), argument_types)
    if options.get("_nrt", True):
        rtsys.initialize(cpu_target.target_context)
    return CompileResult._rebuild(cpu_target.target_context, *reduced)


def _compile(function: Any, argument_types: tuple[Any, ...], symbol: str, options: dict[str, Any]) -> Any:
    # Numba names machine code after __qualname__ and a counter, which can repeat between processes.
    variant = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    variant.__qualname__ = symbol
    dispatcher = numba.njit(**POLICY, **options)(variant)
    dispatcher.compile(argument_types)
    (result,) = dispatcher.overloads.values()
    # The routines that it calls must be loaded before it, or the linker aborts.
    callees = re.findall(r"^declare .*@(fastclf_\w+)", result.library.get_llvm_str(), re.MULTILINE)
    cache.save(symbol, ([_compiled[callee].recipe for callee in callees], options, result._reduce()))
    return result


def entry_point(function: Any, argument_types: tuple[Any, ...]) -> Any:
    """`function` compiled for Python to call, without the GIL. It refuses arguments of other types."""
    result = compiled(function, argument_types, _nrt=False, nogil=True, no_cfunc_wrapper=True).result
    dispatcher = numba.njit(function)
    dispatcher.add_overload(result)
    dispatcher.disable_compile()
    return dispatcher


def define(name: Any, signature_of: Callable[..., Any], lower: Callable[..., Any], *matches: Any) -> None:
    """Teach Numba a function or operator: its signature for given types, and how to emit a call."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = name
        prefer_literal = True

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature_of(*arguments)

    infer_global(name, types.Function(Template))
    for match in matches or [(types.VarArg(types.Any),)]:
        lower_builtin(name, *match)(lower)


def widened(argument: Any) -> Any:
    """One type for all integers, so that a literal or a narrow one makes no new variant."""
    return types.int64 if isinstance(argument, types.Integer) else types.unliteral(argument)


def primitive(result_of: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(builder, *values)` callable in kernels; `result_of(*types)` gives its type."""

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        def signature_of(*arguments: Any) -> Any:
            return result_of(*arguments)(*map(widened, arguments))

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if signature.return_type is types.none else value

        define(emit, signature_of, lower)
        return emit

    return register


def inline(function: Function) -> Function:
    register_jitable(_nrt=False, forceinline=True, **POLICY)(function)
    return function


def call(context: Any, builder: Any, callee: Any, signature: Any, values: Any) -> Any:
    """Emit a call to machine code that has Numba's calling convention, by its symbol or its address."""
    function_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    if isinstance(callee, str):
        function = cgutils.get_or_insert_function(builder.module, function_type, callee)
    else:
        function = builder.inttoptr(callee, function_type.as_pointer())
    return context.call_conv.call_function(builder, function, signature.return_type, signature.args, values)[
        1
    ]


def routine(function: Function) -> Function:
    def signature_of(*arguments: Any) -> Any:
        return compiled(function, tuple(map(widened, arguments))).result.signature

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call(context, builder, compiled(function, signature.args).symbol, signature, values)

    define(function, signature_of, lower)
    return function
