"""`NkiTensor`: a strided view of an allocation. No method here moves data."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trnlab.sim.state import layout
from trnlab.sim.state.context import fail, refuse_view, report, shown
from trnlab.sim.state.conversions import require_dtype_name
from trnlab.sim.state.enums import ARGUMENT, ArgumentSpace
from trnlab.sim.state.layout import Shape
from trnlab.sim.state.memory import Memory
from trnlab.sim.state.stacks import is_simulator_code
from trnlab.sim.tensor import addressing, patterns
from trnlab.sim.tensor.addressing import Indirection
from trnlab.sim.tensor.indexing import DynamicSlice, subscript
from trnlab.sim.tensor.known_views import known_view, remember_view
from trnlab.sim.tensor.places import NOWHERE, Place, locate, settle
from trnlab.sim.tensor.python_values import PythonValues, peek
from trnlab.sim.tensor.syntax import TensorSyntax
from trnlab.trace.dtypes import DType
from trnlab.trace.enums import Space
from trnlab.trace.record import Access
from trnlab.trace.sites import Stack

_new_object = object.__new__


class Tensor(TensorSyntax, PythonValues):
    """`shape`, `strides` and `offset` count elements of the flattened allocation."""

    __slots__ = (
        *("memory", "dtype", "shape", "strides", "offset", "indirection", "clamped_at", "overrun_at"),
        *("place", "access", "array", "values", "parts"),
    )

    def __init__(self, memory: Memory, dtype: DType, shape: Shape, strides: Shape, offset: int = 0) -> None:
        self.memory = memory
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.indirection: Indirection | None = None
        self.clamped_at: Stack | None = None
        """Where a slice that gave this tensor its shape ran past the end of its axis."""
        self.overrun_at: Stack | None = None
        """Where a pattern that leaves the allocation was made. It is a fault only once an instruction uses it."""
        self.place: Place | None = None
        self.access: Access | None = None
        self.array: np.ndarray | None = None
        """Its elements, once `isa.values` has found that it may write them directly."""
        self.values: Any = None
        """The same for reading, while all of them are defined."""
        self.parts: dict[Place, Tensor] | None = None
        """The views of it that `known_view` has given."""

    @staticmethod
    def at(memory: Memory, dtype: DType, place: Place) -> Tensor:
        """Loops make most views here, where calling the class would take twice as long."""
        view = _new_object(Tensor)
        view.memory, view.dtype, view.place = memory, dtype, place
        view.shape, view.strides, view.offset = place.shape, place.strides, place.offset
        view.indirection = view.clamped_at = view.overrun_at = view.array = view.values = view.parts = None
        view.access = place.of(memory.allocation)
        return view

    @classmethod
    def of(cls, memory: Memory) -> Tensor:
        allocation = memory.allocation
        return cls(memory, allocation.dtype, allocation.shape, layout.dense_strides(allocation.shape))

    def derive(self, shape: Shape, strides: Shape, offset: int, dtype: DType | None = None) -> Tensor:
        view = Tensor(self.memory, dtype or self.dtype, shape, strides, offset)
        view.indirection, view.clamped_at, view.overrun_at = self.indirection, self.clamped_at, self.overrun_at
        return view

    def bind(self, skip: bool = False, group: int = 16) -> Access:
        """Fix the region that the current instruction uses."""
        if self.indirection is not None:
            self.access = addressing.resolve(self, skip, group)
        elif self.access is None and settle(self) is NOWHERE:
            if self.overrun_at is None or min(self.shape) < 1:
                fail("empty-view", f"an operand has shape {self.shape}", "skip an empty last tile")
            self.access = locate(self)
            addressing.require_inside(self.access, self.overrun_at)
        assert self.access is not None
        return self.access

    # Queries

    @property
    def buffer(self) -> Space | ArgumentSpace:
        allocation = self.memory.allocation
        return ARGUMENT if allocation.is_input else allocation.space

    @property
    def name(self) -> str:
        return self.memory.allocation.name

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def free_size(self) -> int:
        """Elements per partition."""
        return math.prod(self.shape[1:])

    def is_contiguous(self) -> bool:
        first = int(self.memory.allocation.on_chip)
        runs = layout.runs(self.shape[first:], self.strides[first:])
        return not runs or (len(runs) == 1 and runs[0][1] == 1)

    def is_indirect(self) -> bool:
        return self.indirection is not None

    def get_pattern(self) -> list[list[int]]:
        return [[stride, size] for stride, size in zip(self.strides, self.shape, strict=True)]

    def __repr__(self) -> str:
        header = f"NkiTensor(shape={self.shape}, dtype={self.dtype}, buffer={self.buffer.name})"
        in_a_finding = is_simulator_code(sys._getframe(1).f_code)  # which may be stored, and so quotes no values
        return header if in_a_finding or self.indirection or not self.size else f"{header}\n{peek(self)}"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    # Views with fixed addresses

    __getitem__ = subscript

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> Tensor:
        dim = self.checked_axis(dim)
        if not 0 <= start < end <= self.shape[dim]:
            fail(
                "static-index",
                f"slice {start} to {end} is outside axis {dim} of shape {self.shape}",
                "bound the last block with min()",
            )
        return self[(np.s_[:],) * dim + (np.s_[start:end:step],)]

    def select(self, dim: int, index: Any) -> Tensor:
        if isinstance(index, int) and index < 0:
            index = DynamicSlice(index, 1)  # unlike in a subscript, a negative index does not count from the end
        return self[(np.s_[:],) * self.checked_axis(dim) + (index,)]

    def permute(self, dims: Sequence[int]) -> Tensor:
        if sorted(dims) != list(range(self.ndim)):
            refuse_view(f"{tuple(dims)} is not a permutation of the axes of shape {self.shape}", "name each axis once")
        if dims[0] != 0:
            self._require_free_axis(0, "permuted")
        return self.derive(tuple(self.shape[d] for d in dims), tuple(self.strides[d] for d in dims), self.offset)

    def broadcast(self, dim: int, size: int) -> Tensor:
        return self._replace_unit_axis(dim, "broadcast", (operator.index(size),), (0,))

    def squeeze_dim(self, dim: int) -> Tensor:
        return self._replace_unit_axis(dim, "removed", (), ())

    def expand_dim(self, dim: int) -> Tensor:
        dim = self.checked_axis(dim, self.ndim + 1)
        self._require_free_axis(dim, "displaced")
        stride = self.shape[dim] * self.strides[dim] if dim < self.ndim else 1
        return self._splice(dim, dim, (1,), (stride,))

    def reshape_dim(self, dim: int, shape: Sequence[int]) -> Tensor:
        dim = self.checked_axis(dim)
        return self._regroup(dim, dim + 1, shape)

    def flatten_dims(self, start_dim: int, end_dim: int) -> Tensor:
        return self._regroup(self.checked_axis(start_dim), self.checked_axis(end_dim) + 1, (-1,))

    def reshape(self, shape: Sequence[int]) -> Tensor:
        shape = _complete(shape, self.size)
        if shape[0] == self.shape[0] and self._first_axis_is_fixed():
            return self._regroup(1, self.ndim, shape[1:])
        return self._regroup(0, self.ndim, shape)

    def rearrange(
        self, src_pattern: Sequence[Any], dst_pattern: Sequence[Any], fixed_sizes: Mapping[str, int] | None = None
    ) -> Tensor:
        sources, targets = ([(g,) if isinstance(g, str) else g for g in side] for side in (src_pattern, dst_pattern))
        names, order = ([name for group in side for name in group] for side in (sources, targets))
        if len(sources) != self.ndim or sorted(names) != sorted(order):
            refuse_view(
                f"{shown(src_pattern)} -> {shown(dst_pattern)} does not fit shape {self.shape}",
                "name each axis on both sides",
            )
        view = self
        for axis, group in reversed(list(enumerate(sources))):
            view = view.reshape_dim(axis, [(fixed_sizes or {}).get(name, -1) for name in group])
        view = view.permute([names.index(name) for name in order])
        for axis, group in enumerate(targets):
            view = view.flatten_dims(axis, axis + len(group) - 1)
        return view

    def view(self, dtype: object) -> Tensor:
        """The same bytes as another type; the last axis grows or shrinks."""
        new = require_dtype_name(dtype)
        if self.indirection is not None and self.indirection.kind != "columns":
            report("view-after-select", ".view() is called after a run-time index", "call it on the tensor first")
        if new.itemsize == self.dtype.itemsize:
            return self.derive(self.shape, self.strides, self.offset, new)
        counts = [self.dtype.itemsize * n for n in (self.offset, self.shape[-1], *self.strides[:-1])]
        if (self.strides[-1] != 1 and self.shape[-1] > 1) or any(count % new.itemsize for count in counts):
            refuse_view(
                f"shape {self.shape} with strides {self.strides} cannot be read as {new}",
                "make the last axis contiguous and a whole number of the new elements",
            )
        offset, last, *strides = (count // new.itemsize for count in counts)
        return self.derive((*self.shape[:-1], last), (*strides, 1), offset, new)

    reinterpret_cast = view

    @property
    def data(self) -> Tensor:
        """So that a tensor serves wherever a tile grid does."""
        return self

    # Explicit patterns, and run-time addresses

    ap, vector_select, indirect = patterns.ap, patterns.vector_select, patterns.indirect

    def as_index(self) -> Tensor:
        return self

    # Shared by the above

    def require_static_first_axis(self, action: str) -> None:
        if self.indirection is not None and self.indirection.kind != "scalar":
            refuse_view(f"the gathered axis of an indirect view cannot be {action}", "change the index tile instead")

    def _first_axis_is_fixed(self) -> bool:
        return self.memory.allocation.on_chip or self.indirection is not None

    def _require_free_axis(self, axis: int, action: str) -> None:
        if axis == 0:
            self.require_static_first_axis(action)
            if self.memory.allocation.on_chip:
                refuse_view(f"the partition axis of shape {self.shape} cannot be {action}", "use a transpose or a DMA")

    def checked_axis(self, dim: int, count: int | None = None) -> int:
        count = count or self.ndim
        if not -count <= dim < count:
            refuse_view(f"shape {self.shape} has no axis {dim}", f"use an axis below {count}")
        return dim % count

    def _splice(self, first: int, last: int, shape: Shape, strides: Shape) -> Tensor:
        return self.derive(
            self.shape[:first] + shape + self.shape[last:],
            self.strides[:first] + strides + self.strides[last:],
            self.offset,
        )

    def _replace_unit_axis(self, dim: int, action: str, shape: Shape, strides: Shape) -> Tensor:
        dim = self.checked_axis(dim)
        self._require_free_axis(dim, action)
        if self.shape[dim] != 1:
            refuse_view(f"axis {dim} of shape {self.shape} cannot be {action}", "pick an axis of length 1")
        return self._splice(dim, dim + 1, shape, strides)

    def _regroup(self, first: int, last: int, sizes: Sequence[int]) -> Tensor:
        asked = self.place or settle(self), "regroup", first, last, tuple(map(operator.index, sizes))
        view = known_view(self, asked)
        return remember_view(self, asked, self._regrouped(first, last, asked[-1])) if view is None else view

    def _regrouped(self, first: int, last: int, sizes: Shape) -> Tensor:
        old = self.shape[first:last]
        shape = _complete(sizes, math.prod(old))
        if shape == old:
            return self
        self._require_free_axis(first, "split or merged")
        strides = layout.reshaped_strides(old, self.strides[first:last], shape)
        if strides is None:
            refuse_view(
                f"shape {self.shape} with strides {self.strides} has no view with axes {shape}", "copy it first"
            )
        return self._splice(first, last, shape, strides)


def _complete(sizes: Sequence[int], count: int) -> Shape:
    """`sizes` with its -1 worked out, checked to hold `count` elements."""
    shape = tuple(map(operator.index, sizes))
    if shape.count(-1) == 1 and (known := -math.prod(shape)):
        shape = tuple(count // known if size == -1 else size for size in shape)
    if math.prod(shape) != count or any(size < 1 for size in shape):
        refuse_view(f"{count} elements cannot take shape {tuple(sizes)}", "keep the number of elements")
    return shape
