"""`NkiTensor`: a strided view of an allocation. No method here moves data."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from trnlab.sim import addressing, layout
from trnlab.sim.addressing import Indirection
from trnlab.sim.context import error, fail
from trnlab.sim.dtypes import DType, find_dtype
from trnlab.sim.enums import Space
from trnlab.sim.indexing import DynamicSlice, subscript
from trnlab.sim.layout import Shape
from trnlab.sim.memory import Memory
from trnlab.sim.stream import Access
from trnlab.sim.syntax import TensorSyntax


def require_dtype_name(spec: object) -> DType:
    dtype = find_dtype(spec)
    if dtype is None:
        fail(
            "dtype", "unknown-dtype", f"{spec!r} is not an NKI data type", "use one of nki.language's, such as float32"
        )
    return dtype


def _refuse(problem: str, remedy: str) -> NoReturn:
    fail("invalid-view", "view-form", problem, remedy)


class Tensor(TensorSyntax):
    """`shape`, `strides` and `offset` count elements of the flattened allocation."""

    __slots__ = ("access", "clamped", "dtype", "indirection", "memory", "offset", "shape", "strides")

    def __init__(self, memory: Memory, dtype: DType, shape: Shape, strides: Shape, offset: int = 0) -> None:
        self.memory = memory
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.indirection: Indirection | None = None
        self.clamped = False
        """Whether a slice that made this view ran past the end of its axis."""
        self.access: Access | None = None

    @classmethod
    def of(cls, memory: Memory) -> Tensor:
        allocation = memory.allocation
        return cls(memory, allocation.dtype, allocation.shape, layout.dense_strides(allocation.shape))

    def derive(self, shape: Shape, strides: Shape, offset: int, dtype: DType | None = None) -> Tensor:
        view = Tensor(self.memory, dtype or self.dtype, shape, strides, offset)
        view.indirection, view.clamped = self.indirection, self.clamped
        return view

    def bind(self, skip: bool = False, group: int = 16) -> Access:
        """Fix the region that the current instruction uses."""
        if self.indirection is not None:
            self.access = addressing.resolve(self, skip, group)
        elif self.access is None:
            if min(self.shape) < 1:
                fail("out-of-bounds", "empty-view", f"an operand has shape {self.shape}", "skip an empty last tile")
            self.access = addressing.locate(self)
        return self.access

    # Queries

    @property
    def buffer(self) -> Space:
        return self.memory.allocation.space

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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """The values of this moment, for a debugger. Looking is not a read, and causes no finding."""
        return np.asarray(self.memory.snapshot(self.bind()), dtype)

    def __repr__(self) -> str:
        header = f"NkiTensor(shape={self.shape}, dtype={self.dtype}, buffer={self.buffer.name})"
        return header if self.indirection or not self.size else f"{header}\n{np.asarray(self)}"

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    # Views with fixed addresses

    __getitem__ = subscript

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> Tensor:
        dim = self._axis(dim)
        if not 0 <= start < end <= self.shape[dim]:
            fail(
                "out-of-bounds",
                "static-index",
                f"slice {start} to {end} is outside axis {dim} of shape {self.shape}",
                "bound the last block with min()",
            )
        return self[(np.s_[:],) * dim + (np.s_[start:end:step],)]

    def select(self, dim: int, index: Any) -> Tensor:
        if isinstance(index, int) and index < 0:
            index = DynamicSlice(index, 1)  # unlike in brackets, a negative index does not count from the end
        return self[(np.s_[:],) * self._axis(dim) + (index,)]

    def permute(self, dims: Sequence[int]) -> Tensor:
        if sorted(dims) != list(range(self.ndim)):
            _refuse(f"{tuple(dims)} is not a permutation of the axes of shape {self.shape}", "name each axis once")
        if dims[0] != 0:
            self._require_free_axis(0, "permuted")
        return self.derive(tuple(self.shape[d] for d in dims), tuple(self.strides[d] for d in dims), self.offset)

    def broadcast(self, dim: int, size: int) -> Tensor:
        return self._replace_unit_axis(dim, "broadcast", (size,), (0,))

    def squeeze_dim(self, dim: int) -> Tensor:
        return self._replace_unit_axis(dim, "removed", (), ())

    def expand_dim(self, dim: int) -> Tensor:
        dim = self._axis(dim, self.ndim + 1)
        self._require_free_axis(dim, "displaced")
        stride = self.shape[dim] * self.strides[dim] if dim < self.ndim else 1
        return self._splice(dim, dim, (1,), (stride,))

    def reshape_dim(self, dim: int, shape: Sequence[int]) -> Tensor:
        dim = self._axis(dim)
        return self._regroup(dim, dim + 1, shape)

    def flatten_dims(self, start_dim: int, end_dim: int) -> Tensor:
        return self._regroup(self._axis(start_dim), self._axis(end_dim) + 1, (-1,))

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
            _refuse(f"{src_pattern} -> {dst_pattern} does not fit shape {self.shape}", "name each axis on both sides")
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
        if new.itemsize == self.dtype.itemsize:
            return self.derive(self.shape, self.strides, self.offset, new)
        counts = [self.dtype.itemsize * n for n in (self.offset, self.shape[-1], *self.strides[:-1])]
        if (self.strides[-1] != 1 and self.shape[-1] > 1) or any(count % new.itemsize for count in counts):
            _refuse(
                f"shape {self.shape} with strides {self.strides} cannot be read as {new}",
                "make the last axis contiguous and a whole number of the new elements",
            )
        offset, last, *strides = (count // new.itemsize for count in counts)
        return self.derive((*self.shape[:-1], last), (*strides, 1), offset, new)

    reinterpret_cast = view

    def ap(
        self,
        pattern: Sequence[Sequence[int]],
        offset: int | None = None,
        scalar_offset: Any = None,
        vector_offset: Tensor | None = None,
        indirect_dim: int = 0,
        dtype: object = None,
    ) -> Tensor:
        """A `[[step, count], ...]` pattern on the whole allocation. Only a default offset comes from this view."""
        new = self.dtype if dtype is None else require_dtype_name(dtype)
        strides, shape = (tuple(map(operator.index, column)) for column in zip(*pattern, strict=True))
        start = self.offset * self.dtype.itemsize // new.itemsize if offset is None else operator.index(offset)
        view = Tensor(self.memory, new, shape, strides, start)
        allocation = self.memory.allocation
        if allocation.on_chip and shape[0] > 1 and (strides[0] < 0 or strides[0] * new.itemsize % allocation.row_bytes):
            fail(
                "invalid-view",
                "partition-step",
                f"the pattern's first step is {strides[0]}, but a partition of {allocation} holds "
                f"{allocation.row_bytes // new.itemsize} elements",
                "make the first step the tile's free size",
            )
        if scalar_offset is not None and vector_offset is not None:
            _refuse("the pattern has both scalar_offset and vector_offset", "keep one")
        if scalar_offset is not None:
            return view.with_scalar_index(self, indirect_dim, scalar_offset)
        if vector_offset is not None:
            return view._with_row_indices(self, indirect_dim, vector_offset)
        if min(shape) > 0 and (outside := addressing.overrun(view.bind())):
            fail("out-of-bounds", "pattern", f"the pattern reaches {outside}", "lower its offset or its counts")
        return view

    # Views with run-time addresses

    def as_index(self) -> Tensor:
        return self

    def vector_select(self, dim: int, vector_offset: Tensor) -> Tensor:
        view = self.derive((vector_offset.shape[0], *self.shape[1:]), self.strides, self.offset)
        return view._with_row_indices(self, dim, vector_offset)

    def indirect(self, index: Tensor, num_elem: int | None = None) -> Tensor:
        """Free elements picked by `index`, which each group of partitions reads down its columns."""
        flat = self.reshape((self.shape[0], -1))
        # NKI documents `index.size` as the default, but one group of 16 partitions holds no more than this.
        count = min(index.shape[0], 16) * index.free_size if num_elem is None else num_elem
        view = flat.derive((flat.shape[0], count), flat.strides, flat.offset)
        return view._with_indirection("columns", index, flat, 1)

    def with_scalar_index(self, source: Tensor, axis: int, index: Any) -> Tensor:
        if not hasattr(index, "as_index") or index.as_index().size != 1:
            _refuse("a run-time offset must be a register or a tile of one element", "pass a constant as offset=")
        return self._with_indirection("scalar", index.as_index(), source, axis)

    def _with_row_indices(self, source: Tensor, axis: int, indices: Tensor) -> Tensor:
        if self.memory.allocation.on_chip:
            fail("wrong-memory-space", "gather-source", "vector_offset indexes only HBM", "use nc_n_gather on chip")
        if axis != 0:
            _refuse(f"vector_offset indexes axis 0, not axis {axis}", "reshape the tensor so that the axis is first")
        return self._with_indirection("rows", indices, source, axis)

    def _with_indirection(self, kind: Any, indices: Tensor, source: Tensor, axis: int) -> Tensor:
        if self.indirection is not None:
            _refuse("the view already has a run-time index", "use one run-time index for each view")
        if not isinstance(indices, Tensor) or indices.buffer not in (Space.sbuf, Space.register):
            fail("wrong-memory-space", "index-space", "run-time indices must be in SBUF", "load them first")
        if not indices.dtype.is_integer:
            error("dtype", "index-dtype", f"run-time indices are {indices.dtype}", "use int32 or uint32")
        axis = source._axis(axis)
        self.indirection = Indirection(kind, indices, source.strides[axis] * source.dtype.itemsize, source.shape[axis])
        return self

    # Shared by the above

    def require_static_first_axis(self, action: str) -> None:
        if self.indirection is not None and self.indirection.kind != "scalar":
            _refuse(f"the gathered axis of an indirect view cannot be {action}", "change the index tile instead")

    def _first_axis_is_fixed(self) -> bool:
        return self.memory.allocation.on_chip or self.indirection is not None

    def _require_free_axis(self, axis: int, action: str) -> None:
        if axis == 0:
            self.require_static_first_axis(action)
            if self.memory.allocation.on_chip:
                _refuse(f"the partition axis of shape {self.shape} cannot be {action}", "use a transpose or a DMA")

    def _axis(self, dim: int, count: int | None = None) -> int:
        count = count or self.ndim
        if not -count <= dim < count:
            _refuse(f"shape {self.shape} has no axis {dim}", f"use an axis below {count}")
        return dim % count

    def _splice(self, first: int, last: int, shape: Shape, strides: Shape) -> Tensor:
        return self.derive(
            self.shape[:first] + shape + self.shape[last:],
            self.strides[:first] + strides + self.strides[last:],
            self.offset,
        )

    def _replace_unit_axis(self, dim: int, action: str, shape: Shape, strides: Shape) -> Tensor:
        dim = self._axis(dim)
        self._require_free_axis(dim, action)
        if self.shape[dim] != 1:
            _refuse(f"axis {dim} of shape {self.shape} cannot be {action}", "pick an axis of length 1")
        return self._splice(dim, dim + 1, shape, strides)

    def _regroup(self, first: int, last: int, sizes: Sequence[int]) -> Tensor:
        old = self.shape[first:last]
        shape = _complete(sizes, math.prod(old))
        if shape == old:
            return self
        self._require_free_axis(first, "split or merged")
        strides = layout.reshaped_strides(old, self.strides[first:last], shape)
        if strides is None:
            _refuse(f"shape {self.shape} with strides {self.strides} has no view with axes {shape}", "copy it first")
        return self._splice(first, last, shape, strides)


def _complete(sizes: Sequence[int], count: int) -> Shape:
    """`sizes` with its -1 worked out, checked to hold `count` elements."""
    shape = tuple(map(operator.index, sizes))
    if shape.count(-1) == 1 and (known := -math.prod(shape)):
        shape = tuple(count // known if size == -1 else size for size in shape)
    if math.prod(shape) != count or any(size < 1 for size in shape):
        _refuse(f"{count} elements cannot take shape {tuple(sizes)}", "keep the number of elements")
    return shape
