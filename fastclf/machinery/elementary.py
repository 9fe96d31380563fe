"""exp and log on vectors, since Numba has only scalar calls for them.

They reduce the range by the exponent's bits and sum a short series, to a few units in the last place.
"""

import math
from functools import reduce

import numpy as np
from llvmlite import ir

from fastclf.machinery.compiling import primitive
from fastclf.machinery.llvm_ir import Builder, Value
from fastclf.machinery.simd import Vector, first_vector, llvm

# log 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LOG2_HIGH = 0.693359375
_LOG2_LOW = -2.1219444005469058e-4


class _Format:
    """Constants and bit patterns for the dtype and width of one vector."""

    def __init__(self, builder: Builder, vector: Value) -> None:
        self.builder, self.floats = builder, vector.type
        self.single = vector.type.element == ir.FloatType()
        self.info = np.finfo(np.float32 if self.single else np.float64)
        self.integers = ir.VectorType(ir.IntType(self.info.bits), vector.type.count)
        self.mantissa_bits = self.integer(self.info.nmant)
        # Adding this rounds to an integer, and leaves that integer in the lowest bits.
        self.rounder = self.number(1.5 * 2.0**self.info.nmant)

    def number(self, value: float) -> Value:
        return self.floats([float(value)] * self.floats.count)

    def integer(self, value: int) -> Value:
        return self.integers([value] * self.floats.count)

    def bits(self, value: Value) -> Value:
        return self.builder.bitcast(value, self.integers)

    def from_bits(self, bits: Value) -> Value:
        return self.builder.bitcast(bits, self.floats)

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        return llvm(self.builder, "fmuladd", self.floats, a, b, c)

    def polynomial(self, x: Value, coefficients: list[float]) -> Value:
        """The even and odd terms are summed side by side, since one long chain would wait on itself."""
        square = self.builder.fmul(x, x)
        even, odd = (
            reduce(lambda total, term: self.fma(total, square, term), map(self.number, half[::-1]))
            for half in (coefficients[1::2], coefficients[2::2])
        )
        return self.fma(self.fma(odd, x, even), x, self.number(coefficients[0]))


@primitive(Vector, first_vector)
def exp(builder: Builder, x: Vector) -> Value:
    """exp(x) for x <= 0, as 2^n exp(r) with |r| <= log(2)/2. What would be subnormal is zero."""
    f = _Format(builder, x)
    rounded = f.fma(x, f.number(1 / math.log(2)), f.rounder)
    n = builder.fsub(rounded, f.rounder)
    r = f.fma(n, f.number(-_LOG2_LOW), f.fma(n, f.number(-_LOG2_HIGH), x))
    series = f.polynomial(r, [1 / math.factorial(power) for power in range(7 if f.single else 13)])
    scaled = f.from_bits(builder.add(f.bits(series), builder.shl(f.bits(rounded), f.mantissa_bits)))
    in_range = builder.fcmp_ordered(">", x, f.number(math.log(2 * f.info.tiny)))
    return builder.select(in_range, scaled, f.number(0))


@primitive(Vector, first_vector)
def log1p(builder: Builder, x: Vector) -> Value:
    """log(1 + x) for finite x >= 0, as n log 2 + 2 atanh(s), with 1 + x = 2^n (1 + s) / (1 - s)."""
    f = _Format(builder, x)
    one = f.number(1)
    bits = f.bits(builder.fadd(one, x))
    exponent = builder.lshr(builder.sub(bits, f.bits(f.number(math.sqrt(0.5)))), f.mantissa_bits)
    n = builder.fsub(f.from_bits(builder.add(exponent, f.bits(f.rounder))), f.rounder)
    mantissa = f.from_bits(builder.sub(bits, builder.shl(exponent, f.mantissa_bits)))
    # Where n is 0, x itself has the digits that 1 + x has lost.
    excess = builder.select(builder.fcmp_ordered("==", n, f.number(0)), x, builder.fsub(mantissa, one))
    s = builder.fdiv(excess, builder.fadd(excess, f.number(2)))
    series = f.polynomial(builder.fmul(s, s), [2 / (2 * k + 1) for k in range(5 if f.single else 10)])
    return f.fma(n, f.number(math.log(2)), builder.fmul(s, series))
