"""The backend that times a case's torch formula. What it measures is the framework's time, never a kernel's."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trnlab.backends.base import Examples, blank_result
from trnlab.backends.neuron import programs
from trnlab.backends.neuron.outcomes import conclude, mark_untimed
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling, add_samples, fail, sampling_of
from trnlab.backends.source_digest import digest_of
from trnlab.cases.accuracy import compare, nan_problem
from trnlab.cases.arrays import copy_inputs, is_array
from trnlab.cases.case import Case
from trnlab.cases.errors import Skip, UnfitEnvironmentError
from trnlab.cases.model import Model
from trnlab.cases.oracles import run_reference
from trnlab.cases.phases import phase
from trnlab.cases.result import HOST_LATENCY, Result, Status
from trnlab.cases.task import Task
from trnlab.reach import Reach
from trnlab.sim.launch.nested import leaves

if TYPE_CHECKING:
    from trnlab.backends.formulas import Formula

METHODS = {"cpu": "wall clock", "cuda": "CUDA events", "neuron": programs.METHOD}
LABEL = "the framework's time for the torch formula, not the kernel's"


@dataclass(frozen=True)
class Torch:
    device: str
    machine: str
    toolkit: Toolkit
    """Empty unless the device is Neuron."""
    timeout_s: float
    name: str = "torch"
    examples = Examples.NONE
    real_nki = False

    def blank(self, task: Task) -> Result:
        method = f"framework time, {METHODS[self.device]}"
        result = blank_result(task, backend=self.name, machine=self.machine, method=method)
        result.times_formula = True
        return result

    def prepare(self) -> None:
        if self.device != "neuron":
            import_module("trnlab.backends.formulas")

    def run(self, case: Case, task: Task, workdir: Path) -> Result:
        sampling = sampling_of(case, task)
        assert sampling is not None  # only a property sweep's examples are untimed
        result = self.blank(task)
        result.details["timed"] = LABEL
        if self.device != "neuron":
            return self._run_here(result, case, sampling)
        bench = Workbench.for_task(self.toolkit, task, workdir, self.timeout_s)
        return conclude(result, bench, case, partial(_run_on_neuron, result, bench, case, sampling))

    def repeatable(self, case: Case) -> Formula:
        if self.device == "neuron":
            raise Skip("two PyTorch programs cannot share a NeuronCore")
        from trnlab.backends.formulas import Formula

        program, inputs = timed = _formula(case)
        arrays = [leaf for leaf in leaves(inputs) if is_array(leaf)]
        code_hash = digest_of(timed, Reach(timed), arrays)[:16]
        if isinstance(case.kernel, Model):
            program = program().eval().to(self.device)
        return Formula(program, inputs, self.device, code_hash)

    def _run_here(self, result: Result, case: Case, sampling: Sampling) -> Result:
        import torch

        with phase("while running the formula"):
            formula = self.repeatable(case)
            result.code_hash, output = formula.code_hash, formula.output()
        _check(result, case, output)
        with phase("while timing"):
            add_samples(result, formula.samples(sampling))
        result.toolchain = _library_versions(case)
        result.toolchain |= {"torch": str(torch.__version__), "torch threads": str(torch.get_num_threads())}
        return result


def describe_machine(device: str) -> str:
    """The processor's name, since only times from the same one may be compared. Refuses a device that is not here."""
    try:
        metadata.version("torch")
    except metadata.PackageNotFoundError:
        raise UnfitEnvironmentError("--backend torch needs torch: pip install 'trnlab[torch]'") from None
    if device == "cpu":
        cpuinfo = Path("/proc/cpuinfo")
        named = re.search(r"^model name\s*:\s*(.+)", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE)
        return f"cpu: {named[1] if named else platform.processor() or platform.machine()}"
    import torch

    if not torch.cuda.is_available():
        raise UnfitEnvironmentError(
            f"No CUDA device: torch {torch.__version__} finds none. It needs a GPU, its driver and a CUDA build."
        )
    return f"cuda: {torch.cuda.get_device_name()}"


def _formula(case: Case) -> tuple[Callable[..., Any], tuple[Any, Any]]:
    """What to time, with its arguments. A model's formula is its stock module on the first batch."""
    if isinstance(case.kernel, Model):
        if case.kernel.stock is None:
            raise Skip("the model has no stock module")
        return case.kernel.stock, ((), dict(case.args[0][0]))
    if case.torch_reference is None:
        raise Skip("the case has no torch_reference")
    return case.torch_reference, copy_inputs(case)


def _library_versions(case: Case) -> dict[str, str]:
    """Both sides of a pair use today's libraries, so a slower one must not be taken for a slower machine."""
    names = Reach(case.kernel.stock if isinstance(case.kernel, Model) else case.torch_reference).libraries
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in names - sys.stdlib_module_names}
    return {name: str(version) for name, version in sorted(versions.items()) if isinstance(version, str)}


def _run_on_neuron(result: Result, bench: Workbench, case: Case, sampling: Sampling) -> Result:
    program, inputs = _formula(case)
    is_model = isinstance(case.kernel, Model)
    run = programs.run_program(bench, "torch-formula", program, [inputs], sampling=sampling, is_model=is_model)
    _check(result, case, run.outputs[0])
    if run.fallback_ops:
        fail(result, f"the formula ran {', '.join(run.fallback_ops)} on the CPU")
    elif run.timing_error:
        mark_untimed(result, run.timing_error)
    else:
        add_samples(result, {HOST_LATENCY: run.samples})
    return result


def _check(result: Result, case: Case, output: Any) -> None:
    """The case's tolerance is its kernel's, so a formula outside it is only noted. NaN or another shape fails."""
    result.status, result.message = Status.PASSED, ""
    if problem := nan_problem(output):
        fail(result, f"the torch formula's {problem}")
    elif case.reference is not None and not isinstance(case.kernel, Model):
        comparison = compare(output, run_reference(case), case.atol, case.rtol)
        result.metrics |= comparison.metrics
        if not comparison.metrics:
            fail(result, f"the torch formula does not compute what the reference does: {comparison.problem}")
        elif comparison.problem:
            result.message = f"the torch formula is outside the kernel's tolerance: {comparison.problem}"
