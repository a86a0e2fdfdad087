"""Undefined values that reach an output.

Correct kernels compute on unwritten padding and then discard it, so reading it is not yet a fault. Each such read
gets a code, the code travels with the values, and it becomes a finding if it is found in an output.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

import numpy as np

from trnlab.sim.context import call_site, current, describe
from trnlab.sim.findings import Finding, Site
from trnlab.sim.stream import Allocation, Stream

if TYPE_CHECKING:
    from trnlab.sim.machine import Machine

UNWRITTEN = 255


class Origins:
    """The bad reads of one launch, by code. Past 254 different lines, later ones share the last code."""

    def __init__(self) -> None:
        self._codes: dict[tuple[str, Site], int] = {}
        self._origins: list[tuple[Finding, Allocation | None]] = []

    def code(self, finding: Finding, allocation: Allocation | None = None) -> int:
        key = finding.rule, Site(finding.file, finding.line)
        if key not in self._codes:
            if len(self._origins) < UNWRITTEN - 1:
                self._origins.append((finding, allocation))
            self._codes[key] = len(self._origins)
        return self._codes[key]

    def finding(self, code: int) -> Finding:
        return self._origins[code - 1][0]

    def blame_unwritten(self, codes: np.ndarray, allocation: Allocation) -> np.ndarray:
        """Replace `UNWRITTEN` in `codes` by the code of the line that is now reading them."""
        unwritten = codes == UNWRITTEN
        if count := np.count_nonzero(unwritten):
            finding = describe(
                "error",
                "uninitialized-read",
                "unwritten-value-used",
                f"{current().op} reads {count:,} of {codes.size:,} elements of {allocation} before anything has "
                "written them, and the kernel's result depends on them",
                "write them first, or leave them out of the operand",
                call_site(),
                (allocation.site,),
            )
            codes[unwritten] = self.code(finding, allocation)
        return codes

    def blame_tolerated(self, codes: np.ndarray, allocation: Allocation) -> np.ndarray:
        """`blame_unwritten`, for a reader that also needs the values whose absence is only a warning elsewhere."""
        tolerated = [code for code, (finding, _) in enumerate(self._origins, 1) if finding.severity == "warning"]
        return self.blame_unwritten(np.where(np.isin(codes, tolerated), np.uint8(UNWRITTEN), codes), allocation)

    def reaching(self, codes: int | np.ndarray, excused: Container[Allocation]) -> Iterator[Finding]:
        """The findings for the codes in an output. Reads of `excused` allocations are explained by a race."""
        for code in np.flatnonzero(np.bincount(np.ravel(codes))):
            if 0 < code < UNWRITTEN:
                finding, allocation = self._origins[code - 1]
                if allocation not in excused:
                    yield finding


def check_written(
    output: Allocation, shape: tuple[int, ...], codes: int | np.ndarray, machine: Machine
) -> Iterator[Finding]:
    """Report the elements of a returned tensor that nothing wrote."""
    if not np.any(codes == UNWRITTEN):
        return
    unwritten = np.broadcast_to(codes == UNWRITTEN, shape)
    first = tuple(int(index) for index in np.unravel_index(unwritten.argmax(), shape))
    yield describe(
        "warning" if machine.skipped_a_loop or _is_steered_by_data(output, machine.stream) else "error",
        "unwritten-output",
        "output-not-covered",
        f"{np.count_nonzero(unwritten):,} of the {unwritten.size:,} elements of the returned {output} are never "
        f"written, the first at {first}",
        "store every element, the ragged last tile included",
        output.site,
    )


def _is_steered_by_data(output: Allocation, stream: Stream) -> bool:
    """Whether data chose which parts were stored, so that the caller may know which ones to read."""
    from_data: set[Allocation] = set()
    branches_on_data = False
    for step in stream.instructions:
        has_data = [read.allocation.is_input or read.allocation in from_data for read in step.reads]
        branches_on_data |= step.op == "branch" and any(has_data)
        # An instruction's last read is its run-time index.
        if any(write.dynamic and write.allocation is output for write in step.writes) and (
            branches_on_data or has_data[-1]
        ):
            return True
        if any(has_data) or step.partner is not None:
            from_data.update(write.allocation for write in step.writes)
    return False
