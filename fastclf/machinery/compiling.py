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
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar, cast

import numba
from llvmlite import binding
from numba import types
from numba.extending import register_jitable

from fastclf.machinery import cache, numba_private
from fastclf.machinery.llvm_ir import Builder, Value
from fastclf.machinery.numba_private import (
    NO_RUNTIME,
    CompileResult,
    Context,
    Signature,
    call,
    compiler_lock,
    define,
)

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., object])

# These two flags let sums vectorise. The others would delete the checks for NaN and infinity.
POLICY = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy", "boundscheck": False}
SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
_INTERNAL = {**NO_RUNTIME, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class Compiled(NamedTuple):
    result: CompileResult
    symbol: str
    address: int
    # The module, name and argument types from which another process can get the same function.
    recipe: tuple[str, str, tuple[types.Type, ...]]


_compiled: dict[str, Compiled] = {}

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would wait on this lock for ever.
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=numba_private.renew_compiler_lock,
    )


def full_name(function: Callable[..., object]) -> str:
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


def compiled(
    function: Callable[..., object], argument_types: tuple[types.Type, ...], **options: bool
) -> Compiled:
    """`function` in machine code: from this process, from the disk cache, or compiled now."""
    if numba.config.DISABLE_JIT:
        raise ValueError(
            "NUMBA_DISABLE_JIT is set, and fastclf's kernels exist only as compiled code; "
            "unset it, or set it to 0, in processes that fit or score"
        )
    symbol = f"fastclf_{function.__name__}_{cache.digest(full_name(function), str(argument_types))}"
    with compiler_lock, _ctrl_c_deferred():
        if symbol not in _compiled:
            result = _load(symbol) or _compile(function, argument_types, symbol, options or _INTERNAL)
            address = numba_private.address_in_memory(result)
            binding.add_symbol(symbol, address)
            _compiled[symbol] = Compiled(
                result, symbol, address, (function.__module__, function.__name__, argument_types)
            )
        return _compiled[symbol]


def _load(symbol: str) -> CompileResult | None:
    if (entry := cache.load(symbol)) is None:
        return None
    callees, has_runtime, parts = entry
    for module, name, argument_types in callees:
        compiled(getattr(sys.modules[module], name), argument_types)
    return numba_private.rebuilt(parts, has_runtime)


def _compile(
    function: Callable[..., object],
    argument_types: tuple[types.Type, ...],
    symbol: str,
    options: Mapping[str, bool],
) -> CompileResult:
    # Numba names machine code after __qualname__ and a counter, which can repeat between processes.
    variant = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    variant.__qualname__ = symbol
    dispatcher = numba.njit(**POLICY, **options)(variant)
    dispatcher.compile(argument_types)
    (result,) = dispatcher.overloads.values()
    # The routines that it calls must be loaded before it, or the linker aborts.
    callees = re.findall(r"^declare .*@(fastclf_\w+)", numba_private.llvm_text(result), re.MULTILINE)
    recipes, has_runtime = (
        [_compiled[callee].recipe for callee in callees],
        not NO_RUNTIME.keys() <= options.keys(),
    )
    cache.save(symbol, (recipes, has_runtime, numba_private.reduced(result)))
    return result


def entry_point(function: Function, argument_types: tuple[types.Type, ...]) -> Function:
    """`function` compiled for Python to call, without the GIL. It refuses arguments of other types."""
    result = compiled(function, argument_types, **NO_RUNTIME, nogil=True, no_cfunc_wrapper=True).result
    return cast(Function, numba_private.dispatcher_of(function, result))


def widened(argument: types.Type) -> types.Type:
    """One type for all integers, so that a literal or a narrow one makes no new variant."""
    return types.int64 if isinstance(argument, types.Integer) else types.unliteral(argument)


def primitive(
    result: type[Result], numba_type: Callable[..., types.Type] | None = None
) -> Callable[[Callable[Concatenate[Builder, Parameters], Value]], Callable[Parameters, Result]]:
    """Make `emit(builder, *arguments)` a function that kernels call as `emit(*arguments)`.

    Annotations are those that kernels see; `emit` gets the LLVM value of each. Unless the `result` is a
    scalar or None, `numba_type(*the arguments' types)` gives its type.
    """

    def register(emit: Callable[Concatenate[Builder, Parameters], Value]) -> Callable[Parameters, Result]:
        def signature_of(*arguments: types.Type) -> Signature:
            return (numba_type(*arguments) if numba_type else SCALAR_TYPES[result])(*map(widened, arguments))

        def lower(context: Context, builder: Builder, signature: Signature, values: Sequence[Value]) -> Value:
            value = cast(Callable[..., Value], emit)(builder, *values)
            return context.get_dummy_value() if signature.return_type is types.none else value

        define(emit, signature_of, lower)
        return cast(Callable[Parameters, Result], emit)

    return register


def inline(function: Function) -> Function:
    register_jitable(**NO_RUNTIME, forceinline=True, **POLICY)(function)
    return function


def routine(function: Function) -> Function:
    def signature_of(*arguments: types.Type) -> Signature:
        return compiled(function, tuple(map(widened, arguments))).result.signature

    def lower(context: Context, builder: Builder, signature: Signature, values: Sequence[Value]) -> Value:
        return call(context, builder, compiled(function, signature.args).symbol, signature, values)

    define(function, signature_of, lower)
    return function


def call_address(address: int, *arguments: object) -> None:
    """In a kernel, call what `compiled` gave this address, with arguments of the types that it was given."""
    raise NotImplementedError


define(
    call_address,
    lambda *arguments: types.none(*map(widened, arguments)),
    lambda context, builder, signature, values: call(
        context, builder, values[0], types.none(*signature.args[1:]), values[1:]
    ),
)
