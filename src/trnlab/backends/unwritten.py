"""A kernel may leave part of an output unwritten where its data say so, but a case may not compare that part."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from trnlab import sim
from trnlab.cases.result import Result, Status

_OTHER_BYTE = 0x41


def refuse_if_compared(result: Result, run_again: Callable[[Path], Result]) -> Result:
    """A passing result, which becomes a failure if the case fails with other values in unwritten memory."""
    gaps = [finding for finding in result.findings if finding.kind == "unwritten-output"]
    if not gaps or result.status is not Status.PASSED:
        return result
    with sim.unwritten_as(_OTHER_BYTE), TemporaryDirectory() as folder:
        if run_again(Path(folder)).status is Status.PASSED:
            return result
    reason = "the case compares them, and passes only on what the simulator leaves there"
    errors = [finding.changed_to("error", reason) for finding in gaps]
    result.findings = errors + [finding for finding in result.findings if finding not in gaps]
    result.status, result.message, result.tolerances = Status.FAILED, "\n".join(map(str, errors)), {}
    return result
