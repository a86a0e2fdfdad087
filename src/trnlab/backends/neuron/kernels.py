"""Serving a case's launches: first from the simulator, then, with every NEFF compiled, from the device."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from trnlab import sim
from trnlab.backends.neuron import ranks, runtime, tracing, turns
from trnlab.backends.neuron.bundle import Bundle
from trnlab.backends.neuron.compiler import Compiled, compile_launch
from trnlab.backends.neuron.differences import Difference, compare
from trnlab.backends.neuron.failures import Action, StageError
from trnlab.backends.neuron.launch import Arrays, Call, Simulated
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling
from trnlab.cases.case import Case
from trnlab.cases.errors import Skip
from trnlab.cases.inputs import Inputs
from trnlab.cases.phases import phase
from trnlab.cases.result import StoredLaunch
from trnlab.trace import Findings

COMPILERS_PER_CASE = 4


class _Unfinished(Exception):
    """Ends a rehearsal at a launch that the simulator cannot finish."""


@dataclass(frozen=True)
class Served:
    """One launch on the device."""

    name: str
    compiled: Compiled
    simulated: Simulated
    deterministic: bool
    samples: dict[str, list[float]]
    timing_error: StageError | None
    traced: tracing.Traced
    differences: list[Difference]
    stored: StoredLaunch | None
    """None if it needs several ranks, and so cannot take turns on one core."""


class Launches:
    """The launches of one case."""

    def __init__(
        self, bench: Workbench, sampling: Sampling | None, ignore_findings: bool, for_turns: bool = False
    ) -> None:
        self.bench = bench
        self.sampling = sampling
        self.ignore_findings = ignore_findings
        self.kernels: list[sim.Kernel] = []
        """One for each launch of the rehearsal."""
        self.findings = Findings()
        self.compiled: dict[str, Compiled] = {}
        self.served: list[Served] = []
        self.fed: list[Arrays] = []
        """With `for_turns`, each served launch's inputs as they were before it. Nothing is traced then."""
        self._for_turns = for_turns
        self._inputs: Inputs
        self._wanted: dict[str, tuple[str, Bundle]] = {}
        self._simulated: dict[str, Simulated] = {}
        self._traced: dict[str, tracing.Traced] = {}

    def rehearse(self, case: Case) -> None:
        """Run the case on the simulator. Raises KernelError at an error finding, unless findings are ignored."""
        with contextlib.suppress(_Unfinished), phase("in the simulation"):
            _, overwritten = self._run(case, self._from_simulator)
            self.findings.extend(overwritten)
            if overwritten and not self.ignore_findings:
                raise sim.KernelError(*overwritten)

    def compile(self) -> None:
        """Compile what the rehearsal launched, side by side."""
        with ThreadPoolExecutor(COMPILERS_PER_CASE) as pool:
            list(pool.map(self._compile, self._wanted))

    def perform(self, case: Case) -> tuple[Any, list[sim.Finding]]:
        """The output with each launch on the device, and the overwritten inputs that the rehearsal did not show."""
        with phase("while running on the device"):
            output, overwritten = self._run(case, self._from_device)
        return output, [finding for finding in overwritten if finding not in self.findings]

    def _run(self, case: Case, handler: Callable[[sim.Request], Any]) -> tuple[Any, list[sim.Finding]]:
        inputs = self._inputs = Inputs(case)
        output = _serve(handler, lambda: case.kernel(*inputs.args, **inputs.kwargs))
        return output, inputs.overwritten(output)

    def _from_simulator(self, request: sim.Request) -> Any:
        call = self._admit(request)
        self.kernels.append(request.kernel)
        simulated = self._simulate(call)
        if not simulated.finished:
            raise _Unfinished
        return call.deliver(simulated, simulated.arrays)

    def _from_device(self, request: sim.Request) -> Any:
        call = self._admit(request)
        simulated = self._simulate(call)
        key = call.bundle.digest
        try:
            execution = self._execute(call, simulated, self.compiled.get(key) or self._compile(key))
        except StageError as error:
            if error.kind.action is not Action.RECOMPILE:
                raise
            self.bench.retries.append(error.kind.name)
            execution = self._execute(call, simulated, self._compile(key, afresh=True))
        arrays = simulated.name(execution.written, call.inputs)
        neff = self.compiled[key].neff.relative_to(self.bench.workdir.absolute()).as_posix()
        if self._for_turns:
            self.fed.append({name: array.copy() for name, array in call.inputs.items()})
        self.served.append(
            Served(
                call.name,
                self.compiled[key],
                simulated,
                execution.deterministic,
                execution.samples,
                execution.timing_error,
                self._traced.get(key, tracing.Traced()),
                self._compare(call, arrays, simulated),
                None if request.ranks else turns.describe(call.name, neff, call.inputs, simulated.result_dtypes),
            )
        )
        return call.deliver(simulated, arrays)

    def _admit(self, request: sim.Request) -> Call:
        if request.lnc != self.bench.lnc:
            raise Skip(
                f"{request.kernel.name}[{request.lnc}] cannot run at LNC {self.bench.lnc}: on a device the grid "
                "must match. Without a launch grid, a kernel runs at either."
            )
        call = Call(request) if request.ranks is None else ranks.RanksCall(request)
        self._wanted.setdefault(call.bundle.digest, (f"{len(self._wanted) + 1}-{call.name}", call.bundle))
        return call

    def _simulate(self, call: Call) -> Simulated:
        """A launch whose inputs came from the device may differ from the rehearsed one, and is simulated again."""
        key = call.digest()
        if key not in self._simulated:
            self._simulated[key] = call.simulate()
        simulated = self._simulated[key]
        self._inputs.note(update._replace(array=call.inputs[name]) for name, update in simulated.updates.items())
        self.findings.extend(simulated.findings)
        if simulated.errors and not self.ignore_findings:
            raise sim.KernelError(*simulated.errors)
        return simulated

    def _compile(self, key: str, afresh: bool = False) -> Compiled:
        label, bundle = self._wanted[key]
        self.compiled[key] = compile_launch(self.bench, bundle, self.bench.folder(label), afresh)
        return self.compiled[key]

    def _execute(self, call: Call, simulated: Simulated, compiled: Compiled) -> runtime.Execution:
        """Every launch is timed, since its time may depend on its data. Each NEFF is traced once."""
        key, folder = call.bundle.digest, compiled.neff.parent
        dtypes = simulated.result_dtypes
        if isinstance(call, ranks.RanksCall):
            execution = ranks.execute(self.bench, compiled.neff, call, simulated, self.sampling)
            self._traced[key] = tracing.Traced()  # tracing holds one core, so several ranks go without
        else:
            execution = runtime.execute(
                self.bench, compiled.neff, call.inputs, folder, sampling=self.sampling, result_dtypes=dtypes
            )
        if execution.events > self.bench.lnc:
            self.bench.warnings.append(
                f"the runtime timed {call.name} in several parts, so device_latency is their sum, without the gaps "
                "between them: compare it with profile_total_us"
            )
        if not execution.settled:
            self.bench.warnings.append(f"the times of {call.name} were still moving when the warm-up ended")
        if execution.samples:
            samples = folder / f"launch-{len(self.served) + 1}-samples-us.json"
            samples.write_text(json.dumps(execution.samples))
            self.bench.keep(samples)
        hangs = execution.timing_error and execution.timing_error.kind.action in (Action.RETRY, Action.TEST_CORE)
        if self.sampling and key not in self._traced and not (hangs or self._for_turns):
            self._traced[key] = tracing.trace(self.bench, compiled.neff, execution.feeds, dtypes)
        return execution

    def _compare(self, call: Call, device: Arrays, simulated: Simulated) -> list[Difference]:
        number, folder = len(self.served) + 1, self.compiled[call.bundle.digest].neff.parent
        file = folder / f"launch-{number}-device-and-simulator.npz"
        differences = compare(device, simulated.arrays, file) if simulated.finished else []
        self.bench.keep(file)
        return differences


def _serve(handler: Callable[[sim.Request], Any], work: Callable[[], Any]) -> Any:
    """A launch that fails ends the case, even if the case's code catches the error and falls back to the CPU."""
    failures: list[Exception] = []

    def watched(request: sim.Request) -> Any:
        try:
            if not failures:
                return handler(request)
        except Exception as error:
            failures.append(error)
        raise failures[0]

    try:
        with sim.serve(watched):
            return work()
    finally:
        if failures:
            raise failures[0]
