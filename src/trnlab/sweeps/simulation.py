"""`trnlab.simulate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from trnlab.backends.base import Backend
from trnlab.backends.launches import estimate_version
from trnlab.backends.simulator import Simulator
from trnlab.backends.vendor_simulator import VendorSimulator
from trnlab.cases.errors import UsageError
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.sweeps.outputs import AnyPath, Outcome, Outputs
from trnlab.sweeps.pipeline import Job, run_sweep
from trnlab.sweeps.repricing import MODEL


class SimulateRequest(Request):
    estimate_only: bool = False
    simulator: Literal["trnlab", "vendor"] = "trnlab"


def simulate(
    suites: AnyPath | Sequence[AnyPath] = (),
    *,
    results: AnyPath | None = None,
    junit: AnyPath | None = None,
    **options: Any,
) -> Outcome:
    """Do what `trnlab simulate` does in the current folder. Its options are keywords, such as `lnc=[1], k="rows=4"`.

    What stops the sweep before its end is raised, as `trnlab.UsageError` or `trnlab.UnfitEnvironmentError`.
    """
    with Outputs(results, junit) as outputs:
        request = SimulateRequest.of({"suites": suites, **options})
        checked = SweepOptions.of(request)
        backend: Backend
        if request.simulator == "vendor":
            if request.nki:
                raise UsageError("AWS's simulator has the release that is installed, so --nki needs --simulator trnlab")
            if request.estimate_only or request.costs:
                flag = "--costs" if request.costs else "--estimate-only"
                raise UsageError(f"AWS's simulator gives no estimate, so {flag} needs --simulator trnlab")
            backend = vendor = VendorSimulator.installed()
            flags, toolchain = ["--simulator", "vendor"], {"nki": vendor.version}
        else:
            backend = Simulator(arithmetic=not request.estimate_only, costs=checked.costs.table)
            flags = ["--estimate-only"] * request.estimate_only
            toolchain = {MODEL: estimate_version(checked.target, checked.costs.table)}
        own = {"simulator": request.simulator, "estimate_only": request.estimate_only}
        return run_sweep(checked, Job(backend, ["simulate", *flags], toolchain, own), outputs)
