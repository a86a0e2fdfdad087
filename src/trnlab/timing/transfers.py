"""What one DMA costs: the time to generate its descriptors, and the time to move it."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from trnlab.timing.costs import Chip
from trnlab.trace.enums import Engine
from trnlab.trace.record import Access, Instruction
from trnlab.trace.targets import PARTITIONS


class Transfer(NamedTuple):
    first: int
    last: int
    """The DMA engines from `first` up to `last` move it."""
    duration_us: float
    nbytes: int
    hbm_bytes: int


def transfer_form(step: Instruction) -> object:
    """Equal for two DMAs only if they cost the same, so that a loop's are priced once."""
    form: list[object] = [step.form]
    for access in step.writes + step.reads:
        form += access.shape, access.strides, access.partition, access.allocation.on_chip, access.dtype.itemsize
        form += access.dynamic, access.gathered, access.share
    return tuple(form)


def price_issue(step: Instruction, chip: Chip) -> tuple[str, float]:
    """The queue that starts a DMA, and how long the DMA holds it."""
    mode = step.form.mode
    if mode in ("hwdge", "dma"):  # the latter is an exchange between cores by the DMA engines
        return "scalar dge" if step.form.trigger is Engine.scalar else "sync", chip.hardware_issue_us
    rows, dynamic, kept = 1, False, 1.0
    for access in step.writes + step.reads:
        dynamic |= access.dynamic
        kept = min(kept, access.share)
        if access.allocation.on_chip or access.gathered:
            rows = max(rows, access.shape[0])
    if dynamic or mode == "swdge":
        return "gpsimd", chip.software_issue_us * max(1, kept * rows / PARTITIONS)
    if not any(access.allocation.on_chip for access in step.writes + step.reads):
        rows = PARTITIONS
    size = min(1, (rows - 1) / (chip.full_issue_rows - 1))
    time = chip.least_issue_us + size * (chip.software_issue_us - chip.least_issue_us)
    return "sync" if mode == "none" or step.op == "dma_transpose" else "gpsimd", time


def price_transfer(step: Instruction, chip: Chip) -> Transfer:
    """Each contiguous run is a descriptor, and each engine moves the descriptors of its own partitions."""
    dst = step.writes[0]
    sources = step.reads[: len(step.reads) - _index_tiles(step)]
    operands = (dst, *sources)
    share = min(access.share for access in operands)
    nbytes = max(access.nbytes for access in operands)
    hbm_bytes = sum(access.nbytes for access in operands if not access.allocation.on_chip)
    descriptors = max(map(_runs, operands))
    speed = chip.dma_peak_bytes_per_us * chip.dma_efficiency
    if step.op == "dma_transpose":  # the crossbar gathers the elements, so only the source's runs count
        descriptors = _runs(sources[0])
        speed *= chip.hbm_transpose_speed if hbm_bytes else chip.sbuf_transpose_speed
    elif step.op == "dma_compute":
        speed *= chip.accumulate_speed * 2 / max(2, len(sources))
    first, last, busiest = _spread(operands, chip)
    duration = share * busiest * max(nbytes / speed, descriptors * chip.descriptor_us)
    return Transfer(first, last, duration, round(share * nbytes), round(share * hbm_bytes))


def price_spill(bytes_per_partition: int, chip: Chip) -> Transfer:
    nbytes = PARTITIONS * bytes_per_partition
    duration = nbytes / (chip.dma_engines * chip.dma_peak_bytes_per_us * chip.dma_efficiency)
    return Transfer(0, chip.dma_engines, duration, nbytes, nbytes)


def _index_tiles(step: Instruction) -> int:
    """A run-time address adds the tile that holds it to the end of an instruction's reads."""
    return sum(access.dynamic for access in step.writes + step.reads)


def _spread(operands: tuple[Access, ...], chip: Chip) -> tuple[int, int, float]:
    """The engines that take part, and the busiest one's share of the work."""
    tiles = [access for access in operands if access.allocation.on_chip]
    if not tiles:
        return 0, chip.dma_engines, 1 / chip.dma_engines
    tile = max(tiles, key=lambda access: access.shape[0])
    group, rows = PARTITIONS // chip.dma_engines, tile.shape[0]
    first = min(tile.partition // group, chip.dma_engines - 1)
    last = max(first + 1, min(-(-(tile.partition + tile.partitions) // group), chip.dma_engines))
    return first, last, min(rows, math.ceil(group * rows / max(tile.partitions, 1))) / rows


def _runs(access: Access) -> int:
    apart = access.allocation.on_chip or access.gathered
    return _count_runs(access.shape, access.strides, access.dtype.itemsize, apart)


@lru_cache(maxsize=4096)
def _count_runs(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, rows_apart: bool) -> int:
    run = itemsize
    for axis in range(len(shape) - 1, rows_apart - 1, -1):
        if shape[axis] > 1 and strides[axis] != run:
            break
        run *= shape[axis]
    return math.prod(shape) * itemsize // max(run, 1)
