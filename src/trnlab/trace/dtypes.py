"""NKI's element types."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

_BY_NAME: dict[str, DType] = {}


class DType(str):
    """An element type. As in NKI it is its own name, so it also serves as a NumPy dtype where one exists."""

    storage: np.dtype[Any]
    """How one element is held."""
    bits: np.dtype[Any]
    """The unsigned integer of the same size."""
    itemsize: int
    is_integer: bool
    lane: np.dtype[Any] | None
    """For a packed type, the type of each of its four values."""

    def __new__(cls, name: str, storage: Any, lane: Any = None) -> DType:
        self = super().__new__(cls, name)
        self.storage = np.dtype(storage)
        self.itemsize = self.storage.itemsize
        self.bits = np.dtype(f"u{self.itemsize}")
        self.lane = None if lane is None else np.dtype(lane)
        self.is_integer = lane is None and self.storage.kind in "iub"
        _BY_NAME[name] = self
        return self

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, other) if isinstance(other, str) else self is find_dtype(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return find_dtype, (str(self),)

    @property
    def host(self) -> np.dtype[Any]:
        """The dtype of a NumPy array of this type. A packed type is a record with one field of its own name."""
        return self.storage if self.lane is None else np.dtype([(str(self), self.storage)])


bool_ = DType("bool", np.bool_)
int8 = DType("int8", np.int8)
int16 = DType("int16", np.int16)
int32 = DType("int32", np.int32)
int64 = DType("int64", np.int64)
"""From NKI 0.7, for DMAs and scalars only."""
uint8 = DType("uint8", np.uint8)
uint16 = DType("uint16", np.uint16)
uint32 = DType("uint32", np.uint32)
float16 = DType("float16", np.float16)
float32 = DType("float32", np.float32)
bfloat16 = DType("bfloat16", ml_dtypes.bfloat16)
tfloat32 = DType("tfloat32", np.float32)
float8_e4m3 = DType("float8_e4m3", ml_dtypes.float8_e4m3)
float8_e4m3fn = DType("float8_e4m3fn", ml_dtypes.float8_e4m3fn)
float8_e5m2 = DType("float8_e5m2", ml_dtypes.float8_e5m2)
float8_e8m0fnu = DType("float8_e8m0fnu", ml_dtypes.float8_e8m0fnu)
float8_e4m3fn_x4 = DType("float8_e4m3fn_x4", np.uint32, lane=ml_dtypes.float8_e4m3fn)
float8_e5m2_x4 = DType("float8_e5m2_x4", np.uint32, lane=ml_dtypes.float8_e5m2)
float4_e2m1fn_x4 = DType("float4_e2m1fn_x4", np.uint16, lane=ml_dtypes.float4_e2m1fn)

INTEGERS = (int8, int16, int32, uint8, uint16, uint32)
FLOAT8 = (float8_e4m3, float8_e4m3fn, float8_e5m2)
NARROW_FLOATS = (*FLOAT8, bfloat16, float16)
FLOATS = (*NARROW_FLOATS, tfloat32, float32)
PACKED = (float8_e4m3fn_x4, float8_e5m2_x4, float4_e2m1fn_x4)


def find_dtype(spec: object) -> DType | None:
    """The NKI type that a name, or a NumPy, JAX or torch dtype, stands for."""
    if isinstance(spec, str):
        return _BY_NAME.get(spec)
    if isinstance(spec, type) and (issubclass(spec, np.generic) or type(spec).__module__.startswith("jax.")):
        spec = np.dtype(spec)
    if isinstance(spec, np.dtype):
        return _BY_NAME.get(spec.names[0] if spec.names else spec.name)
    if type(spec).__module__ == "torch":
        return _BY_NAME.get(str(spec).removeprefix("torch."))
    return None
