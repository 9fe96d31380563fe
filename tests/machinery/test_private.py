"""Each private part of Numba or llvmlite that fastclf relies on. A failure names the one that changed."""

import pickle
from collections import namedtuple
from pathlib import Path

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba import types

from fastclf.machinery import numba_private
from fastclf.machinery.compiling import call_address, compiled, entry_point, primitive
from fastclf.machinery.llvm_ir import INT, pointer_to, target_of

pytestmark = pytest.mark.usefixtures("uncached")
Pair = namedtuple("Pair", "first rest")


def tripled(number):
    return 3 * number


def test_llvmlite_still_has_typed_pointers():
    assert target_of(pointer_to(ir.DoubleType())) == ir.DoubleType()


def test_machine_code_survives_pickling():
    result = compiled(tripled, (types.int64,), nogil=True).result
    parts = pickle.loads(numba_private.pickled(numba_private.reduced(result)))
    again = numba_private.rebuilt(parts, has_runtime=True)
    assert numba_private.address_in_memory(again)
    assert numba_private.dispatcher_of(tripled, again)(5) == 15


def test_a_dispatcher_takes_only_the_types_it_was_given():
    with pytest.raises(TypeError):
        entry_point(lambda number: number, (types.int64,))("five")


def test_the_runtime_can_be_left_out():
    def allocating(count):
        return len([0] * count)

    with pytest.raises(Exception, match="NRT"):
        numba.njit(**numba_private.NO_RUNTIME)(allocating)(3)


def test_functions_can_be_defined_by_their_llvm_code():
    @primitive(int)
    def successor(builder, number):
        return builder.add(number, INT(1))

    assert numba.njit(lambda number: successor(number))(41) == 42


def test_the_calling_convention_passes_tuples_as_their_members():
    def write(pair, out):
        out[0] = pair.first + 10 * pair.rest[0] + 100 * pair.rest[1]

    def flat(address, out):
        call_address(address, 1, 2.0, 3.0, out)

    out = np.zeros(1)
    nested = types.NamedTuple([types.int64, types.UniTuple(types.float64, 2)], Pair)
    numba.njit(flat)(compiled(write, (nested, numba.typeof(out))).address, out)
    assert out[0] == 321


def test_the_text_of_machine_code_can_be_read():
    assert "define " in numba_private.llvm_text(compiled(lambda number: -number, (types.float64,)).result)


def test_the_compilers_lock_can_be_taken_again_and_renewed():
    with numba_private.compiler_lock, numba_private.compiler_lock:
        assert numba_private.compiler_lock.is_locked()
    numba_private.renew_compiler_lock()
    assert not numba_private.compiler_lock.is_locked()


def test_the_host_is_described():
    assert all(feature[0] in "+-" for feature in numba_private.get_host_cpu_features().split(",") if feature)
    assert "numba" in Path(numba_private.user_cache_folder()).parts
