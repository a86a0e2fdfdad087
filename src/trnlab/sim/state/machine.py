"""The state of one launch, and of each of its cores."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Sequence
from types import FrameType
from typing import Any, NamedTuple

from trnlab.checks.races import Suspect
from trnlab.sim.state.arena import Arena
from trnlab.sim.state.blocks import Block, Passage
from trnlab.sim.state.context import call_site, call_stack, current, fail
from trnlab.sim.state.definedness import Origins
from trnlab.sim.state.environment import limit_from_environment, wants_parser
from trnlab.sim.state.memory import Budget, Memory
from trnlab.sim.state.observer import observers
from trnlab.sim.state.stacks import Stacks
from trnlab.sim.state.suspects import Tracing
from trnlab.sim.state.world import World
from trnlab.trace.differences import LAST_WITH_PARSER
from trnlab.trace.enums import Engine, Space
from trnlab.trace.findings import Finding, Findings
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation, Form, Instruction, LoopBody
from trnlab.trace.releases import Release
from trnlab.trace.rules import Rule
from trnlab.trace.sites import Stack

MAX_INSTRUCTIONS = 2_000_000
MAX_BYTES = 8 << 30
_MOST_CALLS = 16384


class Wait(NamedTuple):
    is_over: Callable[[], bool]
    stack: Stack
    what: str


class Mode(NamedTuple):
    """How much of the values a launch computes, and how precisely."""

    arithmetic: bool = True
    knows_inputs: bool = True
    """If not, only the shapes and types of the tensor arguments count."""
    rounds: bool = True
    """If not, narrow floats are held as float32."""
    keeps_types: bool = True
    """If not, a result that is held as float32 is returned as that."""


class Machine:
    """What the cores of a launch have in common."""

    def __init__(
        self,
        trace: Trace,
        definition: Stack,
        mode: Mode,
        has_grid: bool,
        suspects: Sequence[Suspect] = (),
        release: Release | None = None,
    ) -> None:
        self.trace = trace
        self.release = release
        """The NKI release whose names and rules apply; None if none is chosen."""
        self.has_parser = wants_parser(release)
        """Whether the release's earlier front end reads the kernel, in place of its tracer."""
        self.is_probing = False
        """While a loop's body is called only to compare it with its first run, no finding is kept."""
        self.configs: Any = None
        """The options of the kernel that was launched."""
        self.observer = observers[-1] if observers and mode.arithmetic else None
        """Every store of values goes through it."""
        self.mode = mode if self.observer is None or self.observer.rounds else mode._replace(rounds=False)
        self.stores_plainly = self.observer is None and mode.rounds
        self.has_grid = has_grid
        self.arithmetic = trace.has_values
        self.cores = [Core(self, index) for index in range(trace.lnc)]
        self.world = World()
        self.shared: dict[Any, Memory] = {}
        self.shares_hbm = trace.lnc > 1
        """Whether another core reaches this one's shared tensors. At LNC 1 that is a core of another rank."""
        self.unshared: Container[Any] = ()
        """The keys of `shared` under which each rank has a tensor of its own."""
        self.mail: defaultdict[tuple[int, int, Any], deque[Any]] = defaultdict(deque)
        """Tiles and barrier signals on their way, by sender, receiver and pipe."""
        self.origins = Origins(lambda: (current().op, call_stack()))
        self.tracing = Tracing(suspects, self.origins)
        self.budget = Budget(limit_from_environment("TRNLAB_MAX_BYTES", MAX_BYTES))
        self.stacks = Stacks(definition)
        self.forms: dict[tuple[Any, ...], Form] = {}
        self.asked_for_core = False
        self.skipped_stores: list[Any] = []
        """The views of HBM that loops and branches would have written, had a run-time value not skipped them."""
        self.scalar_accesses: dict[tuple[Allocation, Stack], str] = {}
        """The instruction of each scalar load from HBM, and of each scalar store to it."""
        self.narrowed_int64 = False
        """Whether an int64 argument was narrowed."""
        self.reports = 0
        """How often a rule that holds was broken, whether or not the finding was kept."""
        self._findings = Findings()
        self._fatal: list[Finding] = []
        self._steps, self._max_steps = 0, limit_from_environment("TRNLAB_MAX_INSTRUCTIONS", MAX_INSTRUCTIONS)

    @property
    def findings(self) -> list[Finding]:
        """Errors first, each rule once for each line."""
        return sorted(self._findings, key=lambda finding: finding.severity != "error")

    def report(self, finding: Finding) -> None:
        """Keep a finding, as far as its rule holds for this release and chip."""
        if applied := self._applied(finding):
            self.reports += 1
            if not self.is_probing:
                self._findings.add(applied)

    def add(self, finding: Finding) -> None:
        """`report`, even while probing."""
        if applied := self._applied(finding):
            self._findings.add(applied)

    def _applied(self, finding: Finding) -> Finding | None:
        return finding.under(self.release_for(finding.entry), self.trace.target.name)

    def release_for(self, rule: Rule | None) -> Release | None:
        return LAST_WITH_PARSER if self.has_parser and rule and rule.front_end else self.release

    def report_once(self, finding: Finding) -> None:
        """For a finding that travels in an exception, which the kernel may catch on its way."""
        if not self.is_probing and not any(finding is other for other in self._fatal):
            self._fatal.append(finding)
            self._findings.add(finding)

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > self._max_steps:
            fail(
                "instruction-count",
                f"the kernel passed the simulator's limit of {self._max_steps:,} instructions and allocations",
                "look for a loop that does not end, use larger tiles, or raise TRNLAB_MAX_INSTRUCTIONS",
            )

    def note_data_dependence(self, what: str) -> None:
        if (unknown := (call_site(), what)) not in self.trace.unknowns:
            self.trace.unknowns.append(unknown)


class Core:
    latest: Instruction

    def __init__(self, machine: Machine, index: int) -> None:
        self.machine = machine
        self.index = index
        self.target = machine.trace.target
        self.op = ""
        """The instruction that is being executed."""
        self.call: tuple[Any, ...] = ()
        """How it was called, in the form that `isa.forms` gives."""
        self.entry: FrameType | None = None
        """The frame that called the kernel, where call stacks end."""
        self.issued: tuple[Sequence[Any], int, bool] = (), 0, False
        """Its tensors, how many of them it writes, and whether its values are to be computed."""
        self.checked: dict[tuple[Any, ...], Any] = {}
        """What came of the calls that broke no rule, so that one like them need not be checked again."""
        self.arenas: dict[Space, Arena] = {}
        self.accumulators: dict[Engine, Any] = {}
        """Each engine's running reduction, as a tensor."""
        self.random_states: dict[Engine, Any] = {}
        self.shared_seen: Counter[Any] = Counter()
        self.constants: defaultdict[Stack, list[Any]] = defaultdict(list)
        """At LNC 2, a digest of each `shared_constant`, by the calls that made it."""
        self.named: dict[str, Instruction] = {}
        self.in_order: list[Instruction] | None = None
        """Inside `no_reorder`, the instructions so far."""
        self.loop: LoopBody | None = None
        self.block: Block | None = None
        """The body of a loop or a branch that it is in."""
        self.is_skipping = False
        """Whether that body is only being read, so that its instructions do nothing and leave no trace."""
        self.has_had_block = False
        self.passages: list[Passage] = []
        self.iterations: Counter[Stack] = Counter()
        """How often a register was true as a Python condition, other than in a plain `while register:`."""
        self.open_loops: dict[Stack, Any] = {}
        """Each plain `while register:` that it is in, with its running iteration."""
        self.orders: list[Any] = []
        """The dependencies and moves that the kernel has asked for."""
        self.regions: list[tuple[str, Stack]] = []
        self.waiting: Wait | None = None

    def remember(self, key: tuple[Any, ...], result: object) -> None:
        if len(self.checked) >= _MOST_CALLS:  # as where a constant differs in every iteration
            self.checked.clear()
        self.checked[key] = result

    def name_latest(self, name: str) -> None:
        """In an unrolled loop, an instruction also has its name with the loop's index."""
        for each in (name, name + self.block.suffix) if self.block else (name,):
            if not self.is_skipping or each not in self.named:
                self.named[each] = self.latest
