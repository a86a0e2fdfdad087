"""The rules of advice. Where a rule has several ways to make its change, the one that gains most is given."""

from __future__ import annotations

from functools import partial

from trnlab.profiling.advice import (
    buffers,
    cores,
    descriptors,
    engines,
    fusion,
    matmuls,
    merging,
    reuse,
    stacking,
    sums,
)
from trnlab.profiling.advice.scene import Finder
from trnlab.trace.enums import ON_CHIP

RULES: dict[str, tuple[Finder, ...]] = {
    "small-dmas": tuple(partial(merging.small_dmas, most_bytes=size) for size in (8192, 2048)),
    "strided-dma": (descriptors.strided_dmas,),
    "descriptor-generation": (descriptors.made_by_the_host, descriptors.made_by_hardware),
    "column-store": (descriptors.column_stores,),
    "repeated-loads": (reuse.repeated_loads,),
    "hbm-round-trip": (reuse.round_trips,),
    "too-little-buffering": (buffers.reused_tiles,),
    "spills": tuple(partial(buffers.spills, space=space) for space in ON_CHIP),
    "half-empty-partitions": (stacking.half_empty_partitions,),
    "small-instructions": (merging.small_instructions,),
    "fuse-instructions": (fusion.fusable,),
    "busy-engine": tuple(partial(engines.other_engine, every=every) for every in (1, 2)),
    "stationary-operand": (matmuls.narrow_stationary,),
    "float32-matmul": (matmuls.float32_matmuls,),
    "accumulate-in-psum": (sums.sums_outside_psum,),
    "idle-second-core": (cores.idle_second_core,),
}
