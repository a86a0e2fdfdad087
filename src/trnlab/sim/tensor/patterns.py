"""Views given by an explicit access pattern, or by indices that exist only at run time. They are `Tensor`'s methods."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trnlab.sim.state.context import call_stack, fail, refuse_view, report
from trnlab.sim.state.conversions import require_dtype_name
from trnlab.sim.state.features import require_feature
from trnlab.sim.tensor import addressing
from trnlab.sim.tensor.addressing import Indirection
from trnlab.sim.tensor.places import locate
from trnlab.sim.tensor.python_values import peek
from trnlab.trace.differences import DYNAMIC_PATTERNS
from trnlab.trace.dtypes import int64
from trnlab.trace.enums import Space

if TYPE_CHECKING:
    from trnlab.sim.tensor.view import Tensor


def ap(
    tensor: Tensor,
    pattern: Sequence[Sequence[int]],
    offset: int | None = None,
    scalar_offset: Any = None,
    vector_offset: Tensor | None = None,
    indirect_dim: int = 0,
    dtype: object = None,
) -> Tensor:
    """A `[[step, count], ...]` pattern on the whole allocation. `offset` counts from this view's first element."""
    new = tensor.dtype if dtype is None else require_dtype_name(dtype)
    read: list[tuple[Any, int | None]] = []
    steps, counts = zip(*pattern, strict=True)
    strides, shape = (
        tuple([_number(step, read, 0) for step in steps]),
        tuple([_number(count, read) for count in counts]),
    )
    in_pattern = len(read)
    start = tensor.offset * tensor.dtype.itemsize // new.itemsize + (0 if offset is None else _number(offset, read, 0))
    if offset is not None and tensor.offset:
        problem = "offset= is added to the view's own, as the API reference says; the access-pattern guide replaces it"
        report("offset-on-view", problem, "call .ap() on the whole tensor, or leave offset= out")
    view = type(tensor)(tensor.memory, new, shape, strides, start)
    allocation = tensor.memory.allocation
    if allocation.on_chip and shape[0] > 1 and (strides[0] < 0 or strides[0] * new.itemsize % allocation.row_bytes):
        fail(
            "partition-step",
            f"the pattern's first step is {strides[0]}, but a partition of {allocation} holds "
            f"{allocation.row_bytes // new.itemsize} elements",
            "make the first step the tile's free size",
        )
    is_indexed = scalar_offset is not None or vector_offset is not None
    if tensor.indirection is not None:
        return _with_own_index(view, tensor.indirection, bool(read) or is_indexed)
    if read:
        require_feature(DYNAMIC_PATTERNS)
        if is_indexed or indirect_dim or min(shape) < 0:
            problem = "a pattern with a run-time step or count has a negative count, or a run-time index too"
            fail("dynamic-pattern-form", problem, "leave out scalar_offset, vector_offset and indirect_dim")
        view.indirection = Indirection("pattern", read[0][0].as_index(), 0, 0, tuple(read), len(read) > in_pattern)
        return view
    if scalar_offset is not None and vector_offset is not None:
        refuse_view("the pattern has both scalar_offset and vector_offset", "keep one")
    if scalar_offset is not None:
        return with_scalar_index(view, tensor, indirect_dim, scalar_offset)
    if vector_offset is not None:
        return _with_row_indices(view, tensor, indirect_dim, vector_offset)
    if min(shape) > 0 and addressing.overrun(view.bind()):
        view.access, view.place, view.overrun_at = None, None, call_stack()
    return view


def _with_own_index(view: Tensor, indirection: Indirection, has_another: bool) -> Tensor:
    """A pattern on a view that has a run-time index still moves with it."""
    if has_another or indirection.kind not in ("scalar", "rows"):
        refuse_view("the view already has a run-time index", "call .ap() on the whole tensor")
    problem = "NKI does not document whether .ap() keeps the run-time index of its view; the simulator keeps it"
    report("pattern-after-select", problem, "call .ap() on the whole tensor, with scalar_offset or vector_offset")
    view.indirection = indirection
    return view


def vector_select(tensor: Tensor, dim: int, vector_offset: Tensor) -> Tensor:
    view = tensor.derive((vector_offset.shape[0], *tensor.shape[1:]), tensor.strides, tensor.offset)
    return _with_row_indices(view, tensor, dim, vector_offset)


def indirect(tensor: Tensor, index: Tensor, num_elem: int | None = None) -> Tensor:
    """Free elements picked by `index`, which each group of partitions reads down its columns."""
    flat = tensor.reshape((tensor.shape[0], -1))
    # NKI documents `index.size` as the default, but one group of 16 partitions holds no more than this.
    count = min(index.shape[0], 16) * index.free_size if num_elem is None else operator.index(num_elem)
    return _with_indices(flat.derive((flat.shape[0], count), flat.strides, flat.offset), "columns", index, flat, 1)


def with_scalar_index(view: Tensor, source: Tensor, axis: int, index: Any) -> Tensor:
    """Make a new view move along an axis of `source` by a run-time value."""
    if not hasattr(index, "as_index") or index.as_index().size != 1:
        refuse_view("a run-time offset must be a register or a tile of one element", "pass a constant as offset=")
    axis, known = source.checked_axis(axis), getattr(index, "constant", None)
    if known is not None and view.indirection is None:  # the index of an unrolled loop
        shift, rest = divmod(known * source.strides[axis] * source.dtype.itemsize, view.dtype.itemsize)
        moved = view.derive(view.shape, view.strides, view.offset + shift)
        if 0 <= known < source.shape[axis] and not rest and not addressing.overrun(locate(moved)):
            return moved
    return _with_indices(view, "scalar", index.as_index(), source, axis)


def _with_row_indices(view: Tensor, source: Tensor, axis: int, indices: Tensor) -> Tensor:
    if view.memory.allocation.on_chip:
        fail("gather-source", "vector_offset indexes only HBM", "use nc_n_gather on chip")
    if axis != 0:
        refuse_view(f"vector_offset indexes axis 0, not axis {axis}", "reshape the tensor so that the axis is first")
    return _with_indices(view, "rows", indices, source, axis)


def _with_indices(view: Tensor, kind: Any, indices: Tensor, source: Tensor, axis: int) -> Tensor:
    if view.indirection is not None:
        refuse_view("the view already has a run-time index", "use one run-time index for each view")
    if not isinstance(indices, type(view)) or indices.buffer not in (Space.sbuf, Space.register):
        fail("index-space", "run-time indices must be in SBUF", "load them first")
    if not indices.dtype.is_integer or (indices.dtype is int64 and view.memory.allocation.on_chip):
        report("index-dtype", f"run-time indices are {indices.dtype}", "use int32 or uint32")
    axis = source.checked_axis(axis)
    view.indirection = Indirection(kind, indices, source.strides[axis] * source.dtype.itemsize, source.shape[axis])
    return view


def _number(value: Any, read: list[tuple[Any, int | None]], unknown: int = 1) -> int:
    """A step, count or offset. If it is a register, that is added to `read`."""
    if type(value) is int:
        return value
    if not hasattr(value, "is_register"):
        return operator.index(value)
    if value.constant is not None:
        return int(value.constant)
    read.append((value, known := value.value("a pattern")))
    if known is None and value.as_index().memory.written:  # in a skipped body, it may have to fit another operand
        return max(unknown, int(peek(value.as_index()).item()))
    return unknown if known is None else int(known)
