"""Undefined values that reach an output.

Correct kernels compute on unwritten padding and then discard it, so reading it is not yet a fault. Each such read
gets a code, the code travels with the values, and it becomes a finding if it is found in an output.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator

import numpy as np

from trnlab.trace.findings import Finding, describe
from trnlab.trace.record import Allocation
from trnlab.trace.sites import Site

UNWRITTEN = 255


class Origins:
    """The bad reads of one launch, by code. Past 254 different lines, later ones share the last code."""

    def __init__(self, reader: Callable[[], tuple[str, Site]]) -> None:
        self._reader = reader
        """The instruction that is being executed, and where."""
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
            op, site = self._reader()
            finding = describe(
                "error",
                "uninitialized-read",
                "unwritten-value-used",
                f"{op} reads {count:,} of {codes.size:,} elements of {allocation} before anything has "
                "written them, and the kernel's result depends on them",
                "write them first, or leave them out of the operand",
                site,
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
