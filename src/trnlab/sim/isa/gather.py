"""Gathers within SBUF, on the GpSimd Engine."""

from __future__ import annotations

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.rules import SBUF, require
from trnlab.sim.isa.values import Values, load_as, load_bits, spoiled, store_bits, taint_of
from trnlab.sim.state.context import current, fail
from trnlab.sim.state.features import note_deprecation
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.differences import GATHER_WITHOUT_COUNT
from trnlab.trace.enums import Engine
from trnlab.trace.record import Access

GROUP = 16
"""The partitions that one GpSimd processor is wired to."""
_PIECE = 512


def snake(array: np.ndarray) -> np.ndarray:
    """Each group of partitions as one row, read down its columns."""
    return array.reshape(len(array) // GROUP, GROUP, -1).transpose(0, 2, 1).reshape(len(array) // GROUP, -1)


def require_whole_groups(tile: Tensor) -> None:
    if tile.shape[0] % GROUP:
        problem = f"{current().op} works on groups of {GROUP} partitions, and the tile has {tile.shape[0]}"
        fail("partition-groups", problem, f"pad it to a multiple of {GROUP}")


@instruction()
def nc_n_gather(dst: Tensor, data: Tensor, indices: Tensor) -> None:
    """dst[p, i] = data[p, indices[p, i]], with the free axes flattened."""
    rules.require_space(SBUF, dst=dst, data=data, indices=indices)
    rules.require_tiles(dst=dst, indices=indices)
    rules.require_extent(dst.shape[0], data.free_size, data=data)
    rules.require_same_dtype(dst=dst, data=data)
    rules.require_dtype([dtypes.uint32], indices=indices)
    if issue(Engine.gpsimd, {"dst": dst}, {"data": data, "indices": indices}):
        _gather(dst, data, _after_earlier_pieces(dst, data, load_bits(indices)))


def _after_earlier_pieces(dst: Tensor, data: Tensor, indices: Values) -> Values:
    """`indices`, tainted where they name an element of `data` that an earlier piece of the gather has overwritten."""
    assert dst.access is not None
    assert data.access is not None
    is_placed = dst.access.allocation.address and data.access.allocation.address
    if (
        dst.free_size <= _PIECE
        or not (is_placed or dst.memory is data.memory)
        or data.access.partition != dst.access.partition
    ):
        return indices
    written, read = _addresses(dst.access), _addresses(data.access)
    _, in_dst, in_data = np.intersect1d(written, read, return_indices=True)
    if not in_dst.size:
        return indices
    overwritten_by = np.full(read.size, dst.free_size)
    overwritten_by[in_data] = in_dst // _PIECE
    stale = overwritten_by[np.minimum(indices.data, read.size - 1)] < np.arange(dst.free_size) // _PIECE
    problem = (
        f"dst overlaps data, and a device gathers in pieces of {_PIECE}, so later pieces read what earlier ones wrote"
    )
    return spoiled(indices, stale, "gather-over-its-source", problem, "gather into another tile")


def _addresses(access: Access) -> np.ndarray:
    """Of each element of one partition, in bytes."""
    places = np.array(access.offset % access.allocation.pitch)
    for size, stride in zip(access.shape[1:], access.strides[1:], strict=True):
        places = places[..., None] + stride * np.arange(size)
    return places.ravel()


@instruction()
def local_gather(
    dst: Tensor, src_buffer: Tensor, index: Tensor, num_elem_per_idx: int = 1, num_valid_indices: int | None = None
) -> None:
    """Every partition of a group gathers at the group's indices, `num_elem_per_idx` elements from each."""
    rules.require_space(SBUF, dst=dst, src_buffer=src_buffer, index=index)
    require_whole_groups(src_buffer)
    rules.require_extent(src_buffer.shape[0], index.free_size, index=index)
    rules.require_same_dtype(dst=dst, src_buffer=src_buffer)
    rules.require_dtype([dtypes.uint16], index=index)
    if num_valid_indices is None:
        note_deprecation(GATHER_WITHOUT_COUNT)
    width, count = num_elem_per_idx, num_valid_indices or GROUP * index.free_size
    problem = f"num_elem_per_idx is {width}"
    require(width in (1, 2, 4, 8, 16, 32), "gather-width", problem, "use a power of two up to 32")
    rules.require_within(1, 4096, count, "the number of indices for each group")
    if count > GROUP * index.free_size:
        rules.mismatch(f"num_valid_indices is {count}, but a group holds {GROUP * index.free_size}", index)
    rules.require_extent(src_buffer.shape[0], count * width, dst=dst)
    if issue(Engine.gpsimd, {"dst": dst}, {"src_buffer": src_buffer, "index": index}):
        starts = load_bits(index).moved(lambda a: np.repeat(np.repeat(snake(a)[:, :count], GROUP, 0), width, 1))
        _gather(dst, src_buffer, Values(starts.data + np.tile(np.arange(width), count), starts.taint))


def _gather(dst: Tensor, source: Tensor, indices: Values) -> None:
    places = indices.data.astype(np.int64)
    if indices.taint is not None:
        places[indices.taint != 0] = 0
    if (outside := (places < 0) | (places >= source.free_size)).any():
        fail(
            "gather-index",
            f"{current().op}: {np.count_nonzero(outside):,} indices, such as {places[outside][0]}, are outside the "
            f"{source.free_size} elements of a partition",
            "keep the indices in range",
        )
    values = load_as(source, dst.dtype).moved(lambda array: np.take_along_axis(array, places, axis=1))
    store_bits(dst, values.data, taint_of(values, indices))
