"""Cycle counts that several instructions share. They are AWS's published estimates, not measurements.

Sources: the instruction cost tables of the Neuron 2.26 NKI reference, and the Trainium2 and Trainium3 architecture
guides for the faster 16-bit modes.
"""

from __future__ import annotations

from trnlab.sim.state.context import current
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import bfloat16, float16
from trnlab.trace.enums import Engine, Space

MIN_ISSUE = 64
"""The least gap between two instructions of one engine."""
GPSIMD_START = 150
DYNAMIC_COPY = 600


def one_pass(tile: Tensor, cycles_per_element: float = 1) -> float:
    return max(MIN_ISSUE, cycles_per_element * tile.free_size)


def on_gpsimd(tile: Tensor, cycles_per_element: float = 1) -> float:
    return GPSIMD_START + cycles_per_element * tile.free_size


def all_16_bit(*tiles: Tensor) -> bool:
    return all(tile.dtype is bfloat16 or tile.dtype is float16 for tile in tiles)


def all_in_sbuf(*tiles: Tensor) -> bool:
    return all(tile.memory.allocation.space is Space.sbuf for tile in tiles)


def streaming(engine: Engine, dst: Tensor, src: Tensor) -> float:
    """A copy or `tensor_scalar`."""
    if engine is Engine.gpsimd:
        return on_gpsimd(dst)
    speed, generation = 1, current().target.generation
    if all_16_bit(dst, src) and generation >= (3 if engine is Engine.vector else 4):
        dense, in_sbuf = dst.strides[-1] == src.strides[-1] == 1, all_in_sbuf(dst, src)
        speed = 4 if dense and in_sbuf and engine is Engine.vector else 2 if dense or in_sbuf else 1
    elif engine is Engine.vector and generation >= 3 and all_in_sbuf(dst, src):
        speed = 2  # the guide gives the engine a width of 256 for other types, and this form leaves it a port to spare
    return max(DYNAMIC_COPY if dst.indirection or src.indirection else 0, one_pass(dst, 1 / speed))


def two_inputs(dst: Tensor, first: Tensor, second: Tensor) -> float:
    """The Vector Engine reads two SBUF inputs through one port, unless they are 16-bit."""
    if not all_in_sbuf(first, second):
        return one_pass(dst)
    dense = dst.strides[-1] == first.strides[-1] == second.strides[-1] == 1
    packed = all_16_bit(dst, first, second) and (dense or current().target.generation >= 3)
    return one_pass(dst, 1 if packed else 2)
