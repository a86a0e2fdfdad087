"""Tile and block grids, from NKI 0.7: views of a tensor that are indexed by tile, or by block of tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from trnlab.sim.isa.slips import ArgumentError
from trnlab.sim.state.context import fail, shown
from trnlab.sim.state.enums import ArgumentSpace
from trnlab.sim.state.layout import Shape, dense_strides
from trnlab.sim.tensor.allocate import ndarray
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import DType
from trnlab.trace.enums import ON_CHIP, Space
from trnlab.trace.targets import PARTITIONS


@dataclass(frozen=True)
class _Axis:
    """Sizes and strides count elements. An untiled leading axis has tiles of one element."""

    extent: int
    tile: int
    stride: int
    tile_stride: int
    group: int = 1
    """Tiles in a block."""
    is_open: bool = True
    """Whether its coordinate is still to be given."""

    @property
    def tiles(self) -> int:
        return -(-self.extent // self.tile)

    @property
    def cells(self) -> int:
        return -(-self.tiles // self.group)

    @property
    def is_dense(self) -> bool:
        return self.tiles == 1 or self.tile_stride == self.tile * self.stride

    def select(self, key: Any) -> tuple[_Axis, int]:
        """The part that a coordinate or a slice of them names, and its offset."""
        if not isinstance(key, slice) and not -self.cells <= key < self.cells:
            fail("grid-index", f"index {key} is outside {self.cells} cells", "loop over grid.shape")
        cells = range(self.cells)[key if isinstance(key, slice) else slice(key, key + 1 or None)]
        if not cells or cells.step < 1:
            raise ArgumentError(f"{key} selects no cells in ascending order")
        if len(cells) > 1 and cells.step > 1 and self.group > 1:
            fail("stepped-blocks", "the simulator has no stepped slices of blocks", "loop over them")
        size = self.tile * self.group
        extent = (len(cells) - 1) * size + min(size, self.extent - cells[-1] * size)
        step = cells.step if len(cells) > 1 else 1
        part = replace(self, extent=extent, tile_stride=self.tile_stride * step, is_open=isinstance(key, slice))
        return part, cells[0] * self.group * self.tile_stride


@dataclass(frozen=True, eq=False)
class NkiGrid:
    _source: Tensor
    _offset: int
    _axes: tuple[_Axis, ...]
    tile_shape: Shape

    @property
    def shape(self) -> Shape:
        return tuple(axis.cells for axis in self._axes if axis.is_open)

    @property
    def element_shape(self) -> Shape:
        return tuple(axis.extent for axis in (*self._batch, *self._tiled))

    @property
    def dtype(self) -> DType:
        return self._source.dtype

    @property
    def buffer(self) -> Space | ArgumentSpace:
        return self._source.buffer

    @property
    def is_remainder(self) -> bool:
        return any(axis.extent % axis.tile for axis in self._axes)

    @property
    def index_step_elements(self) -> Shape:
        return tuple(axis.tile * axis.group for axis in self._axes if axis.is_open)

    @property
    def is_data_representable(self) -> bool:
        return self._pattern() is not None

    @property
    def data(self) -> Tensor:
        """The selection as one operand. Several rows of full-height tiles lie side by side, as they do on chip."""
        if (pattern := self._pattern()) is None:
            problem = f"the simulator has no single view of {self.element_shape} elements in {self.tile_shape} tiles"
            fail("grid-data", problem, "take one row of tiles, or one tile, at a time")
        shape, strides = zip(*pattern, strict=True)
        return self._source.derive(shape, strides, self._offset)

    def __getitem__(self, key: Any) -> Self:
        keys = key if isinstance(key, tuple) else (key,)
        positions = [position for position, axis in enumerate(self._axes) if axis.is_open]
        if len(keys) > len(positions):
            fail("grid-index", f"{len(keys)} indices on a grid of shape {self.shape}", "give fewer")
        if any(hasattr(item, "as_index") for item in keys):
            fail("grid-dynamic-index", "a grid has a run-time index", "index the tensor itself")
        axes, offset = list(self._axes), self._offset
        for position, item in zip(positions, keys, strict=False):
            axes[position], shift = axes[position].select(item)
            offset += shift
        return replace(self, _axes=tuple(axes), _offset=offset)

    def allocate_like(self, dtype: Any, buffer: Any, name: str, address: Any) -> NkiGrid:
        grid = alloc_tiles(self.tile_shape, self.element_shape, buffer, dtype, address, name)
        pairs = zip(grid._axes, (*self._batch, *self._tiled), strict=True)
        axes = tuple(replace(new, group=old.group, is_open=old.is_open) for new, old in pairs)
        return type(self)(grid._source, grid._offset, axes, self.tile_shape)

    @property
    def _batch(self) -> list[_Axis]:
        return [axis for axis in self._axes[: -len(self.tile_shape)] if axis.is_open]

    @property
    def _tiled(self) -> tuple[_Axis, ...]:
        return self._axes[-len(self.tile_shape) :]

    def _pattern(self) -> list[tuple[int, int]] | None:
        rows, *others = self._tiled
        if rows.tiles > 1 and rows.tile == PARTITIONS and rows.extent % PARTITIONS == 0 and not self._batch:
            pattern = [(rows.tile, rows.stride), (rows.tiles, rows.tile_stride)]
        elif rows.is_dense and not (self._batch and self.buffer in ON_CHIP):
            pattern = [*((axis.extent, axis.tile_stride) for axis in self._batch), (rows.extent, rows.stride)]
        else:
            return None
        for axis in others:
            if axis.is_dense:
                pattern.append((axis.extent, axis.stride))
            elif axis.extent % axis.tile:
                return None
            else:
                pattern += [(axis.tiles, axis.tile_stride), (axis.tile, axis.stride)]
        return pattern


class NkiTileGrid(NkiGrid):
    """A grid whose coordinates count tiles."""


class NkiBlockGrid(NkiGrid):
    """A grid whose coordinates count blocks of tiles."""

    @property
    def block_shape(self) -> Shape:
        return tuple(axis.group for axis in self._tiled)


def tiles(source: Tensor | NkiGrid, tile_shape: Shape | None = None) -> NkiTileGrid:
    """A tensor, or a grid's selection, as a grid of tiles over its last axes."""
    if isinstance(source, Tensor):
        if source.is_indirect():
            raise ArgumentError("a view with a run-time index cannot be tiled")
        axes = [_Axis(size, 1, stride, stride) for size, stride in zip(source.shape, source.strides, strict=True)]
        return _retiled(source, source.offset, axes, tile_shape)
    if isinstance(source, NkiTileGrid) and tile_shape is None:
        return source
    axes = [replace(axis, group=1, is_open=True) for axis in (*source._batch, *source._tiled)]
    return _retiled(source._source, source._offset, axes, tile_shape or source.tile_shape)


def blocks(source: Tensor | NkiGrid, tile_shape: Shape | None = None, block_shape: Shape | None = None) -> NkiBlockGrid:
    """`tiles`, grouped into blocks of `block_shape` tiles."""
    grid = tiles(source, tile_shape)
    counts = _require_shape("block_shape", block_shape)
    if len(counts) != len(grid.tile_shape):
        raise ArgumentError(f"block_shape {counts} and tile_shape {grid.tile_shape} differ in rank")
    grouped = [replace(axis, group=count, is_open=True) for axis, count in zip(grid._tiled, counts, strict=True)]
    return NkiBlockGrid(grid._source, grid._offset, (*grid._batch, *grouped), grid.tile_shape)


def alloc_tiles(
    tile_shape: Shape, element_shape: Shape, buffer: Any, dtype: Any, address: Any = None, name: str = ""
) -> NkiTileGrid:
    """A new tensor as a grid. On chip, its rows of tiles lie side by side along the free axis."""
    extents = _require_shape("element_shape", element_shape)
    if buffer not in ON_CHIP:
        return tiles(ndarray(extents, dtype, buffer, name, address), tile_shape)
    sizes = _tile_sizes(tile_shape, len(extents))
    rows = len(extents) - len(tile_shape)
    counts = [-(-extent // size) for extent, size in zip(extents, sizes, strict=True)]
    room = [count * (1 if axis == rows else sizes[axis]) for axis, count in enumerate(counts)]
    source = ndarray((sizes[rows], math.prod(room)), dtype, buffer, name, address)
    axes = [
        _Axis(n, size, step, size * step)
        for n, size, step in zip(extents, sizes, dense_strides(tuple(room)), strict=True)
    ]
    axes[rows] = replace(axes[rows], stride=source.strides[0], tile_stride=axes[rows].stride)
    return NkiTileGrid(source, 0, tuple(axes), tile_shape)


def alloc_blocks(
    tile_shape: Shape,
    block_shape: Shape,
    element_shape: Shape,
    buffer: Any,
    dtype: Any,
    address: Any = None,
    name: str = "",
) -> NkiBlockGrid:
    """`alloc_tiles`, grouped into blocks."""
    return blocks(alloc_tiles(tile_shape, element_shape, buffer, dtype, address, name), None, block_shape)


def _retiled(source: Tensor, offset: int, axes: Sequence[_Axis], tile_shape: Any) -> NkiTileGrid:
    retiled = []
    for axis, size in zip(axes, _tile_sizes(tile_shape, len(axes)), strict=True):
        if size != axis.tile and not axis.is_dense:
            raise ArgumentError(f"tiles of {tile_shape} would span gaps in this grid's storage")
        retiled.append(axis if size == axis.tile else replace(axis, tile=size, tile_stride=size * axis.stride))
    return NkiTileGrid(source, offset, tuple(retiled), tile_shape)


def _tile_sizes(tile_shape: Any, rank: int) -> Shape:
    sizes = _require_shape("tile_shape", tile_shape)
    if not 2 <= len(sizes) <= rank:
        raise ArgumentError(f"tile_shape {sizes} needs at least 2 axes, and at most the tensor's {rank}")
    return (1,) * (rank - len(sizes)) + sizes


def _require_shape(name: str, shape: Any) -> Shape:
    if not isinstance(shape, tuple) or any(type(size) is not int for size in shape):
        raise ArgumentError(f"{name} must be a tuple of integers, not {shown(shape)}")
    if min(shape, default=0) < 1:
        raise ArgumentError(f"{name} {shape} must have positive entries")
    return shape
