"""What a trace holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from trnlab.trace.columns import Columns
from trnlab.trace.findings import Finding
from trnlab.trace.liveness import find_unread
from trnlab.trace.record import Allocation, Instruction
from trnlab.trace.sites import Site
from trnlab.trace.statements import Statement, read_statements
from trnlab.trace.targets import Target


@dataclass(eq=False, repr=False)
class Contents:
    """The facts of a launch. `Trace` adds the ways to store them."""

    name: str
    """The kernel's."""
    target: Target
    lnc: int
    lowering: int
    """The revision of the rules by which the simulator turned the kernel's calls into these instructions."""
    rank: int = 0
    instructions: list[Instruction] = field(default_factory=list)
    """Each core's are in program order; the cores take turns at their waits."""
    outputs: dict[str, Allocation] = field(default_factory=dict)
    """What the kernel returned, by label: `output`, or `output[0]`, `output[1]` and so on."""
    findings: list[Finding] = field(default_factory=list)
    finished: bool = False
    """Whether the kernel ran to its end."""
    unknowns: list[tuple[Site, str]] = field(default_factory=list)
    """The addresses and loop counts that depend on arithmetic that was skipped."""
    has_values: bool = False
    """Whether it has the run-time addresses and the checksums of stores, which a saved trace never does."""
    _columns: Columns | None = field(default=None, init=False)

    @property
    def allocations(self) -> list[Allocation]:
        """Those that an instruction uses or the kernel returns, in order of first use."""
        return list(dict.fromkeys([*self.columns.allocations, *self.outputs.values()]))

    @property
    def caveats(self) -> list[str]:
        """Where the trace may differ from that of a run with arithmetic."""
        return [f"{site}: {what} depends on data, and the arithmetic was skipped" for site, what in self.unknowns]

    @cached_property
    def statements(self) -> dict[Site, Statement]:
        """What each line of the instructions' stacks says. The source is read at the first use."""
        stacks = dict.fromkeys([step.stack for step in self.instructions])
        return read_statements(frame.site for stack in stacks for frame in stack.frames)

    @property
    def columns(self) -> Columns:
        """Made again if the list of instructions has changed."""
        if self._columns is None or self._columns.steps != self.instructions:
            self._columns = Columns(self.instructions)
        return self._columns

    @cached_property
    def unread(self) -> list[int]:
        """The positions of the instructions whose results nothing reads. It is for a finished trace."""
        return find_unread(self.instructions, self.outputs.values())

    def __repr__(self) -> str:
        return f"<trace of {self.name} on {self.target.name} at LNC {self.lnc}: {len(self.instructions)} instructions>"
