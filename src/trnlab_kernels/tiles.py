"""Shorthands for instructions that put their result in a fresh tile, in SBUF unless `buffer` says otherwise."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

with suppress(ImportError):
    import nki.lnc

P_MAX = 128
BANK = 512  # float32 values in a partition of one PSUM bank, and so the widest matmul
EXPONENT_BITS = 0x7F800000
VECTOR = nisa.engine.vector  # named, so that a chain of small steps does not hop between engines
AHEAD = nisa.dge_mode.none
"""Descriptors made before the launch, so that a DMA need not queue on GpSimd. Not for use inside a device loop."""


def has_lnc_module() -> bool:
    """NKI 0.8 adds `nki.lnc`, and deprecates registers and the exchanges of `nki.isa`."""
    return hasattr(nki, "lnc")


def is_trn1() -> bool:
    return bool(nisa.get_nc_version() == nisa.nc_version.gen2)


def loop_bound(count_sb: Any) -> Any:
    """A [1, 1] tile of int32, as the bound of a device loop."""
    if has_lnc_module():
        return nisa.scalar_load(count_sb)
    register = nisa.register_alloc()
    nisa.register_load(register, count_sb)
    return register


def sbuf(shape: tuple[int, ...], dtype: Any = nl.float32) -> Any:
    return nl.ndarray(shape, dtype=dtype, buffer=nl.sbuf)


def load(source_hbm: Any, dge_mode: Any = nisa.dge_mode.unknown) -> Any:
    tile_sb = sbuf(source_hbm.shape, source_hbm.dtype)
    nisa.dma_copy(dst=tile_sb, src=source_hbm, dge_mode=dge_mode)
    return tile_sb


def in_hbm(tile_sb: Any) -> Any:
    """A copy in this core's own HBM, from where it can be loaded in another layout."""
    copy_hbm = nl.ndarray(tile_sb.shape, dtype=tile_sb.dtype, buffer=nl.private_hbm)
    nisa.dma_copy(dst=copy_hbm, src=tile_sb)
    return copy_hbm


def as_row(column_sb: Any) -> Any:
    """[P, 1] float32 as [1, P], which is one run for a DMA to store."""
    row_psum = nl.ndarray((1, column_sb.shape[0]), dtype=nl.float32, buffer=nl.psum)
    nisa.nc_transpose(row_psum, column_sb, engine=nisa.engine.tensor)
    return cast(row_psum, nl.float32)


def filled(shape: tuple[int, ...], value: float, dtype: Any = nl.float32) -> Any:
    tile_sb = sbuf(shape, dtype)
    nisa.memset(dst=tile_sb, value=value)
    return tile_sb


def cast(data: Any, dtype: Any) -> Any:
    result_sb = sbuf(data.shape, dtype)
    nisa.tensor_copy(dst=result_sb, src=data)
    return result_sb


def combine(left: Any, op: Any, right: Any, buffer: Any = nl.sbuf) -> Any:
    """left op right, element by element."""
    result = nl.ndarray(left.shape, dtype=nl.float32, buffer=buffer)
    nisa.tensor_tensor(dst=result, data1=left, data2=right, op=op)
    return result


def apply(data: Any, op0: Any, operand0: Any, op1: Any = None, operand1: Any = None) -> Any:
    """(data op0 operand0) op1 operand1, where an operand is a number or one value for each partition."""
    result_sb = sbuf(data.shape)
    nisa.tensor_scalar(dst=result_sb, data=data, op0=op0, operand0=operand0, op1=op1, operand1=operand1, engine=VECTOR)
    return result_sb


def apply_and_combine(data: Any, op0: Any, operand0: Any, op1: Any, right: Any, buffer: Any = nl.sbuf) -> Any:
    """(data op0 operand0) op1 right, where `right` is a whole tile."""
    result = nl.ndarray(data.shape, dtype=nl.float32, buffer=buffer)
    nisa.scalar_tensor_tensor(dst=result, data=data, op0=op0, operand0=operand0, op1=op1, operand1=right)
    return result


def reciprocal(data: Any) -> Any:
    result_sb = sbuf(data.shape)
    nisa.reciprocal(dst=result_sb, data=data)
    return result_sb


def reduce_last(data: Any, op: Any) -> Any:
    """The last axis reduced. It stays, with length 1, if it is the only free axis."""
    rank = len(data.shape)
    result_sb = sbuf(data.shape[: rank - 1] if rank > 2 else (data.shape[0], 1))
    nisa.tensor_reduce(dst=result_sb, op=op, data=data, axis=(rank - 1,))
    return result_sb


def keep_bits(data: Any, mask: int) -> Any:
    """The float32 values whose bits are those of `data` under a mask, given as a signed integer."""
    result_sb = sbuf(data.shape)
    nisa.tensor_scalar(dst=result_sb.view(nl.int32), data=data.view(nl.int32), op0=nl.bitwise_and, operand0=mask)
    return result_sb
