"""Operands' values on their way in and out of an instruction, with the taint of undefined elements beside them."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trnlab.sim.state.context import call_stack, current, fail, holds
from trnlab.sim.state.conversions import narrow
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import FLOATS, NARROW_FLOATS, DType, float8_e4m3fn, float32
from trnlab.trace.enums import Space
from trnlab.trace.findings import describe
from trnlab.trace.record import Access

Taint = np.ndarray | None
BY_OTHER, BY_MATMUL = 1, 2
"""What last wrote an element of PSUM."""
_FLOAT32 = np.dtype(np.float32)
_ROUNDS_ABOVE_240 = 248
_ROUNDED_BY_NUMPY = frozenset({*NARROW_FLOATS, float32} - {float8_e4m3fn})
"""Assigning float32 values to an array of these types rounds them as the engines do."""
_new = tuple.__new__  # calling a named tuple's class takes twice as long


class Values(NamedTuple):
    data: Any
    taint: Taint = None

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Values:
        """Rearranged: the taint goes wherever the data goes."""
        return Values(move(self.data), None if self.taint is None else move(self.taint))


def taint_of(*values: Values) -> Taint:
    """For a result whose each element depends on the same element of each input."""
    worst = None
    for each in values:
        if each.taint is not None:
            worst = each.taint if worst is None else np.maximum(worst, each.taint)
    return worst


def row_taint(*values: Values) -> Taint:
    """For a result that depends on whole rows of the inputs."""
    return taint_of(*(Values(None, v.taint.max(axis=1, keepdims=True)) for v in values if v.taint is not None))


def spoiled(values: Values, where: np.ndarray, rule: str, problem: str, remedy: str) -> Values:
    """`values`, undefined on a device where the mask says so. The rule is broken if those reach an output."""
    core = current()
    code = core.machine.origins.code(describe(rule, f"{core.op}: {problem}", remedy, call_stack()))
    return Values(values.data, taint_of(values, Values(None, where * np.uint8(code))))


def choose(condition: Values, chosen: Values, otherwise: Values) -> Values:
    """`np.where`: an undefined value that is not chosen does no harm."""
    data = np.where(condition.data, chosen.data, otherwise.data)
    if chosen.taint is None and otherwise.taint is None:
        return Values(data, condition.taint)
    taints = (np.uint8(0) if side.taint is None else side.taint for side in (chosen, otherwise))
    return Values(data, taint_of(condition, Values(None, np.where(condition.data, *taints))))


def load_bits(tile: Tensor, held: bool = False) -> Values:
    """An issued operand in its own type, as (first axis, the rest). Skipped rows of a gather are zero.

    With `held`, narrow floats that the launch does not round come as float32.
    """
    access, memory = tile.access, tile.memory
    assert access is not None
    if access.stop <= memory.shadow.clear_to:
        if (values := tile.values) is not None and not memory.has_moved:
            return values
        if (array := tile.array) is not None or (array := memory.direct(access, False)) is not None:
            if access.allocation.on_chip:
                tile.array = array
            if array.ndim != 2:
                return _new(Values, (array.reshape(len(array), -1), None))  # which may be a copy, and so is not kept
            tile.values = values = _new(Values, (array, None))
            return values
    values = Values(memory.read_held(access) if held else memory.read(access), memory.taint(access))
    if access.kept is not None:
        values = values.moved(functools.partial(with_skipped_rows, access))
    return values if len(tile.shape) == 2 else values.moved(lambda array: array.reshape(tile.shape[0], -1))


def undefined_bits(tile: Tensor, taint: Taint) -> np.ndarray | None:
    """Which bits of each element the taint that `load_bits` has just found is about; None if about all."""
    access = tile.access
    assert access is not None
    if taint is None or (bits := tile.memory.undefined_bits(access)) is None:
        return None
    bits = with_skipped_rows(access, bits)
    return np.asarray((taint != 0) * bits.reshape(taint.shape))


def with_skipped_rows(access: Access, rows: np.ndarray) -> np.ndarray:
    if access.kept is None:
        return rows
    full = np.zeros(access.shape, rows.dtype)
    full[access.kept] = rows
    return full


def load(operand: Any) -> Values:
    """An issued operand, or a number, widened to float32 as the engines do."""
    if type(operand) is not Tensor:
        return operand if type(operand) is Values else _new(Values, (np.array(operand, _FLOAT32), None))
    dtype = operand.dtype
    if dtype is float32:
        return load_bits(operand)
    _refuse_packed(dtype)
    data, taint = load_bits(operand, True)
    values = _new(Values, (data.astype(_FLOAT32, copy=False), taint))
    return _as_legacy_float8(values) if dtype is float8_e4m3fn else values


def loaded_ahead(operand: Any) -> Any:
    """A number in the form that `load` takes quickest, for an instruction that repeats. Anything else stays."""
    return operand if operand is None or type(operand) is Tensor else load(operand)


def result_array(dst: Tensor) -> np.ndarray | None:
    """Where NumPy may put a float32 result as it computes it. Ask once the inputs are loaded, and `store` it after."""
    if dst.place is None or not dst.place.takes_results:
        return None
    if dst.array is None:
        dst.array = dst.memory.direct(dst.access, True)  # type: ignore[arg-type]
    return dst.array


def _as_legacy_float8(values: Values) -> Values:
    """Before trn3, `float8_e4m3fn` is converted as `float8_e4m3`, whose highest exponent means infinity or NaN."""
    if not holds("float8-above-240"):
        return values
    above = (np.abs(values.data) >= _ROUNDS_ABOVE_240) & (True if values.taint is None else values.taint == 0)
    if not above.any():
        return values
    problem = (
        f"{np.count_nonzero(above):,} values of float8_e4m3fn are above 240, which {current().target.name} takes for "
        "infinity or NaN"
    )
    return spoiled(values, above, "float8-above-240", problem, "scale the values to at most 240, and use float8_e4m3")


def load_as(source: Tensor, dtype: DType) -> Values:
    """For a copy: the bits if the type stays, else the values by way of float32."""
    if source.dtype is dtype:
        return load_bits(source, held=True)
    if source.dtype.itemsize == dtype.itemsize and (source.dtype.lane or dtype.lane):
        data, taint = load_bits(source)
        return Values(data.view(dtype.storage), taint)
    data, taint = _as_legacy_float8(load(source)) if dtype is float8_e4m3fn else load(source)
    return Values(constant(data, dtype), taint)


def constant(value: Any, dtype: DType) -> np.ndarray:
    """Float32 values rounded to a type."""
    _refuse_packed(dtype)
    values = np.asarray(value, np.float32)
    return values if not current().machine.mode.rounds and dtype in FLOATS else narrow(values, dtype)


def store(dst: Tensor, data: Any, taint: Taint, where: np.ndarray | None = None, by: int = BY_OTHER) -> None:
    """Round float32 results once, into an issued destination."""
    dtype = dst.dtype
    if dtype not in _ROUNDED_BY_NUMPY or where is not None or not dst.memory.allocation.on_chip:
        if dtype is float8_e4m3fn:
            data, taint = _as_legacy_float8(Values(data, taint))
        data = constant(data, dtype)
    store_bits(dst, data, taint, where, by)


def copy(dst: Tensor, src: Tensor, where: np.ndarray | None = None) -> None:
    """From one issued operand to another. If the type stays, the defined bits of an element stay defined."""
    data, taint = load_as(src, dst.dtype)
    keeps_bits = taint is not None and src.dtype is dst.dtype and where is None
    store_bits(dst, data, taint, where, BY_OTHER, undefined_bits(src, taint) if keeps_bits else None)


def store_bits(
    dst: Tensor,
    data: Any,
    taint: Taint,
    where: np.ndarray | None = None,
    by: int = BY_OTHER,
    undefined: np.ndarray | None = None,
) -> None:
    """Write values that broadcast to (first axis, the rest), or have the destination's number of elements.

    `undefined` says which bits of each element the taint is about, if not all.
    """
    access, memory = dst.access, dst.memory
    assert access is not None
    array = None
    if taint is None and where is None and (array := dst.array) is None:
        array = dst.array = memory.direct(access, True)
    if array is None:
        where = None if where is None else _fit(where, access)
        _store_with_care(dst, access, data, taint, where, undefined)
    else:
        if data is not array:
            array[...] = data if getattr(data, "shape", None) == dst.shape else _fit(np.asarray(data), access)
        memory.written = True
        if access.stop > memory.shadow.clear_to:
            memory.shadow.cover(access, 0)
    if memory.matmul_state is not None:
        memory.matmul_state.cover(access, by, where)


def _store_with_care(
    dst: Tensor, access: Access, data: Any, taint: Taint, where: np.ndarray | None, undefined: np.ndarray | None
) -> None:
    memory, machine = dst.memory, current().machine
    data = _fit(np.asarray(data), access)
    taint = _fit(taint, access) if taint is not None and taint.any() else None
    if machine.observer is not None:
        data = machine.observer.store(access, data, where)
    if access.allocation.space is Space.shared_hbm and machine.shares_hbm:
        current().latest.digest = zlib.crc32(np.ascontiguousarray(data).view(np.uint8).data)
    memory.write(access, data, taint, where)
    if not machine.mode.rounds and access.dtype in NARROW_FLOATS:
        memory.keep_unrounded(access, data, where)
    if taint is not None and undefined is not None and ((undefined != 0) & (~undefined != 0)).any():
        memory.shadow.keep_bits(access, _fit(undefined, access))


def _fit(array: np.ndarray, access: Access) -> np.ndarray:
    shape = access.shape
    if array.shape != shape:
        if array.size * access.dtype.itemsize != access.nbytes:
            array = np.broadcast_to(array, (shape[0], access.nbytes // access.dtype.itemsize // shape[0]))
        array = array.reshape(shape)
    return array if access.kept is None else array[access.kept]


def _refuse_packed(dtype: DType) -> None:
    if dtype.lane is not None:
        fail(
            "packed-arithmetic",
            f"{current().op} cannot compute with or convert {dtype}",
            "use it only in copies, quantize_mx and nc_matmul_mx",
        )
