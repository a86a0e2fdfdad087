"""What the wrong elements of an output have in common, where chance would not explain it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from trnlab.diagnosis.chain import bounds
from trnlab.diagnosis.host import Match
from trnlab.diagnosis.recording import Recording, Store, addresses
from trnlab.trace.targets import PARTITIONS

_CHANCE = 1e-3
_TILE_SIZES = (512, PARTITIONS)
_FEW = 4
_DENSE = 0.5
_UNWRITTEN = -1


class Pattern(NamedTuple):
    kind: str
    region: np.ndarray
    """A mask of the output."""
    words: str


class Tiles(NamedTuple):
    stores: list[Store]
    """Latest first."""
    owners: np.ndarray
    """For each element of the output, the position of the store that wrote it last."""

    def where(self, test: Callable[[Store], bool]) -> np.ndarray:
        return np.asarray(np.array([*map(test, self.stores), False])[self.owners])


def patterns_of(recording: Recording, match: Match | None, wrong: np.ndarray) -> dict[str, str]:
    tiles = _tiles(recording, match) if match and match.indices.min() >= 0 else None
    if tiles and (tiles.owners[wrong] == _UNWRITTEN).all():
        return {"unwritten": "no instruction wrote any of the wrong elements"}
    found = [each for each in (*_edges(wrong, tiles), *_by_store(wrong, tiles)) if _holds(each, wrong)]
    smallest = min((np.count_nonzero(each.region) for each in found), default=wrong.size)
    places = (each for each in _places(wrong) if np.count_nonzero(each.region) < smallest and _holds(each, wrong))
    told: dict[str, str] = {}
    for kind, region, words in [*found, *([place] if (place := next(places, None)) else [])]:
        count, size = np.count_nonzero(wrong), np.count_nonzero(region)
        share = f"all {size:,}" if count == size else f"{count:,} of {size:,}"
        told.setdefault(kind, f"the wrong elements all lie in {words} ({share} there)")
    return told


def _holds(pattern: Pattern, wrong: np.ndarray) -> bool:
    if (wrong & ~pattern.region).any():
        return False
    return bool(pattern.region.mean() ** np.count_nonzero(wrong) < _CHANCE)


def _tiles(recording: Recording, match: Match) -> Tiles:
    read = match.read(np.arange(match.indices.size))
    found, _ = recording.writers(read)
    size = read.access.dtype.itemsize
    owners = np.full(read.access.allocation.nbytes // size, _UNWRITTEN, np.int32)
    for position, (store, indices) in enumerate(found):
        owners[addresses(store.access, indices) // size] = position
    by_element = owners[addresses(read.access, read.indices) // size].reshape(match.indices.shape)
    return Tiles([each.store for each in found], by_element)


def _edges(wrong: np.ndarray, tiles: Tiles | None) -> Iterator[Pattern]:
    """The last part of an axis, where it is shorter than the tiles before it."""
    first = np.nonzero(tiles.owners == tiles.owners.flat[0]) if tiles and wrong.ndim else None
    for axis, length in enumerate(wrong.shape):
        stored = [int(first[axis].max()) + 1] if first else []
        for size in (*stored, *(_TILE_SIZES if stored in ([], [length]) else ())):
            start = length - length % size
            if 0 < start < length and _is_much_of(length - start, length, np.unique(np.nonzero(wrong)[axis]).size):
                words = f"the ragged edge: {start}:{length} of axis {axis}, after the whole tiles of {size}"
                yield Pattern("ragged-edge", _along(wrong, axis, np.arange(length) >= start), words)


def _is_much_of(edge: int, length: int, positions: int) -> bool:
    """One wrong row says nothing of an edge of many, however long the row is."""
    return positions > _DENSE * edge or (edge / length) ** positions < _CHANCE


def _by_store(wrong: np.ndarray, tiles: Tiles | None) -> Iterator[Pattern]:
    if tiles is None or _UNWRITTEN in (positions := np.unique(tiles.owners[wrong])):
        return
    faulty = [tiles.stores[position] for position in positions]
    if (step := faulty[0].step) is None:
        yield Pattern("unwritten", tiles.where(lambda store: not store.step), "the part that the kernel left as it was")
        return
    if len(faulty) == 1:
        region = tiles.owners == positions[0]
        axes = np.nonzero(np.atleast_1d(region))
        is_block = math.prod(int(np.ptp(axis)) + 1 for axis in axes) == axes[0].size
        count = sum(store.step is not None for store in tiles.stores)
        yield Pattern(
            "one-tile", region, f"one of the {count:,} tiles that are stored" + f", {bounds(axes)}" * is_block
        )
    groups: dict[str, tuple[Callable[[Store], Hashable], str]] = {
        "one-core": (lambda store: store.step and store.step.core, f"what core {step.core} stored"),
        "one-line": (lambda store: store.step and store.step.site, f"what {step.site} stored"),
    }
    is_spread = len(faulty) > 1 or wrong[tiles.owners == positions[0]].mean() > _DENSE
    for kind, (key, words) in groups.items() if is_spread else ():
        own = key(faulty[0])
        alike = {store for store in tiles.stores if key(store) == own}
        if len(faulty) > _DENSE * len(alike) and len({key(store) for store in tiles.stores if store.step}) > 1:
            yield Pattern(kind, tiles.where(alike.__contains__), words)
    firsts = {store.step.core: store for store in tiles.stores if store.step}.values()
    if 1 < len(faulty) == len(tiles.stores) - len(firsts):
        words = "the tiles after the first" + " of each core" * (len(firsts) > 1)
        yield Pattern("after-first-tile", tiles.where(lambda store: store not in firsts), words)


def _places(wrong: np.ndarray) -> Iterator[Pattern]:
    """A block, or a few rows or columns, of which most elements are wrong."""
    if not wrong.ndim:
        return
    axes, count = np.nonzero(wrong), np.count_nonzero(wrong)
    block = np.zeros_like(wrong)
    block[tuple(slice(axis.min(), axis.max() + 1) for axis in axes)] = True
    if count > 1 and count > _DENSE * np.count_nonzero(block):
        yield Pattern("block", block, bounds(axes))
    for axis, length in enumerate(wrong.shape):
        positions = np.unique(axes[axis])
        if count > _DENSE * positions.size * wrong.size / length and count > 1:
            steps = np.unique(np.diff(positions))
            listed = ", ".join(map(str, positions))
            if positions.size > _FEW and steps.size == 1:
                listed = f"{positions[0]}:{positions[-1] + 1}:{steps[0]}"
            if positions.size <= _FEW or steps.size == 1:
                region = _along(wrong, axis, np.isin(np.arange(length), positions))
                yield Pattern("positions", region, f"position{'s' * (positions.size > 1)} {listed} of axis {axis}")


def _along(like: np.ndarray, axis: int, mask: np.ndarray) -> np.ndarray:
    return np.broadcast_to(mask.reshape(-1, *[1] * (like.ndim - axis - 1)), like.shape)
