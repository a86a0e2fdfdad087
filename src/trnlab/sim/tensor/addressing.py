"""From a view to the bytes that it touches, with run-time indices read and bounds checked."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from trnlab.sim.state.context import call_site, call_stack, current, fail, report, stop
from trnlab.sim.tensor.places import locate
from trnlab.trace.findings import describe
from trnlab.trace.record import Access
from trnlab.trace.sites import Stack
from trnlab.trace.targets import PARTITIONS

if TYPE_CHECKING:
    from trnlab.sim.tensor.view import Tensor


class Indirection(NamedTuple):
    """A run-time index on a view."""

    kind: Literal["scalar", "rows", "columns", "pattern"]
    """One offset for the view, one for each entry of its first axis, or one for each free element.

    A pattern was built from the value of a register, so its view needs no more moving."""
    indices: Tensor
    step_bytes: int
    extent: int
    """The length of the indexed axis."""
    made_from: tuple[tuple[Any, int | None], ...] = ()
    """For a pattern: each register, with the value that it had."""
    has_offset: bool = False
    """For a pattern: whether its offset is one of those."""


def overrun(access: Access) -> str | None:
    """How a region leaves its allocation, if it does."""
    allocation = access.allocation
    base_partition, base = allocation.address or (0, 0)
    first, start, end = access.partition - base_partition, access.start - base, access.stop - base
    if first < 0 or first + access.partitions > allocation.partitions:
        return f"partitions {first} to {first + access.partitions - 1} of {allocation}"
    if start < 0 or end > allocation.row_bytes:
        size, where = access.dtype.itemsize, " per partition" if allocation.on_chip else ""
        held = f"{allocation.row_bytes // size}{where} in {allocation}"
        return f"elements {start // size} to {end // size - 1} of the {held}"
    return None


def require_inside(access: Access, stack: Stack) -> None:
    """Blame the line that made the pattern."""
    if outside := overrun(access):
        problem, remedy = f"the pattern reaches {outside}", "lower its offset or its counts"
        stop(describe("pattern", problem, remedy, stack, (call_site(),)))


def resolve(view: Tensor, skip: bool, group: int) -> Access:
    """The region of an indirect view, given the index values of this moment.

    `skip` drops what is out of bounds. `group` is the number of partitions that share one list of column indices.
    """
    indirection = view.indirection
    assert indirection is not None
    if indirection.kind == "pattern":
        return _patterned(view, indirection)
    if current().is_skipping:
        return _nothing(locate(view))
    if not current().machine.arithmetic:
        current().machine.note_data_dependence("an address")
    indices = read_indices(indirection.indices)
    if indirection.kind == "scalar":
        return _shifted(view, indirection, int(indices.flat[0]), skip)
    if indirection.kind == "rows":
        return _gathered_rows(view, indirection, indices.T.ravel(), skip)
    return _gathered_columns(view, indirection, indices, group)


def read_indices(tile: Tensor) -> np.ndarray:
    """Values that steer the machine, as int64 (P, F). Unlike data, they may not be undefined even for a moment."""
    access = tile.bind()
    if tile.memory.skipped:
        return np.zeros((tile.shape[0], tile.free_size), np.int64)
    if (taint := tile.memory.taint(access)) is not None:
        origins = current().machine.origins
        stop(origins.finding(int(origins.blame_tolerated(taint, access.allocation).max())))
    return tile.memory.read(access).astype(np.int64).reshape(tile.shape[0], -1)


def _patterned(view: Tensor, indirection: Indirection) -> Access:
    if current().is_skipping or min(view.shape) < 1:
        return _nothing(locate(view))
    if any(register.value("a pattern") != value for register, value in indirection.made_from):
        problem = "a register of this pattern has changed since .ap() was called"
        fail("dynamic-pattern", problem, "call .ap() after the register is set")
    access = locate(view)
    require_inside(access, call_stack())
    return access._replace(dynamic=True, whole=False)


def _shifted(view: Tensor, indirection: Indirection, index: int, skip: bool) -> Access:
    access = locate(view, index * indirection.step_bytes)
    if index >= 0 and not overrun(access):
        _check_axis(indirection, index)
        return access._replace(dynamic=True, whole=False)
    if not skip:
        _fail_index(view, indirection, index, 1)
    return _nothing(access)


def _gathered_rows(view: Tensor, indirection: Indirection, indices: np.ndarray, skip: bool) -> Access:
    count, step = view.shape[0], indirection.step_bytes
    if indices.size < count:
        fail(
            "too-few-indices",
            f"the pattern has {count} rows, but vector_offset holds {indices.size} indices",
            "give one index for each row",
        )
    indices = indices[:count]
    row = locate(view.derive((1, *view.shape[1:]), view.strides, view.offset))
    kept = (indices >= 0) & (indices * step + row.stop <= row.allocation.row_bytes)
    if not skip and not kept.all():
        _fail_index(view, indirection, int(indices[~kept][0]), int(np.count_nonzero(~kept)))
    if not kept.any():
        return _nothing(row._replace(shape=view.shape))
    picks = indices[kept]
    low, high = int(picks.min()), int(picks.max())
    _check_axis(indirection, high)
    return row._replace(
        shape=view.shape,
        strides=(step, *row.strides[1:]),
        start=row.start + low * step,
        stop=row.stop + high * step,
        whole=False,
        dynamic=True,
        gathered=True,
        share=picks.size / count,
        picks=picks,
        pool=(high + 1, *view.shape[1:]),
        kept=None if picks.size == count else kept,
    )


def _gathered_columns(view: Tensor, indirection: Indirection, indices: np.ndarray, group: int) -> Access:
    partitions, count = view.shape
    lists = [indices[first : first + group].T.ravel()[:count] for first in range(0, partitions, group)]
    if min(map(len, lists)) < count:
        fail(
            "too-few-indices",
            f"the view has {count} columns, but a group of {group} partitions holds {min(map(len, lists))} indices",
            "pass a smaller num_elem or a wider index tile",
        )
    columns = np.repeat(lists, group, axis=0)[:partitions]
    if (bad := (columns < 0) | (columns >= indirection.extent)).any():
        _fail_index(view, indirection, int(columns[bad][0]), int(np.count_nonzero(bad[::group])))
    pool = (partitions, indirection.extent)
    access = locate(view.derive(pool, view.strides, view.offset))
    picks = np.arange(partitions)[:, None], columns
    return access._replace(shape=view.shape, whole=False, dynamic=True, gathered=True, picks=picks, pool=pool)


def _nothing(access: Access) -> Access:
    """A transfer that is skipped altogether."""
    return access._replace(
        offset=0,
        strides=(0,) * len(access.shape),
        partition=min(max(access.partition, 0), PARTITIONS - 1),
        start=0,
        stop=0,
        whole=False,
        dynamic=True,
        gathered=True,
        share=0.0,
        picks=np.zeros(0, np.int64),
        pool=access.shape,
        kept=np.zeros(access.shape[0], bool),
    )


def _check_axis(indirection: Indirection, index: int) -> None:
    # The documentation does not say whether the device's bound is the axis or the whole tensor.
    if index >= indirection.extent:
        report(
            "index-past-axis",
            f"the run-time index {index} is past its axis of {indirection.extent}, though still inside the tensor",
            "reshape the tensor so that the indexed axis covers it",
        )


def _fail_index(view: Tensor, indirection: Indirection, index: int, count: int) -> None:
    others = f" (and {count - 1} more)" if count > 1 else ""
    fail(
        "dynamic-index",
        f"the run-time index {index}{others} on an axis of {indirection.extent} takes a {view.shape} access "
        f"outside {view.memory.allocation}",
        "keep the indices in range, or pass oob_mode=nisa.oob_mode.skip to a DMA",
    )
