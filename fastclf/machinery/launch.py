"""`Kernel`: the bridge from Python to a function that runs once for each of several tasks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Generic, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastclf.machinery import threads
from fastclf.machinery.bounds import CHECKS_BOUNDS, raise_if_trapped
from fastclf.machinery.compiling import SCALAR_TYPES, compiled, entry_point
from fastclf.machinery.llvm_ir import INT, Builder, LlvmType, Value, pointer_to
from fastclf.machinery.numba_private import Context, Lowering, Signature, call, cgutils
from fastclf.machinery.records import Area, Areas, Record, Scratch
from fastclf.machinery.target import CACHE_LINE
from fastclf.machinery.views import View, ViewType, cell_type, make_view, pointer, view_type

Arguments = TypeVar("Arguments")
# The scratch memory of all workers, its layout, and the arguments.
Frame = tuple[object, tuple[int, ...], object]
# A launcher, and the address of the body that it is to run.
Variant = tuple[Callable[[int, int, int, int, Frame], None], int]


class Kernel(Generic[Areas, Arguments]):
    """Decorates `body(task, scratch, arguments)`, whose last two parameters are annotated with records.

    A variant is compiled for each set of dtypes. Arrays must be C-ordered, in native byte order, and of
    the same number of dimensions in every call, or the call is refused.
    """

    def __init__(self, body: Callable[[int, Areas, Arguments], None]) -> None:
        self._body = body
        self.__doc__ = body.__doc__
        self._variants: dict[tuple[object, ...], Variant] = {}
        self._latest: dict[type, Variant] = {}

    def run(
        self,
        areas: Scratch[Areas],
        arguments: Arguments,
        *,
        n_tasks: int = 1,
        work: float = 0,
        n_jobs: int | None = 1,
    ) -> None:
        """Run tasks 0 to n_tasks - 1, which are about `work` flops in all."""
        if n_tasks < 2 or work < 2 * threads.THREAD_WORK:
            self._launch(n_tasks, areas, arguments, 0, 1)
        else:
            threads.run_on_threads(partial(self._launch, n_tasks, areas, arguments), n_tasks, work, n_jobs)
        if CHECKS_BOUNDS:
            raise_if_trapped(self._body.__name__)

    def _launch(
        self, n_tasks: int, areas: Scratch[Areas], arguments: Arguments, spread: int, n_workers: int
    ) -> None:
        frame = np.empty((n_workers, areas.size), areas.dtype), areas.layout, arguments
        try:
            # The launcher checks the types anyway, and they are nearly always those of the last call.
            launcher, body = self._latest[areas.dtype]
            launcher(body, spread, n_workers, n_tasks, frame)
            return
        except (KeyError, TypeError):
            key = areas.dtype, *_dtypes(arguments)
        launcher, body = self._variants.get(key) or self._variants.setdefault(
            key, self._compile(areas, arguments)
        )
        self._latest[areas.dtype] = launcher, body
        launcher(body, spread, n_workers, n_tasks, frame)

    def _compile(self, areas: Scratch[Areas], arguments: Arguments) -> Variant:
        _, area_record, argument_record, _ = self._body.__annotations__.values()
        passed = _passed_type(argument_record, arguments)
        seen = _seen_type(area_record, view_type(areas.dtype)), _seen_type(argument_record, passed)
        memory = types.Array(numba.from_dtype(np.dtype(areas.dtype)), 2, "C")
        frame = types.Tuple([memory, types.Tuple([types.int64] * len(areas.layout)), passed])
        return entry_point(_launch, (*[types.int64] * 4, frame)), compiled(
            self._body, (types.int64, *seen)
        ).address


def _dtypes(argument: object) -> Iterator[object]:
    if isinstance(argument, tuple):
        for member in argument:
            yield from _dtypes(member)
    elif isinstance(argument, np.ndarray):
        yield argument.dtype


def _passed_type(field: type | Record, argument: object) -> types.Type:
    """A read-only array type takes writable arrays too, so that one variant serves both."""
    if isinstance(field, Record) and isinstance(argument, tuple):
        return types.Tuple(list(map(_passed_type, field.fields.values(), argument)))
    if field is View and isinstance(argument, np.ndarray):
        return types.Array(numba.from_dtype(argument.dtype), argument.ndim, "C", readonly=True)
    return SCALAR_TYPES[field]  # type: ignore[index]


def _seen_type(field: type | Record, passed: types.Type) -> types.Type:
    """As the body has it. Every `Area` is of the one type that is `passed` for their record."""
    if isinstance(field, Record):
        members = [passed] * len(field.fields) if isinstance(passed, ViewType) else passed
        return types.BaseTuple.from_types(list(map(_seen_type, field.fields.values(), members)), field.named)
    return ViewType(passed.dtype) if field in (View, Area) else passed


def _launch(body: int, spread: int, n_workers: int, n_tasks: int, frame: Frame) -> None:
    _run_tasks(body, spread, n_workers, n_tasks, frame)


@intrinsic  # type: ignore[untyped-decorator]
def _run_tasks(
    _: object,
    body: types.Type,
    spread: types.Type,
    n_workers: types.Type,
    n_tasks: types.Type,
    frame: types.Type,
) -> tuple[Signature, Lowering]:
    """Leave the arguments on the stack, where each task finds them, and run the tasks."""

    def lower(context: Context, builder: Builder, signature: Signature, values: Sequence[Value]) -> Value:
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


def _task_function(
    context: Context, module: ir.Module, frame: types.Type, stacked_type: LlvmType
) -> ir.Function:
    """Emit `f(frame, task, worker)`, which calls the body with views of the scratch and the arguments."""
    function = ir.Function(module, threads.TASK_FUNCTION, module.get_unique_name("run_task"))
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    address, task, worker = function.args
    stacked = builder.load(builder.inttoptr(address, stacked_type))

    def flattened(member_type: types.Type, member: Value) -> Iterator[tuple[types.Type, Value]]:
        if isinstance(member_type, types.BaseTuple):
            for index, inner in enumerate(member_type):
                yield from flattened(inner, builder.extract_value(member, index))
        elif isinstance(member_type, types.Array):
            array = context.make_array(member_type)(context, builder, member)
            *leading, columns = cgutils.unpack_tuple(builder, array.shape)
            rows = reduce(builder.mul, leading, INT(1))
            yield ViewType(member_type.dtype), make_view(builder, array.data, columns, rows)
        else:
            yield member_type, member

    (area_type, memory), *rest = flattened(frame, builder.extract_value(stacked, 1))
    layout, arguments = [number for _, number in rest[: len(frame[1])]], rest[len(frame[1]) :]
    own = builder.ptrtoint(pointer(builder, memory, worker, INT(0)), INT)
    aligned = builder.and_(builder.add(own, INT(CACHE_LINE - 1)), INT(-CACHE_LINE))
    start = builder.inttoptr(aligned, pointer_to(cell_type(memory)))
    areas = [
        (area_type, make_view(builder, builder.gep(start, [offset]), stride, rows))
        for offset, stride, rows in zip(layout[::3], layout[1::3], layout[2::3], strict=True)
    ]
    argument_types, values = zip((types.int64, task), *areas, *arguments, strict=True)
    call(context, builder, builder.extract_value(stacked, 0), types.none(*argument_types), values)
    builder.ret_void()
    return function
