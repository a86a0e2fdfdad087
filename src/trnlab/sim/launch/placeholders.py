"""Arrays that have a shape and a type but no values, and so take no memory. A launch on one skips the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.launch.nested import leaves
from trnlab.trace.dtypes import find_dtype

_OF_SHAPES = {
    *(np.array_split, np.broadcast_to, np.expand_dims, np.may_share_memory, np.moveaxis, np.ndim, np.reshape),
    *(np.result_type, np.shape, np.size, np.split, np.squeeze, np.swapaxes, np.transpose),
}
"""NumPy's functions that look at no value."""


class _Cell(bytes):
    """The one element that all of a placeholder's positions share. It marks every view, also after `np.asarray`."""


class Placeholder(np.ndarray):
    """Views, copies, casts and elementwise results are placeholders again. Whatever needs a value is a `TypeError`."""

    def __repr__(self) -> str:
        return f"placeholder({self.shape}, {self.dtype.name!r})"

    __str__ = __repr__

    def __getitem__(self, key: Any) -> Any:
        picked = np.asarray(self)[key]
        return picked.view(Placeholder) if is_placeholder(picked) else placeholder(np.shape(picked), self.dtype)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        return placeholder(self.shape, dtype)

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return placeholder(self.shape, self.dtype)

    __copy__ = __deepcopy__ = copy

    def flatten(self, *args: Any, **kwargs: Any) -> Any:
        return placeholder(self.size, self.dtype)

    ravel = flatten

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout > 1 or options.keys() - {"dtype"}:
            raise _no_values(ufunc.__name__)
        empty = (np.empty(0, each.dtype) if isinstance(each, np.ndarray) else each for each in inputs)
        return placeholder(np.broadcast_shapes(*map(np.shape, inputs)), ufunc(*empty, **options).dtype)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func not in _OF_SHAPES:
            raise _no_values(func.__name__)
        return super().__array_function__(func, types, args, kwargs)

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise _no_values("this")

    __bool__ = __int__ = __float__ = __index__ = item = tolist = tobytes = _refuse


def placeholder(shape: int | Sequence[int], dtype: Any) -> np.ndarray:
    """An argument by shape and type alone. A launch that is given one is estimated, but computes nothing."""
    sizes = np.broadcast_shapes(shape)
    known = find_dtype(dtype)
    host = np.dtype(known.host if known else dtype)
    return Placeholder(sizes, host, _Cell(host.itemsize), strides=(0,) * len(sizes))


def is_placeholder(value: Any) -> bool:
    while isinstance(value, np.ndarray) and not isinstance(value, Placeholder):
        value = value.base
    return isinstance(value, Placeholder | _Cell)


def has_placeholder(value: Any) -> bool:
    return any(map(is_placeholder, leaves(value)))


def _no_values(what: str) -> TypeError:
    return TypeError(f"{what} needs values, and a trnlab.placeholder has only a shape and a type")
