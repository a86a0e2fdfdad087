"""One launch on several ranks. Each keeps going until it has to wait for another, so a run is deterministic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from greenlet import getcurrent, greenlet

from trnlab.checks.races import Suspect
from trnlab.sim.launch.by_rank import Call
from trnlab.sim.launch.execution import Launch, mode_for, new_machine, run_machine
from trnlab.sim.launch.hangs import explain_hang
from trnlab.sim.launch.hbm_stacks import check_stack, share_hbm, shared_results
from trnlab.sim.launch.host import is_array, to_numpy
from trnlab.sim.launch.nested import leaves, map_leaves
from trnlab.sim.launch.rank_findings import MultiRankExecutionError, merged_findings
from trnlab.sim.state.machine import Machine, Mode
from trnlab.sim.state.suspects import WantsTracing
from trnlab.sim.state.world import World
from trnlab.sim.tensor.allocate import WantsInt64
from trnlab.trace.findings import Finding, KernelError
from trnlab.trace.releases import ReleaseName

if TYPE_CHECKING:
    from trnlab.sim.launch.kernel import Kernel


def execute_ranks(
    kernel: Kernel, calls: Sequence[Call], lnc: int | None, target: str, mode: Mode, nki: ReleaseName | None = None
) -> list[Launch]:
    """Simulate one launch on as many ranks as there are calls."""
    calls = _with_common_arrays_protected(calls)
    mode, keep_int64 = mode_for(calls, mode), False
    suspects: dict[int, Sequence[Suspect]] = {}
    results: frozenset[Hashable] = frozenset()
    while True:  # each reason to start again can come only once for a rank
        world = World(len(calls))
        machines = [new_machine(kernel, lnc, target, mode, nki, suspects.get(rank, ())) for rank in range(world.size)]
        for rank, machine in enumerate(machines):
            machine.trace.rank, machine.world, machine.budget = rank, world, machines[0].budget
        share_hbm(machines, results)
        turns = _Turns(kernel, machines, calls, keep_int64)
        try:
            turns.run()
            if not (returned := shared_results(machines)) and not turns.suspects:
                return turns.finish()
            suspects, results = suspects | turns.suspects, results | returned
        except WantsInt64:
            keep_int64 = True
        finally:
            turns.abandon()


def raise_on_error(launches: Sequence[Launch]) -> None:
    failures: dict[int, Exception] = {}
    for launch in launches:
        try:
            launch.raise_on_error()
        except Exception as failure:
            failures[launch.rank] = failure
    if failures:
        findings = merged_findings([launch.trace for launch in launches])
        error = MultiRankExecutionError(*(each for each in findings if each.severity == "error"))
        error.rank_failures = failures
        raise error from next((each for each in failures.values() if not isinstance(each, KernelError)), None)


class _Turns:
    def __init__(self, kernel: Kernel, machines: list[Machine], calls: Sequence[Call], keep_int64: bool) -> None:
        self._machines, self._world = machines, machines[0].world
        self._world.scheduler = getcurrent()
        self._launches: dict[int, Launch] = {}
        self._faults: dict[int, Finding] = {}
        """What stopped each rank that could not finish."""
        self.suspects: dict[int, Sequence[Suspect]] = {}
        """Of the ranks that ask for the launch to be repeated."""
        self._threads = [greenlet(partial(self._run_rank, kernel, *each, keep_int64)) for each in enumerate(calls)]
        for thread in self._threads:
            thread.gr_context = copy_context()

    def _run_rank(self, kernel: Kernel, rank: int, call: Call, keep_int64: bool) -> None:
        try:
            launch = self._launches[rank] = run_machine(self._machines[rank], kernel, *call, keep_int64)
            if launch.exception is not None and rank not in self._faults:
                self._faults[rank] = _fault_of(launch)
        except WantsTracing as wanted:
            self.suspects[rank] = wanted.suspects

    def run(self) -> None:
        """Until every rank has returned or stopped."""
        going = list(range(self._world.size))
        while going:
            moved = False
            for rank in going:
                waiting = self._world.waiting.get(rank)
                if not waiting or any(meeting.is_over for meeting in waiting):
                    self._threads[rank].switch()
                    moved = True
            if not moved:
                for rank, finding in explain_hang(self._machines, going, self._faults).items():
                    self._machines[rank].report_once(finding)
                    if rank in going:
                        self._faults[rank] = finding
                        self._threads[rank].throw(KernelError(finding))
            going = [rank for rank in going if not (self._threads[rank].dead or rank in self._world.returned)]

    def finish(self) -> list[Launch]:
        for pair in zip(self._machines[::2], self._machines[1::2], strict=False):
            if pair[0].shared is pair[1].shared and pair[0].arithmetic and not self._faults:
                for machine, race in product(pair, check_stack(*pair)):
                    machine.report(race)
        for rank in sorted(self._world.returned):
            self._threads[rank].switch()
        return [self._launches[rank] for rank in range(self._world.size)]

    def abandon(self) -> None:
        while self._threads:
            self._threads.pop().throw()
        self._world.scheduler = None


def _fault_of(launch: Launch) -> Finding:
    """What stopped a rank, as the ranks that wait for it are told."""
    raised = (finding for finding in launch.errors if finding.kind == "kernel-exception")
    fatal = (
        launch.exception.findings[0] if isinstance(launch.exception, KernelError) else next(raised, launch.errors[-1])
    )
    return replace(fatal, message=f"rank {launch.rank} stops here: {fatal.message}")


def _with_common_arrays_protected(calls: Sequence[Call]) -> list[Call]:
    """Each rank has its own HBM, so no rank's stores go back into an array that other ranks were given too."""

    def address(array: Any) -> int:
        return int(to_numpy(array).ctypes.data)

    by_rank = [[*args, *kwargs.values()] for args, kwargs in calls]
    distinct = {id(value): value for values in by_rank for value in values}
    held = {key: {address(leaf) for leaf in leaves(value) if is_array(leaf)} for key, value in distinct.items()}
    users = Counter(each for values in by_rank for each in set().union(*(held[id(value)] for value in values)))

    def protected(leaf: Any) -> Any:
        if not is_array(leaf) or users[address(leaf)] < 2:
            return leaf
        view: np.ndarray = to_numpy(leaf).view()
        view.flags.writeable = False
        return view

    return [map_leaves(protected, call) for call in calls] if max(users.values(), default=0) > 1 else list(calls)
