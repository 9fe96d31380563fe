"""The SIMD vocabulary: one `Vector` type, a whole number of registers wide, for any dtype and CPU.

Vectors take + - * / and comparisons, with each other or with a scalar, which is broadcast and takes
the vector's dtype. A comparison gives a mask for `select`, `any_lane`, & and |. No operation here
is reordered or fused unless it says so.
"""

import operator
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Concatenate, SupportsIndex, cast

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastclf.machinery.compiling import Parameters, primitive, widened
from fastclf.machinery.llvm_ir import INT, INT32, Builder, LlvmType, Value, retyped
from fastclf.machinery.numba_private import Context, DataModelManager, Signature, cgutils, define
from fastclf.machinery.target import PIECE_BYTES, VECTOR_BYTES
from fastclf.machinery.views import View, ViewType, accessed, cell_bytes, cell_type


class Vector:
    """This class only tells the type checker what kernels may do with one."""

    def __add__(self, other: "Vector | float") -> "Vector":
        raise NotImplementedError

    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
    __and__ = __or__ = __lt__ = __gt__ = __ge__ = __add__

    def __eq__(self, other: "Vector | float") -> "Vector":  # type: ignore[override]
        raise NotImplementedError

    def __ne__(self, other: "Vector | float") -> "Vector":  # type: ignore[override]
        raise NotImplementedError


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _vector_of(view: ViewType, registers: types.IntegerLiteral) -> VectorType:
    return VectorType(view.dtype, registers.literal_value * VECTOR_BYTES * 8 // view.dtype.bitwidth)


def first_vector(*operands: types.Type) -> VectorType:
    return next(operand for operand in operands if isinstance(operand, VectorType))


def vector_type(view: Value, registers: int) -> LlvmType:
    return ir.VectorType(cell_type(view), registers * VECTOR_BYTES // cell_bytes(view))


def converted(builder: Builder, value: Value, target: LlvmType) -> Value:
    """`value` as the vector type `target`: broadcast if it is a scalar, and rounded or widened."""
    if not isinstance(value.type, ir.VectorType):
        if isinstance(value.type, ir.IntType):
            value = builder.sitofp(value, target.element)
        single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
        single = converted(builder, single, ir.VectorType(target.element, 1))
        return builder.shuffle_vector(single, single, ir.VectorType(INT32, target.count)(None))
    if value.type == target:
        return value
    return (builder.fpext if target.element == ir.DoubleType() else builder.fptrunc)(value, target)


def _alike(builder: Builder, *operands: Value) -> list[Value]:
    target = next(operand.type for operand in operands if isinstance(operand.type, ir.VectorType))
    return [converted(builder, operand, target) for operand in operands]


def llvm(builder: Builder, name: str, result: LlvmType, *operands: Value, suffix: str = "") -> Value:
    """Call the LLVM intrinsic `name` on vectors of type `result`."""
    full_name = f"llvm.{name}.v{result.count}{result.element.intrinsic_name}{suffix}"
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), operands)


def emit_load(
    builder: Builder, view: Value, row: Value, column: Value, vector: LlvmType, count: Value = None
) -> Value:
    """With a `count`, only that many lanes are read, and the rest are zero."""
    address = retyped(builder, accessed(builder, view, row, column, count or INT(vector.count)), vector)
    if count is None:
        return builder.load(address, align=1)
    indexes = ir.VectorType(INT32, vector.count)
    counts = builder.insert_element(indexes(None), builder.trunc(count, INT32), INT32(0))
    counts = builder.shuffle_vector(counts, counts, indexes(None))
    wanted = builder.icmp_signed("<", indexes(list(range(vector.count))), counts)
    return llvm(builder, "masked.load", vector, address, INT32(1), wanted, vector(None), suffix=".p0")


def keep_rolled(builder: Builder) -> None:
    """Keep LLVM from unrolling the loop around here. Vector loops are short, and the set-up would not pay."""
    nothing = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(ir.VoidType(), []), "llvm.sideeffect"
    )
    builder.call(nothing, [], attrs=("convergent",))


def emit_store(builder: Builder, view: Value, row: Value, column: Value, value: Value) -> None:
    keep_rolled(builder)
    target = ir.VectorType(cell_type(view), value.type.count)
    address = retyped(builder, accessed(builder, view, row, column, INT(target.count)), target)
    builder.store(converted(builder, value, target), address, align=1)


def emit_add_to(builder: Builder, view: Value, row: Value, column: Value, value: Value) -> None:
    total = emit_load(builder, view, row, column, ir.VectorType(cell_type(view), value.type.count))
    emit_store(builder, view, row, column, builder.fadd(total, converted(builder, value, total.type)))


def _sized(emit: Callable[Concatenate[Builder, Parameters], Value]) -> Callable[Parameters, Vector]:
    """As `primitive`, for `f(view, ..., registers)`. The last is a literal; `emit` gets its vector type."""

    def signature_of(*arguments: types.Type) -> Signature:
        return _vector_of(arguments[0], arguments[-1])(*map(widened, arguments))

    def lower(context: Context, builder: Builder, signature: Signature, values: Sequence[Value]) -> Value:
        vector = context.get_value_type(signature.return_type)
        return cast(Callable[..., Value], emit)(builder, *values[:-1], vector)

    define(emit, signature_of, lower)
    return cast(Callable[Parameters, Vector], emit)


@_sized
def load(builder: Builder, view: View, row: SupportsIndex, column: int, registers: int) -> Value:
    """The cells of `view` from (row, column) on."""
    return emit_load(builder, view, row, column, registers)


@_sized
def broadcast(builder: Builder, like: View, scalar: float, registers: int) -> Value:
    """`scalar` in every lane, with the dtype of the view `like`."""
    return converted(builder, scalar, registers)


@_sized
def load_up_to(builder: Builder, view: View, row: int, column: int, end: int, registers: int) -> Value:
    """As `load`, but cells from column `end` on are zero, and their memory is not touched."""
    vector: LlvmType = registers
    count, result = builder.sub(end, column), cgutils.alloca_once(builder, vector)
    with builder.if_else(builder.icmp_signed(">=", count, INT(vector.count)), likely=True) as (whole, part):
        with whole:
            builder.store(emit_load(builder, view, row, column, vector), result)
        with part:
            builder.store(emit_load(builder, view, row, column, vector, count), result)
    return builder.load(result)


@primitive(NoneType)
def store(builder: Builder, view: View, row: SupportsIndex, column: int, value: Vector) -> None:
    emit_store(builder, view, row, column, value)


@primitive(NoneType)
def add_to(builder: Builder, view: View, row: int, column: int, value: Vector) -> None:
    """Add `value` to the cells from (row, column) on, in the view's own precision."""
    emit_add_to(builder, view, row, column, value)


@primitive(int)
def lanes(builder: Builder, view: View) -> Value:
    """How many of the view's cells fill a register."""
    return INT(vector_type(view, 1).count)


@primitive(int)
def piece_lanes(builder: Builder, view: View) -> Value:
    return INT(PIECE_BYTES // cell_bytes(view))


@primitive(Vector, first_vector)
def fma(builder: Builder, a: Vector | float, b: Vector | float, c: Vector | float) -> Value:
    """a * b + c, rounded once where the CPU can."""
    return _lanewise(builder, "fmuladd", a, b, c)


@primitive(Vector, lambda mask, a, b: first_vector(a, b))
def select(builder: Builder, mask: Vector, a: Vector | float, b: Vector | float) -> Value:
    return builder.select(mask, *_alike(builder, a, b))


@primitive(Vector, first_vector)
def maximum(builder: Builder, a: Vector | float, b: Vector | float) -> Value:
    """The larger in each lane; b where either is NaN."""
    a, b = _alike(builder, a, b)
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@primitive(Vector, first_vector)
def minimum(builder: Builder, a: Vector | float, b: Vector | float) -> Value:
    """The smaller in each lane; b where either is NaN."""
    a, b = _alike(builder, a, b)
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@primitive(Vector, first_vector)
def absolute(builder: Builder, value: Vector) -> Value:
    return _lanewise(builder, "fabs", value)


@primitive(Vector, first_vector)
def sqrt(builder: Builder, value: Vector) -> Value:
    return _lanewise(builder, "sqrt", value)


@primitive(bool)
def any_lane(builder: Builder, mask: Vector) -> Value:
    bits = builder.bitcast(mask, ir.IntType(_count(mask)))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@primitive(float)
def lane_sum(builder: Builder, value: Vector) -> Value:
    sums = converted(builder, value, ir.VectorType(ir.DoubleType(), _count(value)))
    while (half := _count(sums) // 2) > 0:
        halves = (ir.VectorType(INT32, half)(list(range(start, start + half))) for start in (0, half))
        sums = builder.fadd(*(builder.shuffle_vector(sums, sums, indexes) for indexes in halves))
    return builder.extract_element(sums, INT32(0))


def _count(vector: Value) -> int:
    return int(vector.type.count)


def _lanewise(builder: Builder, name: str, *operands: Value) -> Value:
    alike = _alike(builder, *operands)
    return llvm(builder, name, alike[0].type, *alike)


def _define_operator(
    name: Callable[..., object], emit: Callable[[Builder, Value, Value], Value], gives_mask: bool = False
) -> None:
    def signature_of(a: types.Type, b: types.Type) -> Signature | None:
        if not (isinstance(a, VectorType) or isinstance(b, VectorType)):
            return None
        vector = first_vector(a, b)
        return (VectorType(types.boolean, vector.lanes) if gives_mask else vector)(widened(a), widened(b))

    def lower(context: Context, builder: Builder, signature: Signature, values: Sequence[Value]) -> Value:
        return emit(builder, *_alike(builder, *values))

    operands = (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)
    define(name, signature_of, lower, *operands)


def _comparison(symbol: str) -> Callable[[Builder, Value, Value], Value]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, symbol, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
    _define_operator(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _instruction))
for _name in ("and_", "or_"):
    _define_operator(getattr(operator, _name), getattr(ir.IRBuilder, _name))
for _name, _symbol in {"lt": "<", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
