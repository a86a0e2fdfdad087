"""Whether the tiles that are in use at one time fit in SBUF and PSUM."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trnlab.trace.columns import footprint, levels
from trnlab.trace.enums import ON_CHIP, Space
from trnlab.trace.findings import Finding, describe
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation, Instruction
from trnlab.trace.targets import PSUM_BYTES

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
    columns, peaks = trace.columns, {}
    for space in ON_CHIP:
        is_here = columns.is_in(space)[columns.tensor]
        by_core = (np.flatnonzero(is_here & (columns.core[columns.position] == core)) for core in range(trace.lnc))
        peaks[space] = [_peak(trace, uses) for uses in by_core if len(uses)]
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


def _peak(trace: Trace, uses: np.ndarray) -> Peak:
    """`uses` are one core's operands in one memory."""
    columns = trace.columns
    tiles, *ends = columns.lives(uses)
    first, last = (columns.position[uses[end]] for end in ends)
    is_placed, sizes = columns.is_placed[tiles], columns.footprint[tiles]
    in_use = levels(first, last, sizes * ~is_placed, len(trace.instructions))
    events, placed_end = [], 0
    for place in np.flatnonzero(is_placed).tolist():
        _, start = columns.allocations[tiles[place]].address or (0, 0)
        span = slice(start, start + int(sizes[place]))
        events += [(first[place], 1, span), (last[place] + 1, -1, span)]
        placed_end = max(placed_end, span.stop)
    tenants, changes = np.zeros(placed_end, np.int32), np.zeros_like(in_use)
    for position, change, span in sorted(events, key=lambda event: event[:2]):
        tenants[span] += change
        changes[position] += change * np.count_nonzero(tenants[span] == max(change, 0))  # were free, or now are
    in_use += np.cumsum(changes)
    fullest = int(in_use.argmax())
    live = [columns.allocations[tile] for tile in tiles[(first <= fullest) & (fullest <= last)]]
    return Peak(int(in_use[fullest]), trace.instructions[fullest], live, placed_end)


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
