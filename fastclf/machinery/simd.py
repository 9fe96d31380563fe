"""The SIMD vocabulary: one `Vector` type, a whole number of registers wide, for any dtype and CPU.

Vectors take + - * / and comparisons, with each other or with a scalar, which is broadcast and takes
the vector's dtype. A comparison gives a mask for `select`, `any_lane`, & and |. No operation here
is reordered or fused unless it says so.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from fastclf.machinery.compiling import define, primitive, widened
from fastclf.machinery.target import PIECE_BYTES, VECTOR_BYTES
from fastclf.machinery.views import INT, INT32, cell_bytes, cell_type, pointer

Vector: TypeAlias = Any


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _vector_of(view: Any, registers: Any) -> VectorType:
    return VectorType(view.dtype, registers.literal_value * VECTOR_BYTES * 8 // view.dtype.bitwidth)


def _first_vector(*operands: Any) -> Any:
    return next(operand for operand in operands if isinstance(operand, VectorType))


def vector_type(view: Any, registers: int) -> Any:
    return ir.VectorType(cell_type(view), registers * VECTOR_BYTES // cell_bytes(view))


def converted(builder: Any, value: Any, target: Any) -> Any:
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


def _alike(builder: Any, *operands: Any) -> list[Any]:
    target = next(operand.type for operand in operands if isinstance(operand.type, ir.VectorType))
    return [converted(builder, operand, target) for operand in operands]


def llvm(builder: Any, name: str, result: Any, *operands: Any, suffix: str = "") -> Any:
    """Call the LLVM intrinsic `name` on vectors of type `result`."""
    full_name = f"llvm.{name}.v{result.count}{result.element.intrinsic_name}{suffix}"
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), operands)


def emit_load(builder: Any, address: Any, vector: Any, count: Any = None) -> Any:
    address = builder.bitcast(address, vector.as_pointer())
    if count is None:
        return builder.load(address, align=1)
    indexes = ir.VectorType(INT32, vector.count)
    counts = builder.insert_element(indexes(None), builder.trunc(count, INT32), INT32(0))
    counts = builder.shuffle_vector(counts, counts, indexes(None))
    wanted = builder.icmp_signed("<", indexes(list(range(vector.count))), counts)
    return llvm(builder, "masked.load", vector, address, INT32(1), wanted, vector(None), suffix=".p0")


def keep_rolled(builder: Any) -> None:
    """Keep LLVM from unrolling the loop around here. Vector loops are short, and the set-up would not pay."""
    nothing = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(ir.VoidType(), []), "llvm.sideeffect"
    )
    builder.call(nothing, [], attrs=("convergent",))


def emit_store(builder: Any, address: Any, value: Any) -> None:
    keep_rolled(builder)
    target = ir.VectorType(address.type.pointee, value.type.count)
    builder.store(converted(builder, value, target), builder.bitcast(address, target.as_pointer()), align=1)


def _define_sized(emit: Callable[..., Any]) -> Callable[..., Any]:
    """As `primitive`, for `f(view, ..., registers)`: the literal last argument sizes the result."""

    def signature_of(*arguments: Any) -> Any:
        return _vector_of(arguments[0], arguments[-1])(*map(widened, arguments))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *values[:-1], context.get_value_type(signature.return_type))

    define(emit, signature_of, lower)
    return emit


@_define_sized
def load(builder: Any, view: Any, row: Any, column: Any, registers: Any) -> Any:
    """The cells of `view` from (row, column) on."""
    return emit_load(builder, pointer(builder, view, row, column), registers)


@_define_sized
def broadcast(builder: Any, like: Any, scalar: Any, registers: Any) -> Any:
    """`scalar` in every lane, with the dtype of the view `like`."""
    return converted(builder, scalar, registers)


@_define_sized
def load_up_to(builder: Any, view: Any, row: Any, column: Any, end: Any, vector: Any) -> Any:
    """As `load`, but cells from column `end` on are zero, and their memory is not touched."""
    count = builder.sub(end, column)
    address, result = pointer(builder, view, row, column), cgutils.alloca_once(builder, vector)
    with builder.if_else(builder.icmp_signed(">=", count, INT(vector.count)), likely=True) as (whole, part):
        with whole:
            builder.store(emit_load(builder, address, vector), result)
        with part:
            builder.store(emit_load(builder, address, vector, count), result)
    return builder.load(result)


@primitive(lambda *_: types.none)
def store(builder: Any, view: Any, row: Any, column: Any, value: Any) -> None:
    emit_store(builder, pointer(builder, view, row, column), value)


def emit_add_to(builder: Any, address: Any, value: Any) -> None:
    total = emit_load(builder, address, ir.VectorType(address.type.pointee, value.type.count))
    emit_store(builder, address, builder.fadd(total, converted(builder, value, total.type)))


@primitive(lambda *_: types.none)
def add_to(builder: Any, view: Any, row: Any, column: Any, value: Any) -> None:
    """Add `value` to the cells from (row, column) on, in the view's own precision."""
    emit_add_to(builder, pointer(builder, view, row, column), value)


@primitive(lambda view: types.int64)
def lanes(builder: Any, view: Any) -> Any:
    """How many of the view's cells fill a register."""
    return INT(vector_type(view, 1).count)


@primitive(lambda view: types.int64)
def piece_lanes(builder: Any, view: Any) -> Any:
    return INT(PIECE_BYTES // cell_bytes(view))


@primitive(_first_vector)
def fma(builder: Any, *operands: Any) -> Any:
    """a * b + c, rounded once where the CPU can."""
    a, b, c = _alike(builder, *operands)
    return llvm(builder, "fmuladd", a.type, a, b, c)


@primitive(lambda mask, a, b: _first_vector(a, b))
def select(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    return builder.select(mask, *_alike(builder, a, b))


@primitive(_first_vector)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; b where either is NaN."""
    a, b = _alike(builder, a, b)
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@primitive(_first_vector)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; b where either is NaN."""
    a, b = _alike(builder, a, b)
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@primitive(_first_vector)
def absolute(builder: Any, value: Any) -> Any:
    return llvm(builder, "fabs", value.type, value)


@primitive(_first_vector)
def sqrt(builder: Any, value: Any) -> Any:
    return llvm(builder, "sqrt", value.type, value)


@primitive(lambda mask: types.boolean)
def any_lane(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(mask.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@primitive(lambda vector: types.float64)
def lane_sum(builder: Any, value: Any) -> Any:
    value = converted(builder, value, ir.VectorType(ir.DoubleType(), value.type.count))
    while (half := value.type.count // 2) > 0:
        halves = (ir.VectorType(INT32, half)(list(range(start, start + half))) for start in (0, half))
        value = builder.fadd(*(builder.shuffle_vector(value, value, indexes) for indexes in halves))
    return builder.extract_element(value, INT32(0))


def _define_operator(name: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def signature_of(a: Any, b: Any) -> Any:
        if not (isinstance(a, VectorType) or isinstance(b, VectorType)):
            return None
        vector = _first_vector(a, b)
        return (VectorType(types.boolean, vector.lanes) if gives_mask else vector)(widened(a), widened(b))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_alike(builder, *values))

    operands = (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)
    define(name, signature_of, lower, *operands)


def _comparison(symbol: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, symbol, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
    _define_operator(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _instruction))
for _name in ("and_", "or_"):
    _define_operator(getattr(operator, _name), getattr(ir.IRBuilder, _name))
for _name, _symbol in {"lt": "<", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
