"""What one DMA costs: the time to generate its descriptors, to move it, and to report it done."""

from __future__ import annotations

import math
from collections import Counter
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from trnlab.timing.costs import Chip
from trnlab.trace.enums import Engine
from trnlab.trace.record import Access, Instruction
from trnlab.trace.targets import PARTITIONS


class Transfer(NamedTuple):
    engines: tuple[int, ...]
    """The DMA engines that move it."""
    duration_us: float
    """On the busiest of those."""
    hbm_us: float
    """How long it would take if HBM alone were the limit."""
    nbytes: int
    hbm_bytes: int


TRANSFER_FACTS = attrgetter(
    "shape", "strides", "partition", "allocation.on_chip", "dtype.itemsize", "dynamic", "gathered", "share"
)
"""All that a DMA's price takes from an operand, so that a loop's are priced once."""


def price_issue(step: Instruction, chip: Chip) -> tuple[str, float]:
    """The queue that starts a DMA, and how long the DMA holds it."""
    mode, operands = step.form.mode, _operands(step)
    if mode == "gpsimd_dma":
        return "gpsimd", chip.least_issue_us
    if mode == "dma":  # an exchange by the DMA engines, which holds its queue until both cores have met
        return "gpsimd", chip.exchange_issue_us
    offset_us = chip.run_time_offset_us * any(access.dynamic for access in operands)
    if indices := max((access.shape[0] for access in operands if access.gathered), default=0):
        return "gpsimd", max(chip.software_issue_us + offset_us, indices * chip.index_us)  # skipped rows count too
    if mode == "hwdge":
        return "scalar dge" if step.form.trigger is Engine.scalar else "sync", chip.hardware_issue_us + offset_us
    rows = max((access.shape[0] for access in operands if access.allocation.on_chip), default=PARTITIONS)
    size = min(1, (rows - 1) / (chip.full_issue_rows - 1))
    if mode == "swdge" or any(access.dynamic for access in operands):
        return "gpsimd", chip.software_issue_us + offset_us
    full_us = chip.static_issue_us if mode == "none" else chip.software_issue_us
    if step.op == "dma_transpose":
        full_us = chip.transpose_issue_us
    time = min(full_us, chip.least_issue_us + size * (full_us - chip.least_issue_us))
    return "sync" if mode == "none" or step.op == "dma_transpose" else "gpsimd", time


def price_transfer(step: Instruction, chip: Chip) -> Transfer:
    """Each contiguous run is a descriptor, and each engine moves the descriptors of its own partitions.

    A run in HBM also takes time to open, in which the engine and HBM move nothing.
    """
    operands = _operands(step)
    share = min(access.share for access in operands)
    nbytes = max(access.nbytes for access in operands)
    if step.form.mode == "gpsimd_dma":
        return Transfer((), nbytes / chip.gpsimd_dma_bytes_per_us, 0.0, nbytes, 0)
    in_hbm = [access for access in operands if not access.allocation.on_chip]
    hbm_bytes = sum(access.nbytes for access in in_hbm)
    opening = chip.hbm_run_bytes * max(map(count_runs, in_hbm), default=0)
    descriptors = max(map(count_runs, operands))
    speed = chip.dma_peak_bytes_per_us * chip.dma_efficiency
    if step.op == "dma_transpose":  # the crossbar gathers the elements, so only the source's runs count
        descriptors = count_runs(operands[1])
        speed *= chip.hbm_transpose_speed if hbm_bytes else chip.sbuf_transpose_speed
    elif step.op == "dma_compute":
        speed *= chip.accumulate_speed * 2 / max(2, len(operands) - 1)
    engines, busiest = _spread(operands, chip)
    duration = share * busiest * max((nbytes + opening) / speed, descriptors * chip.descriptor_us)
    hbm_us = share * (hbm_bytes + opening) / (chip.hbm_bytes_per_us * chip.hbm_efficiency)
    return Transfer(engines, duration, hbm_us, round(share * nbytes), round(share * hbm_bytes))


def price_arrival(step: Instruction, queue: str, chip: Chip) -> float:
    """From the end of a transfer until another instruction can use it."""
    if step.form.mode == "gpsimd_dma":
        return chip.gpsimd_dma_latency_us
    if step.form.mode == "dma":
        return chip.exchange_latency_us
    delay = chip.dma_latency_us + (chip.software_latency_us if queue == "gpsimd" else 0)
    dst, *sources = _operands(step)
    is_store = sources and sources[0].allocation.on_chip and not dst.allocation.on_chip
    if is_store and not dst.gathered and step.form.mode != "none":
        rows = sources[0].shape[0]  # those that fall in one line of HBM are written one after another
        apart = abs(dst.strides[0]) if dst.shape[0] == rows else dst.nbytes / rows
        delay += chip.shared_line_us * max(0, min(rows, chip.hbm_line_bytes / max(apart, 1)) - 1)
    return delay


def price_spill(bytes_per_partition: int, chip: Chip) -> Transfer:
    nbytes = PARTITIONS * bytes_per_partition
    duration = nbytes / (chip.dma_engines * chip.dma_peak_bytes_per_us * chip.dma_efficiency)
    hbm_us = nbytes / (chip.hbm_bytes_per_us * chip.hbm_efficiency)
    return Transfer(tuple(range(chip.dma_engines)), duration, hbm_us, nbytes, nbytes)


def _operands(step: Instruction) -> tuple[Access, ...]:
    """The destination and the sources. A run-time address adds the tile that holds it to the end of the reads."""
    accesses = step.writes + step.reads
    return accesses[: len(accesses) - sum(access.dynamic for access in accesses)]


def _spread(operands: tuple[Access, ...], chip: Chip) -> tuple[tuple[int, ...], float]:
    """The engines that take part, and the busiest one's share of the work."""
    tiles = [access for access in operands if access.allocation.on_chip]
    if not tiles:
        return tuple(range(chip.dma_engines)), 1 / chip.dma_engines
    tile = max(tiles, key=lambda access: access.shape[0])
    return _serving(tile.partition, tile.partitions, tile.shape[0], chip.dma_engines, chip.adjacent_partitions)


@lru_cache(maxsize=4096)
def _serving(first: int, span: int, rows: int, engines: int, adjacent: int) -> tuple[tuple[int, ...], float]:
    """Half of the engines serve each half of the partitions, and take turns of `adjacent` partitions there."""
    half, each = PARTITIONS // 2, max(1, engines // 2)
    step = max(1, (span - 1) // max(1, rows - 1))
    partitions = (min(first + row * step, PARTITIONS - 1) for row in range(rows))
    served = Counter((p // half * each + p % half // adjacent % each) % engines for p in partitions)
    return tuple(sorted(served)), max(served.values(), default=0) / max(rows, 1)


def count_runs(access: Access) -> int:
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
