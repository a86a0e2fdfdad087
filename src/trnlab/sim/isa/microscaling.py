"""MX formats on trn3: groups of 8 partitions by 4 values that share a power-of-two scale."""

from __future__ import annotations

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.matmul import check_matmul, deposit
from trnlab.sim.isa.rules import PSUM, SBUF, require
from trnlab.sim.isa.values import Values, load, load_bits, store_bits, taint_of
from trnlab.sim.state.context import call_stack, current
from trnlab.sim.state.conversions import pack, unpack
from trnlab.sim.state.definedness import UNWRITTEN
from trnlab.sim.state.features import has
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.differences import DOUBLED_MX_SCALE
from trnlab.trace.enums import Engine
from trnlab.trace.findings import describe
from trnlab.trace.targets import PARTITIONS

_GROUP, _LANES, _QUADRANT, _BIAS = 8, 4, 32, 127
_SCALE_TYPES = (dtypes.float8_e8m0fnu, dtypes.uint8)


@instruction(since=4)
def quantize_mx(dst: Tensor, src: Tensor, dst_scale: Tensor) -> None:
    """Quantise 16-bit floats to MXFP8. From NKI 0.5, the scale is twice that of the OCP sample algorithm."""
    rules.require_space(SBUF, dst=dst, src=src, dst_scale=dst_scale)
    rules.require_dtype((dtypes.bfloat16, dtypes.float16), src=src)
    rules.require_dtype((dtypes.float8_e4m3fn_x4, dtypes.float8_e5m2_x4), dst=dst)
    rules.require_extent(dst.shape[0], _LANES * dst.free_size, src=src)
    if src.strides[-1] != 1 and src.shape[-1] > 1:
        rules.broken("strided-quantize-source", "a src with gaps is reported not to compile", "copy it first")
    rows = _scale_rows(dst, dst_scale=dst_scale)
    computes = issue(
        Engine.vector, {"dst": dst, "dst_scale": dst_scale}, {"src": src, "dst_scale": dst_scale}, unaligned=[dst_scale]
    )
    if not computes or not dst.dtype.lane:
        return
    groups = load(src).moved(lambda array: array.reshape(rows.size, _GROUP, -1, _LANES))
    largest = Values(np.abs(groups.data), groups.taint).moved(lambda array: array.max(axis=(1, 3)))
    limits = ml_dtypes.finfo(dst.dtype.lane)
    exponents = np.maximum((largest.data.view(np.int32) >> 23 & 0xFF) - (limits.maxexp - 1 - has(DOUBLED_MX_SCALE)), 0)
    scaled = np.ldexp(groups.data, (_BIAS - exponents)[:, None, :, None])
    packed = pack(np.clip(scaled, float(limits.min), float(limits.max)), dst.dtype)
    store_bits(dst, packed, None if largest.taint is None else np.repeat(largest.taint, _GROUP, axis=0))

    def spread(array: np.ndarray) -> np.ndarray:
        full = np.zeros((dst_scale.shape[0], array.shape[1]), array.dtype)
        full[rows] = array
        return full

    scales, taint = Values(exponents.astype(np.uint8), largest.taint).moved(spread)
    store_bits(dst_scale, scales.view(dst_scale.dtype.storage), taint, spread(np.ones((rows.size, 1), bool)))
    _tolerate_gaps(dst_scale)


def _tolerate_gaps(scale: Tensor) -> None:
    """Scales fill only four partitions of each 32, and AWS's kernels store the whole tile, gaps and all."""
    assert scale.access is not None
    gaps = np.broadcast_to(scale.memory.shadow.get(scale.access) == UNWRITTEN, scale.shape)
    if gaps.any():
        problem = f"the partitions of {scale.memory.allocation} that hold no scale are unwritten, and reach an output"
        remedy = "store only the first four partitions of each 32"
        finding = describe("scale-gaps", problem, remedy, call_stack())
        scale.memory.shadow.set(scale.access, current().machine.origins.code(finding), gaps)


@instruction(since=4, rule="ocp-float8-matmul")
def nc_matmul_mx(
    dst: Tensor,
    stationary: Tensor,
    moving: Tensor,
    stationary_scale: Tensor,
    moving_scale: Tensor,
    tile_position: Sequence[int] | None = None,
    tile_size: Sequence[int] | None = None,
    accumulate: bool | None = None,
) -> None:
    """`nc_matmul` on scaled, packed inputs; it also contracts over the four values of each element."""
    rules.require_space(PSUM, dst=dst)
    scales = {"stationary_scale": stationary_scale, "moving_scale": moving_scale}
    rules.require_space(SBUF, stationary=stationary, moving=moving, **scales)
    rules.require_dtype(dtypes.PACKED, stationary=stationary, moving=moving)
    rules.require_dtype((dtypes.float32, dtypes.bfloat16), dst=dst)
    size, columns = stationary.free_size, moving.free_size
    require(size % 2 == 0, "mx-even", f"the free size of stationary is {size}", "make it even")
    tiling = check_matmul(dst, stationary, moving, size, columns, tile_position, tile_size)
    require(not tiling or tiling[1][1] == PARTITIONS, "tiling", "it has no column tiling", "use a column size of 128")
    rows = _scale_rows(stationary, stationary_scale=stationary_scale)
    _scale_rows(moving, moving_scale=moving_scale)
    reads = {"stationary": stationary, "moving": moving, **scales, "dst": None if accumulate is False else dst}
    flops = 2 * _LANES * stationary.size * columns
    computes = issue(Engine.tensor, {"dst": dst}, reads, unaligned=list(scales.values()), flops=flops, mode=tiling)
    if computes and stationary.dtype.lane and moving.dtype.lane:
        left, right = _dequantised(stationary, stationary_scale, rows), _dequantised(moving, moving_scale, rows)
        deposit(dst, left, right, accumulate)


def _scale_rows(data: Tensor, **scale: Tensor) -> np.ndarray:
    """The partitions of a scale tile that hold scales: the first four of each 32."""
    ((name, tile),) = scale.items()
    if data.shape[0] % _QUADRANT or tile.dtype.itemsize != 1:
        rules.mismatch(
            f"MX data has {data.shape[0]} partitions and {tile.dtype} scales, not 32s of them and bytes", data
        )
    rules.require_dtype(_SCALE_TYPES, **scale)
    groups = np.arange(data.shape[0] // _GROUP)
    rows = groups // _LANES * _QUADRANT + groups % _LANES
    if tile.shape[0] <= rows[-1] or tile.free_size != data.free_size:
        rules.mismatch(f"{name} has shape {tile.shape}, but needs {rows[-1] + 1} x {data.free_size} elements", tile)
    return rows


def _dequantised(data: Tensor, scale: Tensor, rows: np.ndarray) -> Values:
    """As (partitions * 4, free size) float32."""
    packed = load_bits(data)
    scales = load_bits(scale).moved(lambda array: array[np.repeat(rows, _GROUP)])
    if scales.taint is not None:
        scales = Values(scales.data, current().machine.origins.blame_tolerated(scales.taint, scale.memory.allocation))
    exponents = scales.data.view(np.uint8).astype(np.int32) - _BIAS
    values = np.ldexp(unpack(packed.data, data.dtype), exponents[..., None])
    return Values(values.transpose(0, 2, 1).reshape(-1, data.free_size), taint_of(packed, scales))
