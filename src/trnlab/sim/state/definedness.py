"""Undefined values that reach an output.

Correct kernels compute on unwritten padding and then discard it, so reading it is not yet a fault. Each such read
gets a code, the code travels with the values, and it becomes a finding if it is found in an output.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import replace

import numpy as np

from trnlab.trace.findings import Finding, describe
from trnlab.trace.record import Allocation
from trnlab.trace.sites import Frame, Stack

UNWRITTEN = 255
_MOST_FURTHER_CALLS = 64


class Origins:
    """The bad reads of one launch, by code. Past 254 codes, later lines share the last one.

    Each call of a helper gets a code of its own, so that the call whose values reach an output is the one blamed.
    Only `_MOST_FURTHER_CALLS` codes go to that; after those, a line's calls share the code of its first.
    """

    def __init__(self, reader: Callable[[], tuple[str, Stack]]) -> None:
        self._reader = reader
        """The instruction that is being executed, and where."""
        self._by_line: dict[tuple[str, str, int], int] = {}
        self._by_call: dict[tuple[str, tuple[Frame, ...], int | None], int] = {}
        self._origins: list[tuple[Finding, Allocation | None]] = []
        self._unreported: Counter[int] = Counter()
        """How many reads have each code."""
        self._reached: set[tuple[str, str, int]] = set()

    def code(self, finding: Finding, allocation: Allocation | None = None, rank: int | None = None) -> int:
        """`rank` made the read, if its values have been through a collective."""
        call, line = (finding.rule, finding.stack, rank), (finding.rule, finding.file, finding.line)
        if call not in self._by_call:
            # Where codes meet, the higher wins, so a warning keeps its first code and hides no error since.
            has_room = finding.severity == "error" and len(self._by_call) - len(self._by_line) < _MOST_FURTHER_CALLS
            is_new = line not in self._by_line or has_room
            if is_new and len(self._origins) < UNWRITTEN - 1:
                self._origins.append((finding, allocation))
            self._by_line.setdefault(line, len(self._origins))
            self._by_call[call] = len(self._origins) if is_new else self._by_line[line]
        self._unreported[self._by_call[call]] += 1
        return self._by_call[call]

    def finding(self, code: int) -> Finding:
        return self._origins[code - 1][0]

    def blame_unwritten(self, codes: np.ndarray, allocation: Allocation) -> np.ndarray:
        """Replace `UNWRITTEN` in `codes` by the code of the line that is now reading them."""
        unwritten = codes == UNWRITTEN
        if count := np.count_nonzero(unwritten):
            op, stack = self._reader()
            finding = describe(
                "unwritten-value-used",
                f"{op} reads {count:,} of {codes.size:,} elements of {allocation} before anything has "
                "written them, and the kernel's result depends on them",
                "write them first, or leave them out of the operand",
                stack,
                (allocation.site,),
            )
            codes[unwritten] = self.code(finding, allocation)
        return codes

    def blame_tolerated(self, codes: np.ndarray, allocation: Allocation) -> np.ndarray:
        """`blame_unwritten`, for a reader that also needs the values whose absence is only a warning elsewhere."""
        tolerated = [code for code, (finding, _) in enumerate(self._origins, 1) if finding.severity == "warning"]
        return self.blame_unwritten(np.where(np.isin(codes, tolerated), np.uint8(UNWRITTEN), codes), allocation)

    def unreached(self) -> Iterator[Finding]:
        """Warnings for the undefined values that reached no output, where their rule asks for one."""
        left = [(self.finding(code), count) for code, count in self._unreported.items()]
        for finding, count in left:
            place = finding.rule, finding.file, finding.line
            if finding.entry and finding.entry.warning_if and place not in self._reached:
                yield replace(
                    finding.changed_to("warning", "with these inputs, no output depends on them"), count=count
                )

    def reaching(self, codes: int | np.ndarray, excused: Container[Allocation]) -> Iterator[Finding]:
        """The findings for the codes in an output, each once. A race explains reads of `excused` allocations."""
        for code in np.flatnonzero(np.bincount(np.ravel(codes))):
            if 0 < code < UNWRITTEN:
                finding, allocation = self._origins[code - 1]
                if allocation not in excused and (count := self._unreported.pop(int(code), 0)):
                    self._reached.add((finding.rule, finding.file, finding.line))
                    yield replace(finding, count=count)
