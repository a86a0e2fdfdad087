"""What the ranks of one launch have in common: the collectives at which they meet, and whose turn it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from greenlet import greenlet

from trnlab.sim.state.context import call_stack, current
from trnlab.sim.state.definedness import Origins
from trnlab.sim.state.lineage import Lineage, Marks
from trnlab.trace.findings import Finding
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation
from trnlab.trace.sites import Site, Stack

Members = tuple[int, ...]
Pairs = tuple[tuple[int, int], ...]
_RUNS_NAMED = 8


class Group(NamedTuple):
    """The ranks that run one collective together."""

    members: Members
    pairs: Pairs = ()
    """For an explicit permute: each source with its target."""

    def __str__(self) -> str:
        if self.pairs:
            more = ", ..." * (len(self.pairs) > _RUNS_NAMED)
            return f"the pairs {', '.join(map(str, self.pairs[:_RUNS_NAMED]))}{more}"
        return name_ranks(self.members)


class Arrival(NamedTuple):
    """One core's call of a collective."""

    trace: Trace
    stack: Stack
    terms: dict[str, Any]
    """What every member must say alike, by name."""
    marks: Marks
    operands: tuple[Allocation, ...]
    payload: list[Any]
    """Emptied when the last member comes, so that it is not kept as long as the results."""

    @property
    def rank(self) -> int:
        return self.trace.rank


@dataclass(eq=False)
class Meeting:
    op: str
    group: Group
    arrivals: dict[int, Arrival] = field(default_factory=dict)
    is_over: bool = False
    results: list[Any] | None = None
    """For each member in turn; None if the members disagree, or the arithmetic was skipped."""
    dispute: tuple[str, str, str, list[Site]] | None = None
    """If they disagree: the rule, the problem, the remedy and their lines."""
    swap: tuple[str, list[Site]] | None = None
    """If they agree, but are at different calls of one form: the problem and its lines."""

    @property
    def absent(self) -> list[int]:
        return [rank for rank in self.group.members if rank not in self.arrivals]


class World:
    """A launch of one kernel on `size` ranks. A plain launch has one rank."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self.scheduler: greenlet | None = None
        """What gives the ranks their turns, if there are several."""
        self.meetings: dict[tuple[str, int, Group], Meeting] = {}
        """Those that still lack a member, by operation, core and group."""
        self.waiting: dict[int, list[Meeting]] = {}
        """Where the cores of each rank wait for other ranks."""
        self.returned: set[int] = set()
        self.has_collectives = False
        self.origins = Origins(lambda: (current().op, call_stack()))
        """The bad reads whose values have gone into a collective."""
        self.senders: dict[Finding, int] = {}
        """The rank that made each of those."""
        self.groups: dict[Hashable, dict[int, Group]] = {}
        """Each rank's group under the replica groups and pairs that have been checked."""
        self.strays: defaultdict[tuple[str, int, int, int], dict[Hashable, Site]] = defaultdict(dict)
        """By operation, core, rank and partner: the marks of the rank's calls that met one with other marks."""
        self._lineages: dict[int, Lineage] = {}

    def lineage(self, trace: Trace) -> Lineage:
        if trace.rank not in self._lineages:
            self._lineages[trace.rank] = Lineage(trace)
        return self._lineages[trace.rank]

    def let_others_run(self, rank: int) -> bool:
        """For a rank whose cores all wait. True once one of them can go on; False if no other rank could help."""
        if self.scheduler is None or not self.waiting.get(rank):
            return False
        self.scheduler.switch()
        return True

    def wait_for_all(self, rank: int) -> None:
        """No rank hands back results before all have ended, since another may yet hang or start the launch again."""
        if self.scheduler is not None:
            self.returned.add(rank)
            self.scheduler.switch()


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as "rank 3" or "ranks 0 to 5, 8, 7", in the order given."""
    runs: list[list[int]] = []
    for rank in ranks:
        if runs and rank == runs[-1][-1] + 1:
            runs[-1].append(rank)
        else:
            runs.append([rank])
    texts = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs[:_RUNS_NAMED]]
    return f"rank{'s' * (sum(map(len, runs)) > 1)} {', '.join(texts)}{', ...' * (len(runs) > _RUNS_NAMED)}"
