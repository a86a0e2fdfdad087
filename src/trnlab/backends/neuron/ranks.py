"""A launch on several ranks: one NEFF, loaded by one process for each rank on adjacent logical cores."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from trnlab import sim
from trnlab.backends.neuron import runtime
from trnlab.backends.neuron.cores import reserve, usable_cores, visible_cores
from trnlab.backends.neuron.failures import StageError
from trnlab.backends.neuron.launch import Call, Simulated
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling
from trnlab.backends.supervisor import restart_clock
from trnlab.cases.errors import Skip
from trnlab.sim.launch.by_rank import split
from trnlab.sim.state.environment import shared_hbm_from_environment
from trnlab.trace.collectives import ranks_per_chip
from trnlab.trace.targets import find_target


class RanksCall(Call):
    """Its inputs and outputs are those of all ranks, such as `x[1]` and `output[1]`. Its bundle is one rank's."""

    def __init__(self, request: sim.Request) -> None:
        assert request.ranks is not None
        super().__init__(request)
        calls = split(request.args, request.kwargs, request.ranks)
        self.ranks = [Call(request._replace(args=tuple(args), kwargs=dict(kw), ranks=None)) for args, kw in calls]
        self.bundle = self.ranks[0].bundle
        if any(rank.bundle.digest != self.bundle.digest for rank in self.ranks):
            raise Skip(
                f"the ranks of {self.name} differ in more than the contents of their arrays, so each would need a NEFF "
                "of its own; AWS documents only ranks that run one NEFF"
            )
        if request.lnc == 1 and shared_hbm_from_environment():
            raise Skip("AWS does not document how to launch ranks that share HBM under NKI_LNC1_SHARED_HBM=1")


@dataclass
class _Team:
    """What the ranks' processes have in common."""

    size: int
    address: str
    give_up: Path
    """Once this file exists, the ranks that wait for a failed one end."""
    failures: list[StageError] = field(default_factory=list)
    """In the order in which they came, so the first is the cause."""


@dataclass(kw_only=True)
class _RankBench(Workbench):
    """Runs its stages as one rank, on a core that is already held. No rank can try again by itself."""

    team: _Team
    rank: int
    core: int

    def run_on_core(
        self, environment: str, script: str, job: Mapping[str, Any], folder: Path, variables: Mapping[str, str]
    ) -> dict[str, Any]:
        team = self.team
        as_rank = {"collective": {"cc_enabled": True, "rank_id": self.rank, "world_size": team.size}}
        place = {"NEURON_RT_VISIBLE_CORES": str(self.core), "NEURON_RT_ROOT_COMM_ID": team.address}
        try:
            job = {**job, **as_rank, "give_up": team.give_up}
            return self.run(environment, "stage_rank.py", job, folder, {**variables, **place})
        except StageError as error:
            error.evidence = f"on rank {self.rank}: {error.evidence}"
            team.failures.append(error)
            team.give_up.touch()
            raise


def execute(
    bench: Workbench, neff: Path, call: RanksCall, simulated: Simulated, sampling: Sampling | None
) -> runtime.Execution:
    """Run all ranks side by side. Each timed run counts as long as its slowest rank."""
    count = len(call.ranks)
    team = _Team(count, _free_address(), neff.parent / "give-up")
    team.give_up.unlink(missing_ok=True)
    dtypes = simulated.result_dtypes[: len(simulated.result_dtypes) // count]

    def run_rank(rank: int, core: int) -> runtime.Execution | None:
        (folder := neff.parent / f"rank-{rank}").mkdir(exist_ok=True)
        own = _RankBench(**vars(bench), team=team, rank=rank, core=core)
        with contextlib.suppress(StageError):
            return runtime.execute(own, neff, call.ranks[rank].inputs, folder, sampling=sampling, result_dtypes=dtypes)
        return None

    with _reserve_adjacent(bench, count) as cores, ThreadPoolExecutor(count) as pool:
        executions = [execution for execution in pool.map(run_rank, range(count), cores) if execution]
    for failure in team.failures:
        failure.raise_if_fatal()
    if len(executions) < count:
        raise team.failures[0]
    return _combined(call, executions, team.failures[0] if team.failures else None)


def _combined(call: RanksCall, executions: list[runtime.Execution], error: StageError | None) -> runtime.Execution:
    names = {id(array): name for name, array in call.inputs.items()}
    in_place = {
        names[id(rank.inputs[name])]: array
        for rank, execution in zip(call.ranks, executions, strict=True)
        for name, array in execution.written.in_place.items()
    }
    clocks = () if error else executions[0].samples
    return replace(
        executions[0],
        written=runtime.Written([array for each in executions for array in each.written.results], in_place),
        deterministic=all(each.deterministic for each in executions),
        samples={clock: np.max([each.samples[clock] for each in executions], axis=0).tolist() for clock in clocks},
        timing_error=error,
        settled=all(each.settled for each in executions),
    )


@contextlib.contextmanager
def _reserve_adjacent(bench: Workbench, count: int) -> Iterator[range]:
    """The links route only some groups, so ranks stay on one chip or start at a chip's first core.

    Locks are taken in ascending order, so that two such launches cannot wait for each other.
    """
    assert bench.toolkit.host is not None
    physical = bench.toolkit.host.physical_cores
    visible, lockable = set(visible_cores(physical, bench.lnc)), usable_cores(physical, bench.lnc)
    step = min(1 << (count - 1).bit_length(), ranks_per_chip(find_target(bench.target), bench.lnc))
    blocks = (range(first, first + count) for first in lockable if first % step == 0)
    cores = next((block for block in blocks if visible.issuperset(block)), None)
    if cores is None:
        raise Skip(f"{count} ranks need {count} adjacent logical cores at LNC {bench.lnc}; {len(visible)} are visible")
    with contextlib.ExitStack() as held:
        for core in sorted(set(cores).intersection(lockable)):
            held.enter_context(reserve([core], bench.lnc, while_waiting=restart_clock))
        yield cores


def _free_address() -> str:
    """Where the runtime's first rank listens for the others."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"localhost:{probe.getsockname()[1]}"
