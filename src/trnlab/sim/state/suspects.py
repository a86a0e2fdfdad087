"""Racing reads that may do no harm.

A decoding kernel reads a whole cache while the other core fills one slot of it, and then masks that slot out. So where
the other core's write goes to a run-time place in an argument, the launch is repeated with the racing elements tainted,
and the race is an error only if they reach an output. So it is where both cores do all of the work, and each reads and
writes an argument.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from trnlab.checks.races import Suspect
from trnlab.sim.state.definedness import Origins
from trnlab.trace.findings import Finding
from trnlab.trace.record import Access


class WantsTracing(BaseException):
    def __init__(self, suspects: Sequence[Suspect]) -> None:
        self.suspects = suspects


class Tracing:
    """The suspects of a repeated launch. They get the lowest taint codes, so that any other fault wins over them."""

    def __init__(self, suspects: Sequence[Suspect], origins: Origins) -> None:
        codes = [origins.code(suspect.finding) for suspect in suspects[::-1]][::-1]
        self._findings = {code: suspect.finding for code, suspect in zip(codes[::-1], suspects[::-1], strict=True)}
        self._reads: defaultdict[int, list[tuple[Suspect, int]]] = defaultdict(list)
        for suspect, code in zip(suspects, codes, strict=True):
            self._reads[suspect.position].append((suspect, code))

    def __bool__(self) -> bool:
        return bool(self._findings)

    def mark(self, position: int, access: Access, taint: np.ndarray | None) -> np.ndarray | None:
        """`taint`, with the racing elements of this read added."""
        for suspect, code in self._reads.get(position, ()):
            if _place(suspect.access) == _place(access):
                taint = np.maximum(np.uint8(0) if taint is None else taint, suspect.racing * np.uint8(code))
        return taint

    def cleared(self, taint: np.ndarray, times_zero: np.ndarray) -> np.ndarray:
        """A racing element is its old value or its new one, not garbage, so a factor of zero removes it."""
        return taint * ~(times_zero & (taint <= len(self._findings)))

    def harmless(self, reported: Sequence[Finding]) -> Iterator[Finding]:
        """Warnings for the suspects that reached no output."""
        errors = {(finding.rule, finding.file, finding.line) for finding in reported}
        for finding in self._findings.values():
            if (finding.rule, finding.file, finding.line) not in errors:
                harmless = finding.changed_to("warning", "with these inputs, no output depends on them")
                yield dataclasses.replace(harmless, rule="discarded-read")


def _place(access: Access) -> tuple[object, ...]:
    return access.allocation.name, access.offset, access.shape, access.strides
