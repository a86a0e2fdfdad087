"""Whether the tiles that are in use at one time fit in SBUF and PSUM."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from trnlab.trace.enums import ON_CHIP, PSUM, Space
from trnlab.trace.findings import Finding, describe
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation, Instruction
from trnlab.trace.targets import PSUM_BANK_BYTES, PSUM_BYTES

_TILES_NAMED = 6


@dataclass(frozen=True)
class Peak:
    """The fullest moment of one memory on one core."""

    live_bytes: int
    """Per partition."""
    instruction: Instruction
    live: list[Allocation]
    placed_end: int
    """The highest address of a tile that is placed by hand."""

    @property
    def nbytes(self) -> int:
        return max(self.live_bytes, self.placed_end)


def find_peaks(trace: Trace) -> dict[Space, Peak | None]:
    """Of SBUF and of PSUM. A tile is live from its first use to its last. Bytes that placed tiles share count once."""
    peaks: dict[Space, list[Peak]] = {space: [] for space in ON_CHIP}
    for core in range(trace.lnc):
        steps = [step for step in trace.instructions if step.core == core]
        first: dict[Allocation, int] = {}
        last: dict[Allocation, int] = {}
        for position, step in enumerate(steps):
            for access in step.writes + step.reads:
                last[access.allocation] = position
                if len(last) > len(first):
                    first[access.allocation] = position
        for space, found in peaks.items():
            if own := {tile: position for tile, position in first.items() if tile.space is space}:
                found.append(_peak(steps, own, last))
    return {
        space: max(found, key=lambda peak: (peak.nbytes, peak.live_bytes), default=None)
        for space, found in peaks.items()
    }


def check_capacity(trace: Trace, space: Space, peak: Peak | None) -> Iterator[Finding]:
    physical = trace.target.sbuf_bytes if space is Space.sbuf else PSUM_BYTES
    usable = trace.target.usable_sbuf_bytes if space is Space.sbuf else PSUM_BYTES
    if peak is None or peak.live_bytes <= usable or all(tile.address for tile in peak.live):
        return
    kind, memory = f"{space.name}-overflow", f"{space.name.upper()} on {trace.target.name}"
    for step in trace.instructions:
        operands = _operand_bytes(step, space)
        if (total := sum(operands.values())) > physical:
            yield describe(
                f"{kind}/operands-together",
                f"{step.op} needs {total:,} bytes per partition at once ({_listing(operands)}); {memory} has "
                f"{physical:,}, and spilling cannot help",
                "split the free axis into smaller tiles",
                step.stack,
                [tile.site for tile in operands],
            )
            return
    yield describe(
        f"{kind}/spill",
        f"{peak.live_bytes:,} bytes per partition are live here ({_listing({t: footprint(t) for t in peak.live})}), "
        f"{peak.live_bytes - usable:,} over the {usable:,} that {memory} offers, so the compiler has to spill",
        "use smaller tiles, or finish with some before loading others",
        peak.instruction.stack,
        [tile.site for tile in peak.live],
    )


def _peak(steps: Sequence[Instruction], first: dict[Allocation, int], last: dict[Allocation, int]) -> Peak:
    changes = [0] * (len(steps) + 1)
    for tile, position in first.items():
        if tile.address is None:
            changes[position] += (nbytes := footprint(tile))
            changes[last[tile] + 1] -= nbytes
    placed = {tile: tile.address[1] for tile in first if tile.address}
    placed_end = max((start + footprint(tile) for tile, start in placed.items()), default=0)
    tenants = np.zeros(placed_end, np.int32)
    events = [(first[tile], 1, tile) for tile in placed] + [(last[tile] + 1, -1, tile) for tile in placed]
    for position, change, tile in sorted(events, key=lambda event: event[:2]):
        counts = tenants[placed[tile] :][: footprint(tile)]
        counts += change
        nbytes = int(np.count_nonzero(counts == max(change, 0)))  # those that were free, or now are
        changes[position] += change * nbytes
    levels = list(accumulate(changes))
    fullest = levels.index(highest := max(levels))
    live = [tile for tile in first if first[tile] <= fullest <= last[tile]]
    return Peak(highest, steps[fullest], live, placed_end)


def footprint(tile: Allocation) -> int:
    """A PSUM tile takes whole banks."""
    return -(-tile.row_bytes // PSUM_BANK_BYTES) * PSUM_BANK_BYTES if tile.space is PSUM else tile.row_bytes


def _operand_bytes(step: Instruction, space: Space) -> dict[Allocation, int]:
    """Only the bytes that the instruction spans count, so that an error is certain."""
    spans: dict[Allocation, int] = {}
    for access in step.writes + step.reads:
        if access.allocation.space is space and access.allocation.address is None:
            spans[access.allocation] = max(spans.get(access.allocation, 0), access.stop - access.start)
    return spans


def _listing(sizes: dict[Allocation, int]) -> str:
    groups = Counter((str(tile), nbytes) for tile, nbytes in sizes.items())
    ranked = sorted(groups.items(), key=lambda item: -item[0][1] * item[1])
    named = [f"{f'{n} x ' if n > 1 else ''}{nbytes:,} for {tile}" for (tile, nbytes), n in ranked[:_TILES_NAMED]]
    return ", ".join(named + ["and more"] * (len(ranked) > _TILES_NAMED))
