"""`Kernel`: the bridge from Python to a function that runs once for each of several tasks."""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastclf.machinery import threads
from fastclf.machinery.compiling import call, compiled, entry_point
from fastclf.machinery.target import CACHE_LINE, round_up
from fastclf.machinery.views import INT, ViewType, make_view, pointer


class Scratch(NamedTuple):
    """The private memory of one worker: some areas, each starting on a cache line, not cleared."""

    dtype: type[Any]
    size: int
    layout: tuple[int, ...]


@lru_cache(maxsize=256)
def scratch(dtype: type[Any], *shapes: tuple[int, int]) -> Scratch:
    line = CACHE_LINE // np.dtype(dtype).itemsize
    size, layout = 0, []
    for rows, stride in shapes:
        layout += [size, stride, rows]
        size += round_up(rows * stride, line) + line
    return Scratch(dtype, size + line, tuple(layout))


NO_SCRATCH = scratch(np.float64, (0, 0))


class Kernel:
    """Decorates `body(task, scratch, *arguments)`, in which arrays are views and `scratch` a tuple of them.

    A variant is compiled for each set of dtypes. Arrays must be C-ordered, in native byte order, and of
    the same number of dimensions in every call, or the call is refused.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self._body = body
        self.__doc__ = body.__doc__
        self._variants: dict[tuple[Any, ...], tuple[Any, int]] = {}
        self._latest: dict[type[Any], tuple[Any, int]] = {}

    def run(self, n_tasks: int, work: float, n_jobs: int | None, areas: Scratch, *arguments: Any) -> None:
        """Run tasks 0 to n_tasks - 1, which are about `work` flops in all."""
        if n_tasks < 2 or work < 2 * threads.THREAD_WORK:
            self._launch(n_tasks, areas, arguments, 0, 1)
        else:
            threads.run_on_threads(partial(self._launch, n_tasks, areas, arguments), n_tasks, work, n_jobs)

    def _launch(self, n_tasks: int, areas: Scratch, arguments: Any, spread: int, n_workers: int) -> None:
        frame = np.empty((n_workers, areas.size), areas.dtype), areas.layout, *arguments
        try:
            # The launcher checks the types anyway, and they are nearly always those of the last call.
            launcher, body = self._latest[areas.dtype]
            launcher(body, spread, n_workers, n_tasks, frame)
            return
        except (KeyError, TypeError):
            key = areas.dtype, *[argument.dtype for argument in arguments if type(argument) is np.ndarray]
        launcher, body = self._variants.get(key) or self._variants.setdefault(key, self._compile(frame))
        self._latest[areas.dtype] = launcher, body
        launcher(body, spread, n_workers, n_tasks, frame)

    def _compile(self, frame: tuple[Any, ...]) -> tuple[Any, int]:
        frame_type = types.Tuple([_accepting(numba.typeof(member)) for member in frame])
        body = compiled(self._body, _body_signature(frame_type).args)
        return entry_point(_launch, (*[types.int64] * 4, frame_type)), body.address


def _accepting(member: Any) -> Any:
    """A read-only array type takes writable arrays too, so that one variant serves both."""
    if isinstance(member, types.Array):
        return types.Array(member.dtype, member.ndim, "C", readonly=True)
    return types.int64 if isinstance(member, types.Integer) else member


def _body_signature(frame_type: Any) -> Any:
    memory, layout, *arguments = frame_type
    areas = types.UniTuple(ViewType(memory.dtype), len(layout) // 3)
    seen = [ViewType(each.dtype) if isinstance(each, types.Array) else each for each in arguments]
    return types.none(types.int64, areas, *seen)


def _launch(body: int, spread: int, n_workers: int, n_tasks: int, frame: Any) -> None:
    _run_tasks(body, spread, n_workers, n_tasks, frame)


@intrinsic  # type: ignore[untyped-decorator]
def _run_tasks(_: Any, body: Any, spread: Any, n_workers: Any, n_tasks: Any, frame: Any) -> Any:
    """Leave the arguments on the stack, where each task finds them, and run the tasks."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        body, spread, n_workers, n_tasks, members = values
        stacked = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, [body, members]))
        function = _task_function(context, builder.module, frame, stacked.type)
        address = builder.ptrtoint(stacked, INT)
        with builder.if_else(cgutils.is_null(builder, spread)) as (serial, parallel):
            with serial, cgutils.for_range(builder, n_tasks) as loop:
                builder.call(function, [address, loop.index, INT(0)])
            with parallel:
                counter = builder.ptrtoint(cgutils.alloca_once_value(builder, INT(0)), INT)
                arguments = builder.ptrtoint(function, INT), address, counter, n_workers, n_tasks
                call(context, builder, spread, threads.SPREAD_SIGNATURE, arguments)
        return context.get_dummy_value()

    return types.none(body, spread, n_workers, n_tasks, frame), lower


def _task_function(context: Any, module: Any, frame_type: Any, stacked_type: Any) -> Any:
    """Emit `f(frame, task, worker)`, which calls the body with views of the arguments."""
    function = ir.Function(module, threads.TASK_FUNCTION, module.get_unique_name("run_task"))
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    address, task, worker = function.args
    stacked = builder.load(builder.inttoptr(address, stacked_type))
    members = cgutils.unpack_tuple(builder, builder.extract_value(stacked, 1), len(frame_type))

    def as_view(member_type: Any, member: Any) -> Any:
        if not isinstance(member_type, types.Array):
            return member
        array = context.make_array(member_type)(context, builder, member)
        *leading, columns = cgutils.unpack_tuple(builder, array.shape)
        return make_view(builder, array.data, columns, reduce(builder.mul, leading, INT(1)))

    memory, layout, *arguments = map(as_view, frame_type, members)
    own = builder.ptrtoint(pointer(builder, memory, worker, INT(0)), INT)
    aligned = builder.and_(builder.add(own, INT(CACHE_LINE - 1)), INT(-CACHE_LINE))
    start = builder.inttoptr(aligned, memory.type.elements[0])
    numbers = cgutils.unpack_tuple(builder, layout)
    shapes = zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True)
    areas = [make_view(builder, builder.gep(start, [offset]), *shape) for offset, *shape in shapes]
    values = [task, cgutils.pack_array(builder, areas), *arguments]
    call(context, builder, builder.extract_value(stacked, 0), _body_signature(frame_type), values)
    builder.ret_void()
    return function
