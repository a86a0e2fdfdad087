"""Finding the largest values, and where values are."""

from __future__ import annotations

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.gather import GROUP, require_whole_groups, snake
from trnlab.sim.isa.rules import SBUF
from trnlab.sim.isa.values import load, load_bits, row_taint, store, store_bits
from trnlab.sim.state.layout import runs
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import ON_CHIP, Engine

_EIGHT, _MAX_SEARCH = 8, 16384
_INDEX_TYPES = (dtypes.uint16, dtypes.uint32)
_SOURCE_TYPES = (dtypes.float32, dtypes.int32)


@instruction()
def max8(dst: Tensor, src: Tensor) -> None:
    """The eight largest values of each row, descending."""
    _check_search(src, dst=dst)
    if issue(Engine.vector, {"dst": dst}, {"src": src}):
        values = load(src)
        padded = np.pad(-values.data, ((0, 0), (0, max(0, _EIGHT - src.free_size))), constant_values=np.inf)
        store(dst, -np.sort(np.partition(padded, _EIGHT - 1, axis=1)[:, :_EIGHT], axis=1), row_taint(values))


@instruction()
def nc_find_index8(dst: Tensor, data: Tensor, vals: Tensor) -> None:
    """Where each of eight values first is. Equal values take successive places; a miss is all ones."""
    _check_search(data, dst=dst, vals=vals)
    rules.require_dtype(_INDEX_TYPES, dst=dst)
    if issue(Engine.vector, {"dst": dst}, {"data": data, "vals": vals}):
        values, wanted = load(data), load(vals)
        places, _ = _match(values.data, wanted.data, range(_EIGHT))
        store_bits(dst, places.astype(dst.dtype.storage), row_taint(values, wanted))


@instruction()
def nc_match_replace8(dst: Tensor, data: Tensor, vals: Tensor, imm: float, dst_idx: Tensor | None = None) -> None:
    """Replace the first place of each of eight values by `imm`. Equal values are served from the last one back."""
    rules.require_tiles(dst=dst, data=data)
    _check_search(data, vals=vals, **({} if dst_idx is None else {"dst_idx": dst_idx}))
    if issue(Engine.vector, {"dst": dst, "dst_idx": dst_idx}, {"data": data, "vals": vals}):
        values, wanted = load(data), load(vals)
        places, taken = _match(values.data, wanted.data, range(_EIGHT)[::-1])
        taint = row_taint(values, wanted)
        store(dst, np.where(taken, np.float32(imm), values.data), taint)
        if dst_idx is not None:
            store_bits(dst_idx, places.astype(dst_idx.dtype.storage), taint)


def _check_search(data: Tensor, **eights: Tensor) -> None:
    rules.require_space(ON_CHIP, data=data, **eights)
    rules.require_within(_EIGHT, _MAX_SEARCH, data.free_size, "the number of elements searched in each partition")
    rules.require_extent(data.shape[0], _EIGHT, **eights)
    for name, tile in {"data": data, **eights}.items():
        axes = len(runs(tile.shape[1:], tile.strides[1:]))
        if name == "dst" and sum(size > 1 for size in tile.shape[1:]) > 1:
            rules.broken("search-result-axes", f"dst has shape {tile.shape}", f"make it ({tile.shape[0]}, {_EIGHT})")
        elif axes > 2:
            problem = f"{name} has shape {tile.shape}, but may have at most two free axes"
            rules.broken("search-axes", problem, "copy it into a tile of its own first")


def _match(data: np.ndarray, wanted: np.ndarray, order: range) -> tuple[np.ndarray, np.ndarray]:
    """Each wanted value's place, or -1, and the mask of all places taken."""
    rows, places, taken = np.arange(len(data)), np.empty(wanted.shape, np.int64), np.zeros(data.shape, bool)
    for slot in order:
        hits = (data == wanted[:, slot, None]) & ~taken
        first = hits.argmax(axis=1)
        found = hits[rows, first]
        places[:, slot] = np.where(found, first, -1)
        taken[rows, first] |= found
    return places, taken


@instruction()
def topk(val_dst: Tensor, idx_dst: Tensor, src: Tensor, n: int, sorted: bool = False) -> None:
    """The largest of the `n` values that each 16 partitions hold down their columns; ascending, unless `sorted`.

    Every partition of a group receives the group's result.
    """
    rules.require_space(SBUF, val_dst=val_dst, idx_dst=idx_dst, src=src)
    rules.require_dtype([dtypes.bfloat16], src=src, val_dst=val_dst)
    rules.require_dtype([dtypes.uint32], idx_dst=idx_dst)
    require_whole_groups(src)
    k = val_dst.free_size
    rules.require_extent(src.shape[0], k, val_dst=val_dst, idx_dst=idx_dst)
    rules.require_within(8, 65535, n, "n")
    rules.require_within(1, 8192 if sorted else 32767, k, "k")
    if not k <= n <= GROUP * src.free_size:
        rules.mismatch(f"n is {n}, but must be from k = {k} to the {GROUP * src.free_size} values that src holds", src)
    if issue(Engine.gpsimd, {"val_dst": val_dst, "idx_dst": idx_dst}, {"src": src}):
        values = load(src).moved(lambda array: np.repeat(snake(array)[:, :n], GROUP, axis=0))
        places = np.argsort(-values.data, axis=1, kind="stable")[:, :k][:, :: 1 if sorted else -1]
        store(val_dst, np.take_along_axis(values.data, places, axis=1), row_taint(values))
        store_bits(idx_dst, places.astype(idx_dst.dtype.storage), row_taint(values))


@instruction(since=3)
def nonzero_with_count(dst: Tensor, src: Tensor, index_offset: int = 0, padding_val: int = -1) -> None:
    """In every sixteenth partition: the places of the non-zero elements, then padding, then their count."""
    rules.require_space(SBUF, dst=dst, src=src)
    rules.require_dtype(_SOURCE_TYPES, src=src)
    rules.require_dtype([dtypes.int32], dst=dst)
    rules.require_extent(src.shape[0], src.free_size + 1, dst=dst)
    rules.require_int32(index_offset=index_offset, padding_val=padding_val)
    if issue(Engine.gpsimd, {"dst": dst}, {"src": src, "dst": dst}):
        values = load_bits(src)
        result = np.full((src.shape[0], dst.free_size), padding_val, dst.dtype.storage)
        for row, source in zip(result[::GROUP], values.data[::GROUP], strict=True):
            places = np.flatnonzero(source)
            row[: places.size], row[-1] = places + index_offset, places.size
        store_bits(dst, result, row_taint(values), (np.arange(src.shape[0]) % GROUP == 0)[:, None])


@instruction()
def sequence_bounds(dst: Tensor, segment_ids: Tensor) -> None:
    """For each element, where its run of equal ids starts, then where it ends. Id 0 is padding: (length, -1)."""
    rules.require_space(SBUF, dst=dst, segment_ids=segment_ids)
    rules.require_dtype(_SOURCE_TYPES, dst=dst, segment_ids=segment_ids)
    length = segment_ids.free_size
    rules.require_extent(1, length, segment_ids=segment_ids)
    rules.require_extent(1, 2 * length, dst=dst)
    if issue(Engine.gpsimd, {"dst": dst}, {"segment_ids": segment_ids}):
        values = load_bits(segment_ids)
        ids = values.data[0]
        if values.taint is None and (ids < 0).any():
            rules.broken("negative-segment-id", "an id is negative", "number the segments from 1, and pad with 0")
        edges = np.concatenate([[0], np.flatnonzero(ids[1:] != ids[:-1]) + 1, [length]])
        starts, ends = (np.repeat(side, np.diff(edges)) for side in (edges[:-1], edges[1:]))
        bounds = np.where(ids == 0, [[length], [-1]], [starts, ends])
        store(dst, bounds.astype(np.float32).reshape(1, -1), row_taint(values))
