"""The device's conversions between the element types and float32."""

from __future__ import annotations

import numpy as np

from trnlab.sim.state.context import fail, shown
from trnlab.trace.dtypes import DType, bool_, find_dtype, float4_e2m1fn_x4, tfloat32

_NIBBLE_SHIFTS = np.array([0, 4, 8, 12], np.uint16)


def require_dtype_name(spec: object) -> DType:
    dtype = find_dtype(spec)
    if dtype is None:
        fail("unknown-dtype", f"{shown(spec)} is not an NKI data type", "use one of nki.language's")
    return dtype


def narrow(values: np.ndarray, dtype: DType) -> np.ndarray:
    """Round float32 values to `dtype` as the engines do: to nearest, ties to even, and integers saturate."""
    if dtype is tfloat32:
        return round_to_tfloat32(values)
    if dtype.is_integer and dtype is not bool_:
        limits = np.iinfo(dtype.storage)
        # The 32-bit limits are not float32 numbers, so they are applied in float64.
        rounded = np.rint(values, dtype=np.float64 if dtype.itemsize == 4 else np.float32)
        values = np.where(np.isnan(rounded), 0, np.clip(rounded, limits.min, limits.max))
    return values.astype(dtype.storage, copy=False)


def round_to_tfloat32(values: np.ndarray) -> np.ndarray:
    """Keep 10 of float32's 23 mantissa bits."""
    bits = values.view(np.uint32)
    rounded = ((bits >> 13 & 1) + bits + 0x0FFF) & 0xFFFFE000
    return np.where(np.isnan(values), values, rounded.view(np.float32))


def unpack(packed: np.ndarray, dtype: DType) -> np.ndarray:
    """The float32 values of packed elements, on a new last axis of four."""
    if dtype is float4_e2m1fn_x4:
        lanes = (packed[..., None] >> _NIBBLE_SHIFTS & 0xF).astype(np.uint8)
    else:
        lanes = np.ascontiguousarray(packed)[..., None].view(np.uint8)
    return lanes.view(dtype.lane).astype(np.float32)


def pack(values: np.ndarray, dtype: DType) -> np.ndarray:
    """The inverse of `unpack`, with rounding."""
    lanes = np.ascontiguousarray(values.astype(dtype.lane)).view(np.uint8)
    if dtype is float4_e2m1fn_x4:
        return np.bitwise_or.reduce(lanes.astype(np.uint16) << _NIBBLE_SHIFTS, axis=-1)
    return lanes.view(np.uint32)[..., 0]
