"""The trace of one launch."""

from __future__ import annotations

from dataclasses import dataclass, field

from trnlab.trace.record import Instruction
from trnlab.trace.targets import Target


@dataclass(eq=False)
class Trace:
    """Every instruction of a launch. Each core's are in program order; the cores take turns at their waits."""

    target: Target
    lnc: int
    instructions: list[Instruction] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    """Where the trace depends on the data, and so may differ for other inputs."""
