"""The backend that runs cases on AWS's own `nki.simulate`: numerics only, with no findings and no estimate."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from trnlab import sim
from trnlab.backends.base import Examples, blank_result
from trnlab.backends.sampling import fail_by
from trnlab.cases.case import Case
from trnlab.cases.errors import Skip, UnfitEnvironmentError
from trnlab.cases.inputs import Inputs
from trnlab.cases.judge import judge
from trnlab.cases.phases import phase
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.sim.launch.by_rank import ByRank, count_ranks, split


@dataclass(frozen=True)
class VendorSimulator:
    version: str
    name: str = "vendor-sim"
    real_nki = True
    examples = Examples.ALL

    @classmethod
    def installed(cls) -> VendorSimulator:
        version = sim.vendor_version()
        if version is None:
            raise UnfitEnvironmentError(
                "--simulator vendor needs AWS's nki package, which is not installed (the nki on PyPI is only a "
                "placeholder): pip install 'nki>=0.3' --extra-index-url https://pip.repos.neuron.amazonaws.com"
            )
        return cls(version)

    def blank(self, task: Task) -> Result:
        result = blank_result(task, backend=self.name, machine=task.target, method="nki.simulate")
        result.toolchain["nki"] = self.version
        return result

    def prepare(self) -> None:
        os.environ["NKI_SIMULATOR"] = "1"  # for the launches inside a callable
        try:
            import_module("nki")
        except ImportError as error:
            raise UnfitEnvironmentError(f"AWS's nki {self.version} does not import: {error}") from None

    def run(self, case: Case, task: Task, workdir: Path) -> Result:
        kernel = case.kernel
        if count_ranks(case.args, case.kwargs):
            kernel = partial(_on_ranks, kernel, task.lnc)
        elif type(kernel).__module__.partition(".")[0] == "nki":
            kernel = import_module("nki").simulate(kernel[task.lnc])  # type: ignore[index]
        inputs = Inputs(case)
        with phase("in the simulation"):
            output = kernel(*inputs.args, **inputs.kwargs)
        result = judge(self.blank(task), case, output, workdir, launched=None)
        fail_by(result, inputs.overwritten(output, returns_copies=True))
        return result


def _on_ranks(kernel: Any, lnc: int, /, *args: Any, **kwargs: Any) -> ByRank:
    simulate = getattr(import_module("nki"), "multi_rank_simulate", None)
    if simulate is None or type(kernel).__module__.partition(".")[0] != "nki":
        raise Skip("AWS's simulator runs several ranks only from NKI 0.8, and only of a case that is one jitted kernel")
    calls = split(args, kwargs, count_ranks(args, kwargs) or 1)
    return ByRank(simulate(kernel[lnc], world_size=len(calls), per_rank_inputs=calls))
