"""The state of one launch, and of each of its cores."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from trnlab.checks.races import Suspect
from trnlab.sim.state.arena import Arena
from trnlab.sim.state.context import call_site, current, fail
from trnlab.sim.state.definedness import Origins
from trnlab.sim.state.environment import limit_from_environment
from trnlab.sim.state.memory import Budget, Memory
from trnlab.sim.state.suspects import Tracing
from trnlab.trace.enums import Engine, Space
from trnlab.trace.findings import Finding
from trnlab.trace.launch import Trace
from trnlab.trace.record import Instruction, LoopBody
from trnlab.trace.sites import Site
from trnlab.trace.targets import Target

MAX_INSTRUCTIONS = 2_000_000
MAX_BYTES = 8 << 30


class Wait(NamedTuple):
    is_over: Callable[[], bool]
    site: Site
    what: str


class Machine:
    """What the cores of a launch have in common."""

    def __init__(self, target: Target, lnc: int | None, arithmetic: bool, suspects: Sequence[Suspect] = ()) -> None:
        self.has_grid = lnc is not None
        self.arithmetic = arithmetic
        self.trace = Trace(target, lnc or 1)
        self.cores = [Core(self, index) for index in range(lnc or 1)]
        self.shared: dict[Any, Memory] = {}
        self.mail: defaultdict[tuple[int, int, Any], deque[Any]] = defaultdict(deque)
        """Tiles and barrier signals on their way, by sender, receiver and pipe."""
        self.origins = Origins(lambda: (current().op, call_site()))
        self.tracing = Tracing(suspects, self.origins)
        self.budget = Budget(limit_from_environment("TRNLAB_MAX_BYTES", MAX_BYTES))
        self.sites: dict[tuple[int, int], tuple[Site, CodeType]] = {}
        self.asked_for_core = False
        self.skipped_a_loop = False
        """Whether a run-time value gave a device loop no trip at all."""
        self.narrowed_int64 = False
        """Whether an int64 argument was narrowed."""
        self._findings: dict[tuple[str, str, str, int], Finding] = {}
        self._steps, self._max_steps = 0, limit_from_environment("TRNLAB_MAX_INSTRUCTIONS", MAX_INSTRUCTIONS)

    @property
    def findings(self) -> list[Finding]:
        """Errors first, each rule once for each line."""
        return sorted(self._findings.values(), key=lambda finding: finding.severity != "error")

    def report(self, finding: Finding) -> None:
        self._findings.setdefault((finding.severity, finding.rule, finding.file, finding.line), finding)

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > self._max_steps:
            fail(
                "resource-limit",
                "instruction-count",
                f"the kernel passed the simulator's limit of {self._max_steps:,} instructions and allocations",
                "look for a loop that does not end, use larger tiles, or raise TRNLAB_MAX_INSTRUCTIONS",
            )

    def note_data_dependence(self, what: str) -> None:
        caveat = f"{call_site()}: {what} depends on data, and the arithmetic was skipped"
        if caveat not in self.trace.caveats:
            self.trace.caveats.append(caveat)


class Core:
    latest: Instruction

    def __init__(self, machine: Machine, index: int) -> None:
        self.machine = machine
        self.index = index
        self.target = machine.trace.target
        self.op = ""
        """The instruction that is being executed."""
        self.arenas: dict[Space, Arena] = {}
        self.accumulators: dict[Engine, Any] = {}
        """Each engine's running reduction, as a tensor."""
        self.random_states: dict[Engine, Any] = {}
        self.shared_seen: Counter[Any] = Counter()
        self.named: dict[str, Instruction] = {}
        self.in_order: list[Instruction] | None = None
        """Inside `no_reorder`, the instructions so far."""
        self.loop: LoopBody | None = None
        self.trips: Counter[Site] = Counter()
        self.regions: list[tuple[str, Site]] = []
        self.waiting: Wait | None = None
