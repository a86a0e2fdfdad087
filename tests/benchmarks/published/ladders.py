"""The public optimisation ladders: versions of one kernel that an author timed one after another."""

from fnmatch import fnmatchcase
from itertools import groupby
from typing import NamedTuple

from tests.benchmarks.published.rows import Row

LEAST_GAIN = 0.03
"""A step leads from the fastest version so far to the next one that is faster by this much on the device."""
SWEEPS = ("matmul_fp32_2048cube_blocks", "matmul_fp32_K256_M4096_N12288")
"""These chains are grids of block sizes, and nobody's steps."""
CHANGES = {
    "attention_decode.v8_wo_transposed": ["strided-dma"],
    "attention_decode.v9_broadcasts": ["small-instructions"],
    "attention_decode.v10a": ["strided-dma"],
    "moe_decode.v8a": ["small-dmas"],
    "moe_decode.v9a": [],  # shards along another axis
    "moe_decode.v10b": ["small-dmas"],
    "moe_decode.v12f": ["strided-dma"],
    "moe_decode.v14a": [],  # shards by expert
    "moe_decode.v28h": ["small-dmas", "descriptor-generation"],
    "matmul_tutorial.docs_trn2_fp32.1": ["repeated-loads"],
    "matmul_tutorial.*.blocked": ["repeated-loads", "small-dmas"],
    "matmul_tutorial.*.blocked_wide": ["small-dmas", "repeated-loads"],
    "matmul_tutorial.*.blocked_m1n12k4": ["small-dmas", "repeated-loads"],
    "*_lnc2": ["idle-second-core"],
    "attention_small.single.*.v2": ["float32-matmul"],
    "attention_small.single.*.v3.profiled": [],  # transposes by DMA
    "attention_small.single.*.v5": ["descriptor-generation"],
    "attention_small.mha.*.loop_hwdge_bf16": ["descriptor-generation", "float32-matmul"],
    "attention_small.mha.*.fast": ["small-dmas"],
}
"""By the row that a step leads to: the rules that describe it, its main change first.

They are model-labelled, from the kernels' source and their authors' notes, and were set before any rule was written.
"""


class Step(NamedTuple):
    before: Row
    after: Row
    rules: list

    @property
    def kind(self):
        """The same change at several shapes is one kind of step."""
        return next(pattern for pattern in CHANGES if fnmatchcase(self.after.id, pattern))


def steps(rows):
    """`rows` has each chain in its order. A step that has no label raises."""
    for chain, versions in groupby(sorted(rows, key=lambda row: row.chain), key=lambda row: row.chain):
        best = next(versions)
        for row in versions if chain and chain not in SWEEPS else ():
            if row.latency_us <= (1 - LEAST_GAIN) * best.latency_us:
                (rules,) = [rules for pattern, rules in CHANGES.items() if fnmatchcase(row.id, pattern)]
                yield Step(best, row, rules)
                best = row
